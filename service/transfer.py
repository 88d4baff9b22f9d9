"""Copies of a log: export, import and backup. Each checks the chain as it goes, and is whole or not there."""

import os
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, NamedTuple

import sqlalchemy as sql

from ..domain.job_events import JobEnded, JobSubmitted
from ..projections.audit import START, Mark
from .errors import LogDamaged, LogError, LogInUse
from .json_lines import read_lines, write_lines
from .log import Log
from .recorder import EVENTS, Row
from .side_tables import SideTables
from .storage import Storage
from .verification import OnProgress

_ROWS_IN_A_BATCH = 5000


class Copied(NamedTuple):
    """`without_environment` counts the live commands whose environment was left behind."""

    events: int
    head_hash: str
    without_environment: int = 0


class _Chain:
    """Checks rows on their way through."""

    def __init__(self, log: Log, task: str, last: int, on_progress: OnProgress) -> None:
        self._log, self._task, self._last, self._on_progress = log, task, last, on_progress
        self._head = START
        self._with_environment: set[int] = set()

    def checked(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            event = self._log.check(self._head, row).event
            if isinstance(event, JobSubmitted) and event.spec.environment_key:
                self._with_environment.add(event.job_id)
            elif isinstance(event, JobEnded):
                self._with_environment.discard(event.job_id)
            self._head = Mark(row.position, row.hash)
            if row.position % _ROWS_IN_A_BATCH == 0:
                self._on_progress(self._task, row.position, self._last)
            yield row
        if self._head.position < self._last:
            raise LogDamaged(self._head.position + 1, "the event is missing")

    def copied(self, *, has_environments: bool = False) -> Copied:
        left_behind = 0 if has_environments else len(self._with_environment)
        return Copied(self._head.position, self._head.hash.hex(), left_behind)


def export_log(source: Storage, file: IO[bytes], on_progress: OnProgress) -> Copied:
    with closing(Log(source)) as log, source.explaining_errors():
        log.check_readable()
        chain = _Chain(log, "Exporting", head := log.head(), on_progress)
        write_lines(chain.checked(log.rows(0, head)), head, file)
        return chain.copied()


def import_log(file: IO[bytes], name: str, target: Storage, on_progress: OnProgress) -> Copied:
    with _filling(target) as (log, connection):
        chain = _Chain(log, "Importing", 0, on_progress)
        _insert(connection, chain.checked(read_lines(file, name)))
        return chain.copied()


def copy_log(source: Storage, target: Storage, on_progress: OnProgress) -> Copied:
    """The log up to its present head, with its environments and output. A server may go on writing it."""
    with closing(Log(source)) as log, ExitStack() as stack:
        with source.explaining_errors():
            log.check_readable()
        _, connection = stack.enter_context(_filling(target))
        # An environment is stored before its job, so all that this head names is there, or is needed no more.
        chain = _Chain(log, "Copying", head := log.head(), on_progress)
        if source.file is None or source.side_files()[0].exists():
            original, copy = SideTables(source.side_engine()), SideTables(target.side_engine())
            stack.callback(original.engine.dispose)
            stack.callback(copy.engine.dispose)
            copy.create()
            # Committed just before the log. While the log is empty, nothing reads these tables.
            original.copy_into(stack.enter_context(copy.engine.begin()), _last_job_id(log, head))
        _insert(connection, chain.checked(log.rows(0, head)))
        return chain.copied(has_environments=True)


def back_up(source: Storage, folder: Path, on_progress: OnProgress) -> Copied:
    """A backup is a data folder on SQLite, whatever the source."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LogError(f"{folder} is already there, and is not an empty folder. Name a new one.")
    with staging(folder) as staged:
        return copy_log(source, Storage.locate(staged), on_progress)


@contextmanager
def staging(path: Path) -> Generator[Path]:
    """Where to make a file or a folder that takes the name `path` only once it is whole."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(mkdtemp(prefix=f".{path.name[:100]}.", suffix=".partial", dir=path.parent))
    try:
        yield (staged := scratch / path.name)
        _sync(staged)
        staged.replace(path)
        _sync(path.parent)
    finally:
        shutil.rmtree(scratch)


@contextmanager
def _filling(target: Storage) -> Generator[tuple[Log, sql.Connection]]:
    """An empty log, with the one transaction that fills it. If that fails, no new file stays."""
    own = [*target.audit_files(), *target.side_files()]
    if target.file:
        own += (target.file.with_name(target.file.name + end) for end in ("", "-wal", "-shm", ".lock"))
    new_files = [file for file in own if not file.exists()]
    new_folders = [folder for folder in (target.data, *target.data.parents) if not folder.exists()]
    if target.file:
        target.create()
    with closing(Log(target)) as log, target.explaining_errors():
        try:
            log.lock()
        except LogInUse:
            raise LogError(f"A server is using the log at {target}. Import only into an empty one.") from None
        if events := log.head():
            raise LogError(
                f"The log at {target} already has {events:,} events. Import only into an empty one."
            )
        try:
            with log.recorder.engine.begin() as connection:
                yield log, connection
        except BaseException:
            log.close()
            for file in new_files:
                file.unlink(missing_ok=True)
            for folder in new_folders:
                if folder.is_dir() and not any(folder.iterdir()):
                    folder.rmdir()
            raise


def _insert(connection: sql.Connection, rows: Iterator[Row]) -> None:
    while batch := list(islice(rows, _ROWS_IN_A_BATCH)):
        connection.execute(sql.insert(EVENTS), [row._asdict() for row in batch])


def _last_job_id(log: Log, head: int) -> int:
    submissions = sql.select(EVENTS.c.stream).where(EVENTS.c.topic.startswith("job.submitted."))
    latest = submissions.where(EVENTS.c.position <= head).order_by(EVENTS.c.position.desc()).limit(1)
    with log.recorder.engine.connect() as connection:
        stream: str | None = connection.scalar(latest)
    return int(stream.partition(":")[2]) if stream else 0


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
