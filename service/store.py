"""The writer's store: the log for appending, and the audit tables for what has left memory."""

import logging
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from sqlalchemy import exc

from ..domain.errors import Unavailable
from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import JobState
from ..projections.audit import START, Audit, JobFilter, Mark
from ..projections.audit_tables import CURSOR, JOBS, LABELS, RECEIPTS
from ..projections.state import Receipt, State
from . import migrations
from .lock import is_locked
from .log import Log
from .recovery import is_torn, load_snapshot, prepare_audit, replay
from .storage import Storage

_logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 3
_RECORDS_A_SECOND = 10_000


class DurableStore:
    """No table of the audit file is believed before its pages are checked, yet a start waits only for those
    that a write needs. Finished jobs, which grow with history, are checked meanwhile, and all else by the
    reader as it opens. A reader that fails makes the runtime ask `has_lost_audit`.
    """

    def __init__(self, storage: Storage) -> None:
        storage.create()
        self.log = Log(storage)
        self.audit = Audit(storage.audit_engine())
        self._is_newly_locked = False
        # A standby's state, which saves it a replay when its turn comes.
        self._warm: tuple[State, Mark] | None = None
        self._overdue_at: float | None = None
        self._checker = ThreadPoolExecutor(1, "audit-check")
        self._are_jobs_torn: Future[bool] | None = None
        self._doubts_audit = False

    @property
    def is_stalled(self) -> bool:
        """Whether the database has kept the writer waiting for too long. Any thread may ask."""
        overdue_at = self._overdue_at
        return overdue_at is not None and time.monotonic() > overdue_at

    def lock(self) -> None:
        # After a database restart every pooled connection is dead.
        self.log.recorder.engine.dispose()
        self.audit.engine.dispose()
        with self._waiting():
            self.log.lock()
        self._is_newly_locked = True

    def unlock(self) -> None:
        self._is_newly_locked = False
        with self._waiting():
            self.log.unlock()

    def is_opened(self) -> bool:
        """Whether a leader has made the tables and written the first events."""
        with self._waiting(), self.log.recorder.engine.connect() as connection:
            return migrations.revision(connection) is not None and self.log.head() > 0

    def has_leader(self) -> bool:
        with self._waiting():
            return is_locked(self.log.recorder.engine)

    def confirm(self) -> None:
        with self._waiting():
            self.log.confirm_lock()

    def recover(self) -> State:
        if not self._is_newly_locked:
            self.lock()
        self._is_newly_locked = False
        with self._waiting():
            state, head = self._recover_quickly() or self._recover_with_care()
            self.log.write_after(head)
        return state

    def _recover_quickly(self) -> tuple[State, Mark] | None:
        """None if anything is amiss with the audit file."""
        if self._doubts_audit or not self.log.storage.file:
            return None
        with suppress(exc.DatabaseError):
            cursor = self.audit.cursor()
            if cursor and self.log.recorder.holds(cursor):
                # SQLite checks without the GIL, so the replay goes on beside it.
                are_receipts_torn = self._checker.submit(is_torn, self.audit, CURSOR, RECEIPTS)
                recovered = self._replay_from(cursor)
                if not are_receipts_torn.result():
                    self._check_jobs()
                    return recovered
        return None

    def _recover_with_care(self) -> tuple[State, Mark]:
        # No check may have the file open while it is replaced.
        self._checker.submit(prepare_audit, self.log, self.audit).result()
        self._are_jobs_torn, self._doubts_audit = None, False
        return self._replay_from(self.audit.cursor() or START)

    def _replay_from(self, cursor: Mark) -> tuple[State, Mark]:
        state, mark = self._take_warm(cursor)
        return state, replay(self.log, state, mark, self.log.head())

    def _check_jobs(self) -> None:
        self._are_jobs_torn = self._checker.submit(is_torn, self.audit, JOBS, LABELS)

    def follow(self) -> tuple[State, list[Record]]:
        """For a standby: the state at the head of the log, and the records since the last call."""
        with self._waiting():
            head = self.log.head()
            if self._warm and self._warm[0].forgotten == head and self.log.recorder.holds(self._warm[1]):
                return self._warm[0], []
            return self._follow_to(head)

    def _follow_to(self, head: int) -> tuple[State, list[Record]]:
        cursor = self.audit.cursor() or START
        was_warm = self._warm
        state, mark = self._take_warm(cursor)
        state.forget(min(cursor.position, state.position))
        records: list[Record] = []
        if was_warm is None or was_warm[0] is not state:
            mark = replay(self.log, state, mark, head)
        for record, link in self.log.follow(mark, head) if head > mark.position else ():
            state.apply(record)
            records.append(record)
            mark = Mark(record.position, link)
        self._warm = state, mark
        return state, records

    def _take_warm(self, cursor: Mark) -> tuple[State, Mark]:
        """Warm state is no good once the audit tables have lost what it forgot, or the log what it saw."""
        warm, self._warm = self._warm, None
        if warm and warm[0].forgotten <= cursor.position and self.log.recorder.holds(warm[1]):
            return warm
        return load_snapshot(self.log, self.audit, cursor.position)

    @contextmanager
    def _waiting(self, records: int = 0) -> Generator[None]:
        self._overdue_at = time.monotonic() + _PATIENCE_SECONDS + records / _RECORDS_A_SECOND
        try:
            with self.log.storage.explaining_errors():
                yield
        finally:
            self._overdue_at = None

    def has_lost_audit(self) -> bool:
        """Whether the tables are gone or torn. It connects afresh: old connections see a deleted file."""
        audit = Audit(self.log.storage.audit_engine())
        try:
            self._doubts_audit = is_torn(audit)
            return self._doubts_audit or audit.cursor() is None
        except exc.DBAPIError:
            return False
        finally:
            audit.engine.dispose()

    def append(self, records: Sequence[Record]) -> None:
        with self._waiting(len(records)):
            self.log.append(records)

    def receipts(self, keys: Sequence[str]) -> dict[tuple[str, str], Receipt]:
        with self._waiting():
            return self.audit.receipts(keys)

    def job(self, job_id: int, at: int) -> Job | None:
        with self._reading_history():
            return self.audit.job(job_id, at)

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        with self._reading_history():
            return self.audit.array_states(array_id, at)

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        with self._reading_history():
            return self.audit.jobs(wanted, at, after, limit, descending)

    def close(self) -> None:
        self._checker.shutdown()
        self.log.close()
        self.audit.engine.dispose()

    @contextmanager
    def _reading_history(self) -> Generator[None]:
        if self._are_jobs_torn and self._are_jobs_torn.result():
            # The check may have failed for a cause that passes, such as a lack of file descriptors.
            self._check_jobs()
            raise _history_unavailable()
        try:
            yield
        except exc.DBAPIError as error:
            _logger.warning("The audit tables cannot be read: %s", error.orig)
            raise _history_unavailable() from None


def _history_unavailable() -> Unavailable:
    return Unavailable("history_unavailable", "Finished jobs cannot be read now. Retry shortly.")
