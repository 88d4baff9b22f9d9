"""The log's table: an eventsourcing recorder with gapless positions and a hash chain."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple, NoReturn
from uuid import UUID

import sqlalchemy as sql
from eventsourcing import persistence
from eventsourcing.persistence import ApplicationRecorder, Notification, StoredEvent
from sqlalchemy import exc

from ..projections.audit import START, Mark

EVENTS = sql.Table(
    "tenure_events",
    sql.MetaData(),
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

# Each round trip to the driver gives up the GIL, so a batch goes in as few statements as it can.
_INTO = "INTO tenure_events (position, stream, version, topic, state, hash)"
_ARRAYS = "%b::int8[], %b::text[], %b::int8[], %b::text[], %b::bytea[], %b::bytea[]"
_UNNEST = f"INSERT {_INTO} SELECT * FROM unnest({_ARRAYS})"
_SQLITE_ROWS = 500


class Row(NamedTuple):
    position: int
    stream: str
    version: int
    topic: str
    state: bytes
    hash: bytes


_Values = tuple[int, str, int, str, bytes, bytes]


@dataclass(frozen=True)
class _Writing:
    connection: sql.Connection
    lock: threading.Lock


def link(previous: bytes, position: int, stream: str, version: int, topic: str, state: bytes) -> bytes:
    """The hash of one event, which covers all before it. No stream or topic holds a newline."""
    return sha256(previous + f"{position}\n{stream}\n{version}\n{topic}\n".encode() + state).digest()


class Recorder(ApplicationRecorder):
    """Positions come from the writer's own head and are the primary key, so a stale writer cannot append."""

    def __init__(self, engine: sql.Engine) -> None:
        self.engine = engine
        self._writing: _Writing | None = None
        self._head = START

    def write_through(
        self, connection: sql.Connection, head: Mark, in_use: "threading.Lock | None" = None
    ) -> None:
        """Lets this recorder append after `head`, on the connection that holds the writer's lock."""
        self._writing, self._head = _Writing(connection, in_use or threading.Lock()), head

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        if self._writing is None:
            raise persistence.ProgrammingError("this recorder only reads")
        with self._writing.lock:
            position, previous = first, _ = self._head
            rows: list[_Values] = []
            for event in stored_events:
                position += 1
                stream, version = str(event.originator_id), event.originator_version
                previous = link(previous, position, stream, version, event.topic, event.state)
                rows.append((position, stream, version, event.topic, event.state, previous))
            if rows:
                _append(self._writing.connection, rows)
            self._head = Mark(position, previous)
        return list(range(first + 1, position + 1))

    def rows(self, after: int, up_to: int | None, limit: int, *, descending: bool = False) -> list[Row]:
        query = sql.select(EVENTS).where(EVENTS.c.position > after)
        if up_to is not None:
            query = query.where(EVENTS.c.position <= up_to)
        return self._fetch(
            query.order_by(EVENTS.c.position.desc() if descending else EVENTS.c.position).limit(limit)
        )

    def row(self, position: int) -> Row | None:
        return next(iter(self.rows(position - 1, position, 1)), None)

    def holds(self, mark: Mark) -> bool:
        """Whether a cache made at this mark was made from this log."""
        row = self.row(mark.position)
        return mark == (Mark(row.position, row.hash) if row else START)

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[Notification]:
        query = sql.select(EVENTS).where(EVENTS.c.stream == str(originator_id))
        if gt is not None:
            query = query.where(EVENTS.c.version > gt)
        if lte is not None:
            query = query.where(EVENTS.c.version <= lte)
        return self._notifications(
            query.order_by(EVENTS.c.version.desc() if desc else EVENTS.c.version).limit(limit)
        )

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        query = sql.select(EVENTS)
        if start is not None:
            query = query.where(EVENTS.c.position >= (start if inclusive_of_start else start + 1))
        if stop is not None:
            query = query.where(EVENTS.c.position <= stop)
        if topics:
            query = query.where(EVENTS.c.topic.in_(topics))
        return self._notifications(query.order_by(EVENTS.c.position).limit(limit))

    def max_notification_id(self) -> int | None:
        with self.engine.connect() as connection:
            return connection.scalar(sql.select(sql.func.max(EVENTS.c.position)))

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> NoReturn:
        raise persistence.NotSupportedError("the reader follows the log by position")

    def _notifications(self, query: sql.Select[*tuple[Any, ...]]) -> list[Notification]:
        return [
            Notification(row.stream, row.version, row.topic, row.state, row.position)
            for row in self._fetch(query)
        ]

    def _fetch(self, query: sql.Select[*tuple[Any, ...]]) -> list[Row]:
        with self.engine.connect() as connection:
            return list(map(Row._make, connection.execute(query).all()))


def _append(connection: sql.Connection, rows: list[_Values]) -> None:
    if connection.invalidated:
        # SQLAlchemy would reconnect without a word, and without the lock.
        raise persistence.OperationalError("the writing connection was lost")
    try:
        with connection.begin():
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql(_UNNEST, [tuple(map(list, zip(*rows, strict=True)))])
                return
            for start in range(0, len(rows), _SQLITE_ROWS):
                part = rows[start : start + _SQLITE_ROWS]
                connection.exec_driver_sql(_values(len(part)), tuple(chain.from_iterable(part)))
    except exc.IntegrityError as error:
        raise persistence.IntegrityError(str(error.orig)) from error
    except exc.DBAPIError as error:
        raise persistence.OperationalError(str(error.orig)) from error


@lru_cache(_SQLITE_ROWS)
def _values(rows: int) -> str:
    """A conflict rolls the whole transaction back, so `OR FAIL` only spares SQLite a statement's journal."""
    return f"INSERT OR FAIL {_INTO} VALUES " + ",".join(["(?,?,?,?,?,?)"] * rows)
