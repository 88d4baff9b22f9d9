"""The layout of the audit tables."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import Any

import sqlalchemy as sql
from msgspec import msgpack

from .snapshot import SNAPSHOT_VERSION

# Raise the first number when a table changes. The tables are then dropped and filled again from the log.
AUDIT_VERSION = f"4.{SNAPSHOT_VERSION}"

_ROWS_IN_A_STATEMENT = 50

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
# Each combination that some event has. They are few, so any filter on these four is settled here.
FACETS = sql.Table(
    "tenure_audit_facets",
    METADATA,
    sql.Column("id", _Position, primary_key=True, autoincrement=False),
    sql.Column("type", sql.Text, nullable=False),
    sql.Column("actor", sql.Text, nullable=False),
    sql.Column("project", sql.Text),
    sql.Column("user", sql.Text),
)
# What each event is about. The event itself stays in the log.
EVENTS = sql.Table(
    "tenure_audit_events",
    METADATA,
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("facet", sql.BigInteger, nullable=False),
    sql.Column("job", _Position),
    sql.Index("tenure_audit_events_by_facet", "facet", "position"),
    sql.Index("tenure_audit_events_by_job", "job", "position"),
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


@lru_cache(maxsize=10_000)
def identify(value: Hashable) -> tuple[int, bytes]:
    """An id and the bytes that it is a digest of, so nothing has to be remembered to give that id again."""
    data = msgpack.encode(value)
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True), data


def insert_rows(
    connection: sql.Connection, table: sql.Table, rows: Sequence[tuple[Any, ...]], *, if_new: bool = False
) -> None:
    """Straight to the driver, many to a statement: the work on each row would outweigh the database's."""
    marks = f"({', '.join([_mark(connection)] * len(table.columns))})"
    clause = " ON CONFLICT DO NOTHING" if if_new else ""
    # To undo one statement alone, SQLite would copy each page that it touches. We undo the whole transaction.
    verb = "INSERT OR FAIL" if connection.dialect.name == "sqlite" else "INSERT"
    whole = len(rows) - len(rows) % _ROWS_IN_A_STATEMENT
    # Only two sizes, so that the driver keeps both statements prepared.
    for size, some in ((_ROWS_IN_A_STATEMENT, rows[:whole]), (1, rows[whole:])):
        if some:
            groups = [tuple(chain(*some[start : start + size])) for start in range(0, len(some), size)]
            connection.exec_driver_sql(
                f"{verb} INTO {table.name} VALUES {', '.join([marks] * size)}{clause}", groups
            )


def delete_rows(connection: sql.Connection, table: sql.Table, keys: list[tuple[Any, ...]]) -> None:
    """By their primary keys, and straight to the driver too."""
    if keys:
        tests = " AND ".join(f"{column.name} = {_mark(connection)}" for column in table.primary_key)
        connection.exec_driver_sql(f"DELETE FROM {table.name} WHERE {tests}", keys)


def _mark(connection: sql.Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"
