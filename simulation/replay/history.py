"""Reads from a log what came from outside the scheduler: arrivals, run times and the operators' changes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

from ...domain.errors import Invalid
from ...domain.events import Event, Record
from ...domain.instance import COMING, InstanceReady
from ...domain.job import Job
from ...domain.job_events import (
    WAITING,
    JobChanged,
    JobEnded,
    JobHeld,
    JobResumed,
    JobStarted,
    JobSubmitted,
)
from ...domain.job_spec import JobSpec
from ...domain.times import HOUR, format_instant
from ...projections import snapshot
from ...projections.state import State
from ...service.log import Log
from ...service.memory_archive import MemoryArchive
from ...service.verification import OnProgress
from ..virtual_cloud import BOOT_TIME
from .lives import Life
from .outcomes import Outcomes
from .settings import is_operators

_EVENTS_IN_A_STEP = 10_000
_SIMULATED_CAUSES = frozenset({"simulation", "pass", "deadline"})
# The core works these out for itself.
_CONSEQUENCES = frozenset({"dependency_failed", "reservation_ended"})


@dataclass(slots=True)
class Submission:
    """One job, or all of an array. `adoption` is the start of work that ran already."""

    job_id: int
    spec: JobSpec
    indexes: list[int] = field(default_factory=list[int])
    adoption: JobStarted | None = None


class Input(NamedTuple):
    time: int
    what: Submission | Event
    after_a_pass: bool


@dataclass
class History:
    """The jobs to compare are those live at `start`, and those that arrive by `end`, if there is one.

    Where jobs still run at the `head` of the log, nothing is known beyond it, and the log `is_open`.
    """

    start: int
    end: int | None
    snapshot: bytes
    archive: MemoryArchive
    actual: Outcomes
    inputs: list[Input] = field(default_factory=list[Input])
    lives: dict[int, Life] = field(default_factory=dict[int, Life])
    head: int = 0
    is_open: bool = False
    is_simulated: bool = True
    boot_time: int = BOOT_TIME


def read_history(log: Log, start: int | None, end: int | None, on_progress: OnProgress) -> History:
    """With no `start` it begins just before the first job."""
    reading = _Reading(start, end)
    for record in _records(log, on_progress):
        reading.take(record)
    return reading.finish()


def _records(log: Log, on_progress: OnProgress) -> Iterator[Record]:
    head = log.head()
    for record, _ in log.follow(up_to=head):
        if record.position % _EVENTS_IN_A_STEP == 0:
            on_progress("Reading the log", record.position, head)
        yield record


class _Reading:
    def __init__(self, start: int | None, end: int | None) -> None:
        self._start, self._end = start, end
        self._state, self._archive = State(), MemoryArchive()
        self._history: History | None = None
        self._lives: dict[int, Life] = {}
        self._submission: Submission | None = None
        self._boot_times: list[int] = []
        self._has_seen_pass = False

    def take(self, record: Record) -> None:
        state, event = self._state, record.event
        if self._history is None and self._is_past_start(record):
            self._history = self._begin(record.time)
        if isinstance(event, JobSubmitted):
            self._lives[event.job_id] = Life()
        elif isinstance(event, InstanceReady) and (one := state.instances[event.instance_id]).state in COMING:
            self._boot_times.append(record.time - one.requested_at)
        job = state.aggregates.get(record.originator_id)
        if isinstance(job, Job):
            self._lives[job.job_id].note(record, job, state)
        if history := self._history:
            self._note_input(history, record, job if isinstance(job, Job) else None)
        state.apply(record)
        if history:
            history.actual.see(record, state)
        elif isinstance(event, JobEnded):
            del self._lives[event.job_id]
        if record.position % _EVENTS_IN_A_STEP == 0:
            # The archive is that of the starting state, and takes nothing later.
            (MemoryArchive() if history else self._archive).take_from(state)

    def finish(self) -> History:
        state, history = self._state, self._history
        if history is None:
            why = f"ends at {format_instant(state.time)}" if state.last_job_id else "holds no jobs"
            raise Invalid("nothing_to_replay", f"There is nothing to replay: the log {why}.")
        if history.end is not None and history.end <= history.start:
            detail = f"There is nothing to replay before {format_instant(history.start)}. Give a later --to."
            raise Invalid("nothing_to_replay", detail)
        if history.end is not None and history.end >= state.time:
            history.end = None
        history.head, history.is_open, history.lives = state.time, bool(state.index.holding), self._lives
        history.boot_time = median_low(self._boot_times or [BOOT_TIME])
        usual = median_low([time for life in self._lives.values() for time in life.run_times()] or [HOUR])
        for job_id, life in self._lives.items():
            life.fill_in(usual, still_runs=job_id in state.index.holding)
        return history

    def _is_past_start(self, record: Record) -> bool:
        has_work = self._state.last_job_id > 0 or isinstance(record.event, JobSubmitted)
        return has_work and (self._start is None or record.time > self._start)

    def _begin(self, next_time: int) -> History:
        state = self._state
        start = self._start if self._start is not None and state.last_job_id else next_time
        self._archive.take_from(state)
        return History(start, self._end, snapshot.dump(state), self._archive, Outcomes(state, start))

    def _note_input(self, history: History, record: Record, job: Job | None) -> None:
        """`job` is as it was before the record."""
        cause = record.origin.cause.kind
        history.is_simulated &= cause in _SIMULATED_CAUSES
        if cause == "pass":
            self._has_seen_pass = True
        elif what := self._input_in(record, job):
            history.inputs.append(Input(record.time, what, self._has_seen_pass))
            self._has_seen_pass = False

    def _input_in(self, record: Record, job: Job | None) -> Submission | Event | None:
        match event := record.event:
            case JobSubmitted():
                array, first = event.spec.array, self._submission
                if array and first and first.job_id == array.array_id:
                    first.indexes.append(array.index)
                    return None
                self._submission = Submission(event.job_id, event.spec, [array.index] if array else [])
                return self._submission
            case JobStarted() if self._submission and self._submission.job_id == event.job_id:
                self._submission.adoption = event
                return None
            case JobHeld() | JobResumed() | JobChanged() if job and job.state in WAITING:
                return event
            case JobEnded() if job and job.state in WAITING and event.outcome.code not in _CONSEQUENCES:
                return event
            case _:
                return event if is_operators(record) else None
