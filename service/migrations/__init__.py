"""Alembic migrations of the log's tables. The audit tables need none, since they are rebuilt."""

from pathlib import Path

import sqlalchemy as sql

from ..errors import LogTooNew

VERSION_TABLE = "tenure_schema"
# Oldest first. Listing them spares each start the cost of importing Alembic.
REVISIONS = ("0001",)


def revision(connection: sql.Connection) -> str | None:
    """The revision of the tables, or None if there are none."""
    with connection.begin():
        if not sql.inspect(connection).has_table(VERSION_TABLE):
            return None
        current = connection.scalar(
            sql.select(sql.column("version_num", sql.Text)).select_from(sql.table(VERSION_TABLE))
        )
    if current is not None and current not in REVISIONS:
        raise LogTooNew(f"its schema is {current}, and this release knows up to {REVISIONS[-1]}")
    return current


def upgrade(connection: sql.Connection) -> None:
    if revision(connection) == REVISIONS[-1]:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with connection.begin():
        if connection.dialect.name == "sqlite":
            # Python's driver opens no transaction for DDL, and half a migration must not survive a crash.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        command.upgrade(config, "head")
