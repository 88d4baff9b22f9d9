"""The writer's store: the log for appending, and the audit tables for what has left memory."""

import logging
from collections.abc import Sequence

from sqlalchemy import exc

from ..domain.errors import Unavailable
from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import JobState
from ..projections.audit import Audit, JobFilter
from ..projections.state import Receipt, State
from .log import Log
from .recovery import prepare_audit, restore
from .storage import Storage

_logger = logging.getLogger(__name__)


class DurableStore:
    def __init__(self, storage: Storage) -> None:
        storage.create()
        self.log = Log(storage)
        self.audit = Audit(storage.audit_engine())

    def recover(self) -> State:
        # After a database restart every pooled connection is dead.
        self.log.recorder.engine.dispose()
        self.audit.engine.dispose()
        with self.log.storage.explaining_errors():
            self.log.lock()
            prepare_audit(self.log, self.audit)
            state, head = restore(self.log, self.audit, self.log.head())
        self.log.write_after(head)
        return state

    def has_lost_audit(self) -> bool:
        """Whether the audit tables are gone. It connects afresh: old connections still see a deleted file."""
        audit = Audit(self.log.storage.audit_engine())
        try:
            return audit.cursor() is None
        except exc.DBAPIError:
            return False
        finally:
            audit.engine.dispose()

    def append(self, records: Sequence[Record]) -> None:
        self.log.append(records)

    def receipts(self, keys: Sequence[str]) -> dict[tuple[str, str], Receipt]:
        return self.audit.receipts(keys)

    def job(self, job_id: int, at: int) -> Job | None:
        try:
            return self.audit.job(job_id, at)
        except exc.DBAPIError as error:
            _logger.warning("Job %d cannot be read from the audit tables: %s", job_id, error.orig)
            detail = "Finished jobs cannot be read now. Retry shortly."
            raise Unavailable("history_unavailable", detail) from None

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        return self.audit.array_states(array_id, at)

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        return self.audit.jobs(wanted, at, after, limit, descending)

    def close(self) -> None:
        self.log.close()
        self.audit.engine.dispose()
