"""Checks the snapshots and the audit tables against the log, and makes them anew."""

from collections.abc import Callable
from contextlib import closing
from hashlib import sha256

import sqlalchemy as sql
from sqlalchemy import exc

from ..projections import snapshot
from ..projections.audit import Audit, Mark
from ..projections.audit_tables import SNAPSHOTS
from ..projections.state import State
from .audit_check import audit_differences
from .errors import LogError, LogFault, LogInUse
from .log import Log
from .reader import Reader
from .recovery import prepare_audit
from .storage import Storage

_EVENTS_BETWEEN_REPORTS = 10_000


class CacheDamaged(LogFault):
    def __str__(self) -> str:
        return (
            f"The caches are wrong at position {self.position}: {self.fault}. "
            "If the log is as it should be, stop the server and run `tenure rebuild`."
        )


class Caches:
    """The caches as they are now. One that is absent, behind or of another version is no fault."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.cursor: Mark | None = None
        self.snapshots_compared = 0
        self._snapshots: dict[int, tuple[Mark, bytes]] = {}
        # Raised only once the log itself is known to be sound.
        self._faults: list[CacheDamaged] = []
        if storage.file and not storage.audit_files()[0].exists():
            return
        audit = Audit(storage.audit_engine())
        try:
            self._read(audit)
        except exc.DatabaseError as error:
            self._faults.append(_unreadable(error))
        finally:
            audit.engine.dispose()

    def compare_snapshot(self, state: State) -> None:
        """Is shown the state after each event."""
        if stored := self._snapshots.get(state.position):
            self.snapshots_compared += 1
            if stored[1] != sha256(snapshot.dump(state)).digest():
                self._faults.append(CacheDamaged(state.position, "the snapshot differs from a replay"))

    def check(self, log: Log, on_progress: Callable[[int, int], None]) -> None:
        cursor = self.cursor
        if cursor and cursor.position > (head := log.head()):
            fault = (
                f"the audit tables have seen {cursor.position:,} events, so the log may have been cut short"
            )
            raise CacheDamaged(head + 1, fault)
        for mark in filter(None, [cursor, *(mark for mark, _ in self._snapshots.values())]):
            if not log.recorder.holds(mark):
                raise CacheDamaged(mark.position, "they were made from a log with another event there")
        if self._faults:
            raise min(self._faults, key=lambda fault: fault.position)
        if cursor is None:
            return
        try:
            differences = audit_differences(self._storage, lambda done: on_progress(done, cursor.position))
        except exc.DatabaseError as error:
            raise _unreadable(error) from None
        if differences:
            raise CacheDamaged(cursor.position, "; ".join(differences))

    def _read(self, audit: Audit) -> None:
        self.cursor = audit.cursor()
        if self.cursor is None:
            return
        with audit.engine.connect() as connection:
            positions: set[int] = set(connection.scalars(sql.select(SNAPSHOTS.c.position)))
        for mark, data in audit.snapshots(max(positions, default=0)):
            self._snapshots[mark.position] = mark, sha256(data).digest()
        for position in positions - self._snapshots.keys():
            self._faults.append(CacheDamaged(position, "the snapshot cannot be read"))


def rebuild(storage: Storage, on_progress: Callable[[str, int, int], None]) -> int:
    """Returns the number of events. No server may run, since it needs the tables for what it forgets."""
    with closing(Log(storage)) as log, storage.explaining_errors():
        log.check_readable()
        try:
            log.lock()
        except LogInUse:
            raise LogError(f"A server is using the log at {storage}. Stop it, and then rebuild.") from None
        head = log.head()
        # If the log is damaged, a snapshot may be all that still lets a server start.
        for record, _ in log.follow():
            if record.position % _EVENTS_BETWEEN_REPORTS == 0:
                on_progress("Checking the chain", record.position, head)
        storage.create()
        audit = Audit(storage.audit_engine())
        try:
            prepare_audit(log, audit)
            audit.reset()
        finally:
            audit.engine.dispose()
        with closing(Reader(storage)) as reader:
            return reader.catch_up(head, lambda done: on_progress("Rebuilding", done, head))


def _unreadable(error: exc.DatabaseError) -> CacheDamaged:
    return CacheDamaged(0, f"the audit tables cannot be read ({str(error.orig).splitlines()[0]})")
