"""A database in memory: the log as stored bytes, the reader's tables, and a store that can fail."""

from collections import Counter

from msgspec import msgpack

from tenure.domain.errors import Unavailable
from tenure.domain.job import Job
from tenure.projections import snapshot
from tenure.projections.state import State
from tenure.service.mapper import RecordMapper

FAILPOINTS = (
    "crash before commit",
    "crash during commit",
    "crash after commit",
    "failed commit",
    "doubtful commit",
)

_MAPPER = RecordMapper()
_JOB = msgpack.Decoder(Job)
_SNAPSHOT_EVERY = 25


class Crash(BaseException):
    """The end of a server's process, which no handler of the product may catch."""


class Outage(Exception):
    """An error of the database that the simulation has brought about."""


class Tables:
    """What the reader has stored, and the state that it has folded to do so."""

    def __init__(self):
        self.state = State()
        self.jobs, self.receipts = {}, {}
        self.snapshot, self.snapshot_at = None, 0

    def store(self, records):
        state = self.state
        for record in records:
            state.apply(record)
        self.jobs |= {job.job_id: (position, msgpack.encode(job)) for position, job in state.finished}
        self.receipts |= state.receipts
        state.forget(state.position)
        if state.position >= self.snapshot_at + _SNAPSHOT_EVERY:
            self.snapshot, self.snapshot_at = snapshot.dump(state), state.position


class Database:
    """`commits` is the last position of each. `holder` is the store that has the writer's lock."""

    def __init__(self, dice):
        self.dice = dice
        self.rows, self.commits = [], []
        self.tables = self.holder = self.failpoint = None
        self.environments = {}

    def records(self, after, up_to=None):
        return [_MAPPER.decode(*row) for row in self.rows[after:up_to]]

    def let_reader_follow(self, events):
        """Returns how far it has stored."""
        if self.tables is None:
            return 0
        position = self.tables.state.position
        self.tables.store(self.records(position, position + events))
        return self.tables.state.position


class Store:
    """One server's connection. As in the real log, a position can be taken only once, and that fences."""

    def __init__(self, database):
        self._database, self._head = database, 0
        self.after_recovery = lambda: None

    @property
    def holds_lock(self):
        return self._database.holder is self

    def recover(self):
        database = self._database
        if not self.holds_lock:
            raise Outage("another writer holds the lock")
        tables = database.tables = database.tables or Tables()
        state = snapshot.load(tables.snapshot) if tables.snapshot else State()
        database.dice.note("recovery from a snapshot" if tables.snapshot else "recovery from the start")
        for record in database.records(state.position):
            state.apply(record)
        self._head = state.position
        self.after_recovery()
        return state

    def append(self, records):
        database, dice = self._database, self._database.dice
        if self._head != len(database.rows):
            dice.note("fenced append")
            raise Outage("the position is taken")
        failpoint, database.failpoint = database.failpoint, None
        is_undone = failpoint == "crash during commit" and dice.chance(0.5)
        if not (is_undone or failpoint in ("crash before commit", "failed commit")):
            for event in map(_MAPPER.to_stored_event, records):
                self._head += 1
                stream, version = event.originator_id, event.originator_version
                database.rows.append((self._head, stream, version, event.topic, event.state))
            database.commits.append(self._head)
        if failpoint:
            dice.note(failpoint)
            raise Crash if failpoint.startswith("crash") else Outage(failpoint)

    def receipts(self, keys):
        return {whose: receipt for whose, receipt in self._tables().receipts.items() if whose[1] in keys}

    def job(self, job_id, at):
        if self._database.tables is None:
            raise Unavailable("history_unavailable", "Finished jobs cannot be read now.")
        position, job = self._tables().jobs.get(job_id, (0, None))
        return _JOB.decode(job) if job and position <= at else None

    def array_states(self, array_id, at):
        jobs = (_JOB.decode(job) for position, job in self._tables().jobs.values() if position <= at)
        return Counter(job.state for job in jobs if job.spec.array and job.spec.array.array_id == array_id)

    def _tables(self):
        if self._database.tables is None:
            raise Outage("the reader's tables are gone")
        return self._database.tables
