"""The audit tables: finished jobs, receipts, snapshots, the index of events and the spans of use.

They are caches, and only the reader writes them.
"""

import zlib
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

import sqlalchemy as sql
from msgspec import msgpack

from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import JobState
from .audit_tables import AUDIT_VERSION, CURSOR, JOBS, LABELS, METADATA, RECEIPTS, SNAPSHOTS, insert_rows
from .event_index import EventIndex
from .span_tables import SpanTables
from .spans import SpanFold
from .state import RECEIPT_LIFETIME, Receipt, State

_JOB = msgpack.Decoder(Job)
_SELECT_JOB = sql.select(JOBS.c.job).where(
    JOBS.c.id == sql.bindparam("id"), JOBS.c.ended_position <= sql.bindparam("at")
)
_SELECT_RECEIPTS = (
    sql.select(RECEIPTS)
    .where(RECEIPTS.c.key.in_(sql.bindparam("keys", expanding=True)))
    .order_by(RECEIPTS.c.position)
)


class Mark(NamedTuple):
    """A position with its link of the hash chain, which ties a cache to one log."""

    position: int
    hash: bytes


START = Mark(0, bytes(32))


class JobFilter(NamedTuple):
    """A label whose value is None only has to be present. `array_heads` keeps the first job of each array."""

    project: str | None = None
    user: str | None = None
    states: frozenset[JobState] = frozenset(JobState)
    labels: tuple[tuple[str, str | None], ...] = ()
    queue: str | None = None
    array_id: int | None = None
    array_heads: bool = False

    def accepts(self, job: Job) -> bool:
        spec = job.spec
        array_id = spec.array.array_id if spec.array else None
        return (
            job.state in self.states
            and self.project in (None, spec.project)
            and self.user in (None, spec.user)
            and self.queue in (None, spec.queue)
            and self.array_id in (None, array_id)
            and (not self.array_heads or array_id == job.job_id)
            and all(key in spec.labels and value in (None, spec.labels[key]) for key, value in self.labels)
        )


class CursorMoved(Exception):
    """Another reader has written the tables."""


class Contents(NamedTuple):
    """A table in brief. Equal tables have equal digests, on any database."""

    rows: int
    digest: int


class Fold:
    """What the events since the cursor add to the tables."""

    def __init__(self, index: EventIndex, spans: SpanFold) -> None:
        self.index = index
        self.spans = spans

    def apply(self, state: State, record: Record) -> None:
        """Applies the record to `state` too, since it must look both before and after."""
        # An instance that is gone leaves the state at once.
        aggregate = state.aggregates.get(record.originator_id)
        state.apply(record)
        aggregate = aggregate or state.aggregates[record.originator_id]
        self.index.add(record, aggregate)
        self.spans.add(record, aggregate, state)


