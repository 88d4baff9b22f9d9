"""Where a simulation's events go: nowhere, or into a new log."""

from collections.abc import Generator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from eventsourcing.persistence import PersistenceError

from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import JobState
from ..projections.audit import JobFilter
from ..projections.state import Receipt, State
from ..service.errors import LogError
from ..service.storage import Storage
from ..service.store import DurableStore
from ..service.writer import Store


class BatchingStore(Store, Protocol):
    def flush(self) -> None:
        """Stores all that has been appended."""


class MemoryStore:
    """Hands the writer a starting state, and keeps nothing."""

    def __init__(self, state: State | None = None) -> None:
        self._state = state or State()

    def recover(self) -> State:
        return self._state

    def append(self, records: Sequence[Record]) -> None:
        pass

    def flush(self) -> None:
        pass

    def receipts(self, keys: Sequence[str]) -> dict[tuple[str, str], Receipt]:
        return {}

    def job(self, job_id: int, at: int) -> Job | None:
        return None

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        return {}

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        return []


class LogStore(DurableStore):
    """Nobody waits for a reply, so many commits can share one write to the disk."""

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._batch: list[Record] = []

    def append(self, records: Sequence[Record]) -> None:
        self._batch += records

    def flush(self) -> None:
        batch, self._batch = self._batch, []
        try:
            super().append(batch)
        except PersistenceError as error:
            raise LogError(f"Cannot write the log at {self.log.storage}: {error}") from error


@contextmanager
def new_log(data: Path) -> Generator[LogStore]:
    """A log where there was none. It is removed again if the run fails, so that the run can be repeated."""
    storage = Storage.locate(data)
    log = storage.file
    assert log is not None
    files = [log.with_name(log.name + suffix) for suffix in ("", "-wal", "-shm", ".lock")]
    files += storage.audit_files() + storage.side_files()
    if any(file.exists() for file in files):
        raise LogError(f"There is already a log in {storage.data}. Give --data a new folder.")
    try:
        storage.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        log.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise LogError(f"Cannot create a log in {storage.data}: {error.strerror}.") from None
    try:
        with closing(LogStore(storage)) as store:
            yield store
    except BaseException:
        for file in files:
            file.unlink(missing_ok=True)
        raise
