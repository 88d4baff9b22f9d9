"""Checks a log from its first event: the chain, the invariants, the caches and, if asked, the decisions."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from ..domain.errors import bad_value
from ..domain.events import Record
from ..domain.job_events import JobEvent, JobSubmitted
from ..projections.audit import START, Mark
from ..projections.grants import Grants
from ..projections.invariants import violations
from ..projections.state import State
from .caches import Caches
from .decisions import Decisions
from .errors import LogDamaged, LogError
from .log import Log
from .memory_archive import MemoryArchive
from .storage import Storage

# Hears what is being done, how much of it is done, and how much there is.
OnProgress = Callable[[str, int, int], None]

_EVENTS_BETWEEN_CHECKS = 10_000
_HEAD = re.compile(r"(?:([0-9]{1,18}):)?([0-9a-f]{64})")


class NotedHead(NamedTuple):
    """A head that was kept elsewhere. Its position only makes a complaint more exact."""

    hash: bytes
    position: int | None = None


class Verified(NamedTuple):
    """`noted_position` is where the noted head was found. `audit_position` is None with no audit tables."""

    events: int
    head_hash: str
    noted_position: int | None
    snapshots: int
    audit_position: int | None
    passes: int | None
    passes_by_other_version: dict[int, int]


def ignore_progress(task: str, done: int, total: int) -> None:
    pass


def parse_head(text: str, field: str) -> NotedHead:
    if match := _HEAD.fullmatch(text.strip().lower()):
        return NotedHead(bytes.fromhex(match[2]), int(match[1]) if match[1] else None)
    raise bad_value(field, text, "is not a head. Give its 64 hexadecimal digits, as HASH or POSITION:HASH.")


def verify(
    storage: Storage,
    on_progress: OnProgress = ignore_progress,
    *,
    noted: NotedHead | None = None,
    decisions: bool = False,
    audit_tables: bool = True,
) -> Verified:
    """Only reads, so it can run beside a server. Raises a `LogFault` with the first bad position."""
    if noted and noted.hash == START.hash:
        raise LogError("A head of zeros comes before the first event of every log, so it proves nothing.")
    with closing(Log(storage)) as log, storage.explaining_errors():
        log.check_readable()
        # The caches first: they follow the log, so a head that is read later is never behind them.
        caches = Caches(storage)
        fold = _Fold(log, caches, noted, on_progress)
        passes = Decisions(fold.state, fold.archive, fold.apply)
        if decisions:
            passes.follow(fold.records())
        else:
            for record in fold.records():
                fold.apply(record)
        fold.check_end()
        caches.check(log)
        if audit_tables:
            caches.compare_tables(partial(on_progress, "Comparing the audit tables"))
    return Verified(
        fold.head.position,
        fold.head.hash.hex(),
        fold.noted_position,
        caches.snapshots_compared,
        caches.cursor and caches.cursor.position,
        passes.passes if decisions else None,
        dict(passes.passes_by_other_version),
    )


class _Fold:
    """A fresh replay that checks each step."""

    def __init__(self, log: Log, caches: Caches, noted: NotedHead | None, on_progress: OnProgress) -> None:
        self._log, self._caches, self._noted, self._on_progress = log, caches, noted, on_progress
        self._last = log.head()
        self._grants = Grants()
        self.state, self.archive = State(), MemoryArchive(arrays_only=True)
        self.head = START
        self.noted_position: int | None = None

    def records(self) -> Iterator[Record]:
        for record, record_hash in self._log.follow(START, self._last):
            self.head = Mark(record.position, record_hash)
            if self._noted and self._noted.hash == record_hash:
                self.noted_position = record.position
            yield record

    def apply(self, record: Record) -> None:
        state = self.state
        # The events of one commit share a time, and the invariants hold only between commits.
        if state.position - state.forgotten >= _EVENTS_BETWEEN_CHECKS and record.time > state.time:
            self._check_invariants()
            self.archive.take_from(state)
            self._on_progress("Verifying", state.position, self._last)
        _check_order(state, record)
        try:
            for violation in self._grants.violations(state, record):
                raise LogDamaged(record.position, violation)
            state.apply(record)
        except (LookupError, AttributeError, ValueError, AssertionError) as error:
            fault = f"the event cannot follow those before it ({error!r})"
            raise LogDamaged(record.position, fault) from error
        self._caches.compare_snapshot(state)

    def check_end(self) -> None:
        if self.state.position < self._last:
            raise LogDamaged(self.state.position + 1, "the event is missing")
        self._check_invariants()
        if self._noted:
            self._check_noted(self._noted.position)

    def _check_invariants(self) -> None:
        for violation in violations(self.state):
            raise LogDamaged(self.state.position, violation)

    def _check_noted(self, position: int | None) -> None:
        if self.noted_position is not None:
            if position not in (None, self.noted_position):
                raise LogError(f"The noted hash is that of position {self.noted_position}, not {position}.")
        elif position is None:
            raise LogError(
                f"None of the log's {self._last:,} events has the noted hash. "
                "The log was cut short or rewritten, or the hash is that of another log."
            )
        elif position > self._last:
            raise LogDamaged(self._last + 1, f"it was cut short, for it once reached position {position}")
        else:
            raise LogDamaged(
                position, "its hash is not the noted one, so it or an earlier event was rewritten"
            )


def _check_order(state: State, record: Record) -> None:
    event, aggregate = record.event, state.aggregates.get(record.originator_id)
    if record.time < state.time:
        raise LogDamaged(record.position, "its time is before that of the event ahead of it")
    if (
        record.originator_id != event.stream
        or record.originator_version != (aggregate.version if aggregate else 0) + 1
    ):
        raise LogDamaged(record.position, f"it is not the next event of {event.stream}")
    if isinstance(event, JobSubmitted):
        if event.job_id <= state.last_job_id:
            raise LogDamaged(record.position, f"job id {event.job_id} was already used")
    elif isinstance(event, JobEvent) and ((job := state.jobs.get(event.job_id)) is None or job.is_finished):
        raise LogDamaged(record.position, f"job {event.job_id} is not live")