class Audit:
    def __init__(self, engine: sql.Engine) -> None:
        self.engine = engine
        self.spans = SpanTables(engine)

    def cursor(self) -> Mark | None:
        """How far the tables have followed the log; None if they are missing or of another version."""
        with self.engine.connect() as connection:
            if not METADATA.tables.keys() <= set(sql.inspect(connection).get_table_names()):
                return None
            row = connection.execute(sql.select(CURSOR).where(CURSOR.c.version == AUDIT_VERSION)).first()
        return Mark(row.position, row.hash) if row else None

    def reset(self) -> None:
        with self.engine.begin() as connection:
            METADATA.drop_all(connection)
            METADATA.create_all(connection)
            connection.execute(sql.insert(CURSOR).values(version=AUDIT_VERSION, **START._asdict()))

    def resume(self) -> tuple[Mark, Fold]:
        """The cursor, and a fold that goes on from it. If the cursor moves in between, `store` says so."""
        return self.cursor() or START, Fold(EventIndex.resume(self.engine), self.spans.resume())

    def store(self, state: State, fold: Fold, previous: int, reached: Mark) -> None:
        """Stores the fold and what `state` would forget after `previous`, with the cursor, all or nothing."""
        finished = [(position, job) for position, job in state.finished if position > previous]
        jobs = [
            (
                job.job_id,
                position,
                job.spec.project,
                job.spec.user,
                job.state.value,
                job.spec.queue,
                job.spec.array.array_id if job.spec.array else None,
                msgpack.encode(job),
            )
            for position, job in finished
        ]
        labels = [(job.job_id, *label) for _, job in finished for label in job.spec.labels.items()]
        receipts = [tuple(receipt) for receipt in state.receipts.values() if receipt.position > previous]
        with self.engine.begin() as connection:
            move = sql.update(CURSOR).where(CURSOR.c.position == previous).values(reached._asdict())
            if connection.execute(move).rowcount != 1:
                raise CursorMoved
            for table, rows in ((JOBS, jobs), (LABELS, labels), (RECEIPTS, receipts)):
                insert_rows(connection, table, rows)
            connection.execute(sql.delete(RECEIPTS).where(RECEIPTS.c.time < state.time - RECEIPT_LIFETIME))
            fold.index.store(connection)
            self.spans.store(connection, fold.spans)

    def contents(self) -> tuple[Mark, dict[str, Contents]]:
        """The cursor, and each table as it was at that cursor, even while a reader writes.

        Snapshots are left out, since where they fall depends on the reader's steps.
        """
        with self.engine.connect() as connection:
            is_sqlite = connection.dialect.name == "sqlite"
            connection.exec_driver_sql(
                "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            mark = Mark(*connection.execute(sql.select(CURSOR.c.position, CURSOR.c.hash)).one())
            tables = [table for table in METADATA.sorted_tables if table is not SNAPSHOTS]
            return mark, {table.name: _contents(connection, table) for table in tables}

    def store_snapshot(self, mark: Mark, data: bytes) -> None:
        with self.engine.begin() as connection:
            connection.execute(sql.delete(SNAPSHOTS).where(SNAPSHOTS.c.position == mark.position))
            connection.execute(sql.insert(SNAPSHOTS).values(state=zlib.compress(data, 1), **mark._asdict()))

    def snapshots(self, up_to: int) -> Iterator[tuple[Mark, bytes]]:
        """Newest first. zlib's checksum weeds out damaged ones."""
        newest_first = sql.select(SNAPSHOTS).order_by(SNAPSHOTS.c.position.desc()).limit(1)
        while True:
            with self.engine.connect() as connection:
                row = connection.execute(newest_first.where(SNAPSHOTS.c.position <= up_to)).first()
            if row is None:
                return
            up_to = row.position - 1
            try:
                yield Mark(row.position, row.hash), zlib.decompress(row.state)
            except (zlib.error, TypeError):
                continue

    def receipts(self, keys: Sequence[str]) -> dict[tuple[str, str], Receipt]:
        with self.engine.connect() as connection:
            return {
                (row.user, row.key): Receipt(*row)
                for row in connection.execute(_SELECT_RECEIPTS, {"keys": keys})
            }

    def job(self, job_id: int, at: int) -> Job | None:
        """The job, if it had finished by position `at`."""
        with self.engine.connect() as connection:
            data = connection.scalar(_SELECT_JOB, {"id": job_id, "at": at})
        return None if data is None else _JOB.decode(data)

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        """How many of an array's jobs had finished by position `at`, in each state."""
        query = sql.select(JOBS.c.state, sql.func.count()).group_by(JOBS.c.state)
        query = query.where(JOBS.c.array_id == array_id, JOBS.c.ended_position <= at)
        with self.engine.connect() as connection:
            return {JobState(state): count for state, count in connection.execute(query)}

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        query = sql.select(JOBS.c.job).where(
            JOBS.c.ended_position <= at, JOBS.c.state.in_([state.value for state in wanted.states])
        )
        for name in ("project", "user", "queue", "array_id"):
            if (value := getattr(wanted, name)) is not None:
                query = query.where(JOBS.c[name] == value)
        if wanted.array_heads:
            query = query.where(JOBS.c.array_id.is_not(None), JOBS.c.array_id == JOBS.c.id)
        for key, value in wanted.labels:
            labelled = sql.select(LABELS.c.job_id).where(LABELS.c.key == key)
            query = query.where(
                JOBS.c.id.in_(labelled if value is None else labelled.where(LABELS.c.value == value))
            )
        if after is not None:
            query = query.where(JOBS.c.id < after if descending else JOBS.c.id > after)
        query = query.order_by(JOBS.c.id.desc() if descending else JOBS.c.id).limit(limit)
        with self.engine.connect() as connection:
            return [_JOB.decode(data) for data in connection.scalars(query)]


def _contents(connection: sql.Connection, table: sql.Table) -> Contents:
    """A sum of hashes, since databases order text differently."""
    rows = digest = 0
    for row in connection.execute(sql.select(table).execution_options(yield_per=1000)):
        rows += 1
        digest += int.from_bytes(sha256(msgpack.encode(tuple(row))).digest())
    return Contents(rows, digest)
