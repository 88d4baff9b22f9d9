"""The layout of the audit tables."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from .snapshot import SNAPSHOT_VERSION

# Raise the first number when a table changes. The tables are then dropped and filled again from the log.
AUDIT_VERSION = f"3.{SNAPSHOT_VERSION}"

_Position = sql.BigInteger().with_variant(sql.Integer(), "sqlite")
METADATA = sql.MetaData()
CURSOR = sql.Table(
    "tenure_audit_cursor",
    METADATA,
    sql.Column("version", sql.Text, primary_key=True),
    sql.Column("position", _Position, nullable=False),
    sql.Column("hash", sql.LargeBinary, nullable=False),
)
JOBS = sql.Table(
    "tenure_audit_jobs",
    METADATA,
    sql.Column("id", _Position, primary_key=True, autoincrement=False),
    sql.Column("ended_position", _Position, nullable=False),
    sql.Column("project", sql.Text, nullable=False),
    sql.Column("user", sql.Text, nullable=False),
    sql.Column("state", sql.Text, nullable=False),
    sql.Column("queue", sql.Text, nullable=False),
    sql.Column("array_id", _Position, index=True),
    sql.Column("job", sql.LargeBinary, nullable=False),
    sql.Index("tenure_audit_jobs_by_project", "project", "id"),
    sql.Index("tenure_audit_jobs_by_user", "user", "id"),
)
LABELS = sql.Table(
    "tenure_audit_labels",
    METADATA,
    sql.Column("job_id", _Position, primary_key=True),
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("value", sql.Text, nullable=False),
    sql.Index("tenure_audit_labels_by_key", "key", "job_id"),
)
RECEIPTS = sql.Table(
    "tenure_audit_receipts",
    METADATA,
    sql.Column("user", sql.Text, nullable=False),
    sql.Column("key", sql.Text, nullable=False, index=True),
    sql.Column("fingerprint", sql.Text, nullable=False),
    sql.Column("stream", sql.Text, nullable=False),
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("time", sql.BigInteger, nullable=False, index=True),
)
SNAPSHOTS = sql.Table(
    "tenure_audit_snapshots",
    METADATA,
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("hash", sql.LargeBinary, nullable=False),
    sql.Column("state", sql.LargeBinary, nullable=False),
)
# What each event is about. The event itself stays in the log.
EVENTS = sql.Table(
    "tenure_audit_events",
    METADATA,
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("type", sql.Text, nullable=False),
    sql.Column("actor", sql.Text, nullable=False),
    sql.Column("project", sql.Text),
    sql.Column("user", sql.Text),
    sql.Column("job", _Position),
    *(
        sql.Index(f"tenure_audit_events_by_{name}", name, "position")
        for name in ("type", "actor", "project", "user", "job")
    ),
)
# The nodes, the reservation and the evicting job that an event names, as streams.
MENTIONS = sql.Table(
    "tenure_audit_mentions",
    METADATA,
    sql.Column("stream", sql.Text, primary_key=True),
    sql.Column("position", _Position, primary_key=True),
    sqlite_with_rowid=False,
)
OPEN_SPANS = sql.Table(
    "tenure_audit_open_spans",
    METADATA,
    sql.Column("job_id", _Position, primary_key=True),
    sql.Column("node", sql.Text, primary_key=True),
    sql.Column("span", sql.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)
# Closed spans, packed so that a report reads a year of them as one array.
SPAN_BLOCKS = sql.Table(
    "tenure_audit_span_blocks",
    METADATA,
    sql.Column("number", _Position, primary_key=True, autoincrement=False),
    sql.Column("earliest", sql.BigInteger, nullable=False),
    sql.Column("latest", sql.BigInteger, nullable=False),
    sql.Column("spans", sql.LargeBinary, nullable=False),
)
# The accounts and places that spans refer to, by a digest of their content.
SPAN_PARTS = sql.Table(
    "tenure_audit_span_parts",
    METADATA,
    sql.Column("id", _Position, primary_key=True, autoincrement=False),
    sql.Column("part", sql.LargeBinary, nullable=False),
)


def insert_rows(connection: sql.Connection, table: sql.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Straight to the driver: SQLAlchemy's work on each row would cost more than the database's."""
    if rows:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        marks = ", ".join([mark] * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(rows))
