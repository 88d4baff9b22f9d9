"""The event log: an eventsourcing application on our own recorder and mapper."""

from collections.abc import Iterator, Sequence
from typing import Any

from eventsourcing.application import Application
from eventsourcing.utils import Environment, EnvType
from sqlalchemy import exc

from ..domain import catalog
from ..domain.aggregate import Aggregate
from ..domain.events import Record
from ..domain.ledger import LOG_FORMAT, LogOpened
from ..projections.audit import START, Mark
from . import migrations
from .errors import LogDamaged, LogError, LogTooNew
from .lock import WriterLock
from .mapper import RecordMapper
from .recorder import Recorder, Row, link
from .storage import Storage

_ROWS_IN_A_READ = 5000


class Log(Application[str]):
    """Anyone may read. Appending takes `lock`, a replay, and then `write_after` its last mark."""

    recorder: Recorder
    mapper: RecordMapper  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self._lock: WriterLock | None = None
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """The library's own would take its settings from any variable in the process's environment."""
        return Environment(name, {})

    def construct_mapper(self) -> RecordMapper:
        return RecordMapper()

    def construct_recorder(self) -> Recorder:
        return Recorder(self.storage.log_engine())

    def check_readable(self) -> None:
        """For those who only read: there must be a log, of a format that this release knows."""
        missing = LogError(f"There is no Tenure log at {self.storage}. Check --data or --db.")
        if self.storage.file and not self.storage.file.exists():
            raise missing
        with self.recorder.engine.connect() as connection:
            if migrations.revision(connection) is None:
                raise missing

    def lock(self) -> None:
        """Becomes the log's only writer, and brings its tables up to date."""
        self.unlock()
        self._lock = WriterLock(self.storage, self.recorder.engine)
        migrations.upgrade(self._lock.connection)
        self._lock.keep_alive()

    def confirm_lock(self) -> None:
        assert self._lock is not None
        self._lock.confirm()

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None

    def write_after(self, head: Mark) -> None:
        assert self._lock is not None
        self.recorder.write_through(self._lock.connection, head, self._lock.in_use)

    def append(self, records: Sequence[Record]) -> None:
        """Stores all of them in order, durably, or none."""
        # `events.put` would also make a notification of each, which nobody reads, at a tenth of a job's cost.
        self.recorder.insert_events(list(map(self.mapper.to_stored_event, records)))

    def head(self) -> int:
        return self.recorder.max_notification_id() or 0

    def follow(self, after: Mark = START, up_to: int | None = None) -> Iterator[tuple[Record, bytes]]:
        """Each record with its hash, checked against the chain before it is decoded."""
        position, previous = after
        for row in self.rows(position, up_to):
            yield self.check((position, previous), row), row.hash
            position, previous = row.position, row.hash

    def rows(self, after: int, up_to: int | None) -> Iterator[Row]:
        """As they are stored, unchecked."""
        while rows := self._rows_after(after, up_to):
            yield from rows
            if len(rows) < _ROWS_IN_A_READ:
                return
            after = rows[-1].position

    def check(self, after: tuple[int, bytes], row: Row) -> Record:
        """The row's record, if it is the one that follows a position and its hash."""
        position, stream, version, topic, state, stored_hash = row
        if position != after[0] + 1:
            raise LogDamaged(after[0] + 1, "the event is missing")
        try:
            is_linked = link(after[1], position, stream, version, topic, state) == stored_hash
        except TypeError:
            # SQLite lets a column hold a value of any type.
            is_linked = False
        if not is_linked:
            raise LogDamaged(position, "the event does not match its hash")
        record = self.mapper.decode(position, stream, version, topic, state)
        if type(record.event) is LogOpened and record.event.format > LOG_FORMAT:
            raise LogTooNew(f"its format is {record.event.format}, and this release reads {LOG_FORMAT}")
        return record

    def decode(self, row: Row) -> Record:
        return self.mapper.decode(row.position, row.stream, row.version, row.topic, row.state)

    def position_at(self, instant: int, head: int) -> int:
        """The last position at or before an instant. Time never goes back, so the log is its own index."""
        low, high = 0, head
        while low < high:
            middle = (low + high + 1) // 2
            row = self.recorder.row(middle)
            if row is None:
                raise LogDamaged(middle, "the event is missing")
            low, high = (middle, high) if self.decode(row).time <= instant else (low, middle - 1)
        return low

    def aggregate(self, stream: str) -> Aggregate:
        """One aggregate, rebuilt from its own stream alone."""
        fold: Any = catalog.fold
        return self.repository.get(stream, projector_func=fold)

    def close(self) -> None:
        self.unlock()
        self.recorder.engine.dispose()
        super().close()

    def _rows_after(self, position: int, up_to: int | None) -> list[Row]:
        try:
            return self.recorder.rows(position, up_to, _ROWS_IN_A_READ)
        except exc.DatabaseError:
            if not self.storage.file:
                raise
        # SQLite found a torn page or bad text somewhere in that read. Go row by row to name the place.
        rows: list[Row] = []
        try:
            while len(rows) < _ROWS_IN_A_READ and (row := self.recorder.rows(position, up_to, 1)):
                rows += row
                position = row[0].position
        except exc.DatabaseError as error:
            raise LogDamaged(position + 1, f"the event cannot be read ({error.orig})") from None
        return rows
