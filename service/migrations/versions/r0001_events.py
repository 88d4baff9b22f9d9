"""Create the table of events."""

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "tenure_events",
        sql.Column(
            "position",
            sql.BigInteger().with_variant(sql.Integer(), "sqlite"),
            primary_key=True,
            autoincrement=False,
        ),
        sql.Column("stream", sql.Text, nullable=False),
        sql.Column("version", sql.BigInteger, nullable=False),
        sql.Column("topic", sql.Text, nullable=False),
        sql.Column("state", sql.LargeBinary, nullable=False),
        sql.Column("hash", sql.LargeBinary, nullable=False),
        sql.UniqueConstraint("stream", "version", name="tenure_events_by_stream"),
    )
