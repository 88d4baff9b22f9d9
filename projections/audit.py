"""The audit tables: finished jobs, receipts and snapshots. They are caches that only the reader writes."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sql
from msgspec import msgpack

from ..domain.job import Job
from ..domain.job_events import JobState
from .snapshot import SNAPSHOT_VERSION
from .state import RECEIPT_LIFETIME, Receipt, State

# Raise the first number when a table changes. The tables are then dropped and filled again from the log.
AUDIT_VERSION = f"2.{SNAPSHOT_VERSION}"

_Position = sql.BigInteger().with_variant(sql.Integer(), "sqlite")
_metadata = sql.MetaData()
_cursor = sql.Table(
    "tenure_audit_cursor",
    _metadata,
    sql.Column("version", sql.Text, primary_key=True),
    sql.Column("position", _Position, nullable=False),
    sql.Column("hash", sql.LargeBinary, nullable=False),
)
_jobs = sql.Table(
    "tenure_audit_jobs",
    _metadata,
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
_labels = sql.Table(
    "tenure_audit_labels",
    _metadata,
    sql.Column("job_id", _Position, primary_key=True),
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("value", sql.Text, nullable=False),
    sql.Index("tenure_audit_labels_by_key", "key", "job_id"),
)
_receipts = sql.Table(
    "tenure_audit_receipts",
    _metadata,
    sql.Column("user", sql.Text, nullable=False),
    sql.Column("key", sql.Text, nullable=False, index=True),
    sql.Column("fingerprint", sql.Text, nullable=False),
    sql.Column("stream", sql.Text, nullable=False),
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("time", sql.BigInteger, nullable=False, index=True),
)
_snapshots = sql.Table(
    "tenure_audit_snapshots",
    _metadata,
    sql.Column("position", _Position, primary_key=True, autoincrement=False),
    sql.Column("hash", sql.LargeBinary, nullable=False),
    sql.Column("state", sql.LargeBinary, nullable=False),
)

_JOB = msgpack.Decoder(Job)
_SELECT_JOB = sql.select(_jobs.c.job).where(
    _jobs.c.id == sql.bindparam("id"), _jobs.c.ended_position <= sql.bindparam("at")
)
_SELECT_RECEIPTS = (
    sql.select(_receipts)
    .where(_receipts.c.key.in_(sql.bindparam("keys", expanding=True)))
    .order_by(_receipts.c.position)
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


class Audit:
    def __init__(self, engine: sql.Engine) -> None:
        self.engine = engine

    def cursor(self) -> Mark | None:
        """How far the tables have followed the log; None if they are missing or of another version."""
        with self.engine.connect() as connection:
            if not _metadata.tables.keys() <= set(sql.inspect(connection).get_table_names()):
                return None
            row = connection.execute(sql.select(_cursor).where(_cursor.c.version == AUDIT_VERSION)).first()
        return Mark(row.position, row.hash) if row else None

    def reset(self) -> None:
        with self.engine.begin() as connection:
            _metadata.drop_all(connection)
            _metadata.create_all(connection)
            connection.execute(sql.insert(_cursor).values(version=AUDIT_VERSION, **START._asdict()))

    def store(self, state: State, previous: int, reached: Mark) -> None:
        """Stores what `state` would forget after `previous`, and moves the cursor, in one transaction."""
        finished = [(position, job) for position, job in state.finished if position > previous]
        jobs = [
            {
                "id": job.job_id,
                "ended_position": position,
                "project": job.spec.project,
                "user": job.spec.user,
                "state": job.state.value,
                "queue": job.spec.queue,
                "array_id": job.spec.array.array_id if job.spec.array else None,
                "job": msgpack.encode(job),
            }
            for position, job in finished
        ]
        labels = [
            {"job_id": job.job_id, "key": key, "value": value}
            for _, job in finished
            for key, value in job.spec.labels.items()
        ]
        receipts = [receipt._asdict() for receipt in state.receipts.values() if receipt.position > previous]
        with self.engine.begin() as connection:
            move = sql.update(_cursor).where(_cursor.c.position == previous).values(reached._asdict())
            if connection.execute(move).rowcount != 1:
                raise CursorMoved
            for table, rows in ((_jobs, jobs), (_labels, labels), (_receipts, receipts)):
                if rows:
                    connection.execute(sql.insert(table), rows)
            connection.execute(sql.delete(_receipts).where(_receipts.c.time < state.time - RECEIPT_LIFETIME))

    def store_snapshot(self, mark: Mark, data: bytes) -> None:
        with self.engine.begin() as connection:
            connection.execute(sql.delete(_snapshots).where(_snapshots.c.position == mark.position))
            connection.execute(sql.insert(_snapshots).values(state=zlib.compress(data, 1), **mark._asdict()))

    def snapshots(self, up_to: int) -> Iterator[tuple[Mark, bytes]]:
        """Newest first. zlib's checksum weeds out damaged ones."""
        newest_first = sql.select(_snapshots).order_by(_snapshots.c.position.desc()).limit(1)
        while True:
            with self.engine.connect() as connection:
                row = connection.execute(newest_first.where(_snapshots.c.position <= up_to)).first()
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
        query = sql.select(_jobs.c.state, sql.func.count()).group_by(_jobs.c.state)
        query = query.where(_jobs.c.array_id == array_id, _jobs.c.ended_position <= at)
        with self.engine.connect() as connection:
            return {JobState(state): count for state, count in connection.execute(query)}

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        query = sql.select(_jobs.c.job).where(
            _jobs.c.ended_position <= at, _jobs.c.state.in_([state.value for state in wanted.states])
        )
        for name in ("project", "user", "queue", "array_id"):
            if (value := getattr(wanted, name)) is not None:
                query = query.where(_jobs.c[name] == value)
        if wanted.array_heads:
            query = query.where(_jobs.c.array_id.is_not(None), _jobs.c.array_id == _jobs.c.id)
        for key, value in wanted.labels:
            labelled = sql.select(_labels.c.job_id).where(_labels.c.key == key)
            query = query.where(
                _jobs.c.id.in_(labelled if value is None else labelled.where(_labels.c.value == value))
            )
        if after is not None:
            query = query.where(_jobs.c.id < after if descending else _jobs.c.id > after)
        query = query.order_by(_jobs.c.id.desc() if descending else _jobs.c.id).limit(limit)
        with self.engine.connect() as connection:
            return [_JOB.decode(data) for data in connection.scalars(query)]
