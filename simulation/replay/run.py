"""Runs a history through the core, with the changes and, for a live log, without."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from ...domain.errors import Invalid
from ...domain.events import Event
from ...domain.job import Job
from ...domain.job_events import JobEnded, JobEvent, JobState
from ...domain.text import plural
from ...projections import snapshot
from ...service.liveness import Liveness
from ...service.log import Log
from ...service.storage import Storage
from ...service.transaction import Transaction
from ...service.verification import OnProgress, ignore_progress
from ..driver import Change, Driver
from ..stores import MemoryStore
from .history import History, Submission, read_history
from .holders import Holders
from .outcomes import Outcomes
from .report import ReplayReport, Run, compare
from .settings import Operators

_JOBS_BETWEEN_REPORTS = 100


class When(NamedTuple):
    """A time, or else that of the event at a position."""

    time: int | None = None
    position: int | None = None


def replay(
    storage: Storage,
    changes: Mapping[str, Any],
    start: When,
    end: When,
    on_progress: OnProgress = ignore_progress,
) -> ReplayReport:
    """`changes` is a merge patch of the cluster's settings. The log is only read."""
    with closing(Log(storage)) as log, storage.explaining_errors():
        log.check_readable()
        history = read_history(log, _instant(log, start), _instant(log, end), on_progress)
    _check_changes(history, changes)
    what_if = _run(history, changes, partial(on_progress, "Replaying"))
    if history.is_simulated:
        return compare(history, None, what_if)
    unchanged = _run(history, {}, partial(on_progress, "Replaying with no changes")) if changes else what_if
    return compare(history, unchanged, what_if)


def _instant(log: Log, when: When) -> int | None:
    if when.position is None:
        return when.time
    if row := log.recorder.row(when.position):
        return log.decode(row).time
    if when.position:
        raise Invalid("invalid_value", f"There is no position {when.position}: the log ends at {log.head()}.")
    return 0


def _operators(history: History, changes: Mapping[str, Any]) -> Operators:
    return Operators(changes, {event.stream for _, event in _operators_events(history)})


def _operators_events(history: History) -> Iterator[tuple[int, Event]]:
    for time, what, _ in history.inputs:
        if not isinstance(what, Submission | JobEvent):
            yield time, what


def _check_changes(history: History, changes: Mapping[str, Any]) -> None:
    """Tries them on the settings alone, so that a mistake shows before the long run."""
    operators, state = _operators(history, changes), snapshot.load(history.snapshot)
    transaction = Transaction(state, history.start, history.archive, Liveness())
    operators.apply_changes(transaction)
    for time, event in _operators_events(history):
        if not operators.is_waiting:
            return
        transaction.now = time
        operators.repeat(transaction, event)
    for refusal in operators.refusals.values():
        raise refusal


class _Store(MemoryStore):
    """Remembers enough of finished jobs for others to depend on them."""

    def __init__(self, history: History) -> None:
        super().__init__(snapshot.load(history.snapshot))
        self._archive = history.archive.copy()

    def flush(self) -> None:
        self._archive.take_from(self.recover())

    def job(self, job_id: int, at: int) -> Job | None:
        return self._archive.job(job_id, at)

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        return self._archive.array_states(array_id, at)


def _run(history: History, changes: Mapping[str, Any], on_progress: Callable[[int, int], None]) -> Run:
    """Later arrivals are fed for as long as they can get in the way of the jobs that are compared."""
    store, operators, end = _Store(history), _operators(history, changes), history.end
    state = store.recover()
    # From the last event on, since a pass at any other time could start what really went on waiting.
    driver = Driver(store, state.time, history.boot_time)
    holders, outcomes = Holders(driver, history.lives), Outcomes(state, history.start)
    total = sum(end is None or fate.submitted_at <= end for fate in history.actual.fates.values())

    def inputs() -> Iterator[Change]:
        yield Change(history.start, operators.apply_changes)
        for time, what, after_a_pass in history.inputs:
            if isinstance(what, Submission):
                yield Change(time, partial(holders.submit, submission=what), after_a_pass)
            elif isinstance(what, JobEvent):
                yield Change(time, partial(holders.steer, event=what), after_a_pass)
            else:
                yield Change(time, partial(operators.repeat, event=what), after_a_pass)

    ended, until = 0, history.head if history.is_open else None
    for records in driver.commits(inputs(), lambda: state.index.in_state.total() > 0, until):
        for record in records:
            holders.see(record)
            outcomes.see(record, state)
            if isinstance(event := record.event, JobEnded):
                ended += end is None or outcomes.fates[event.job_id].submitted_at <= end
                if ended % _JOBS_BETWEEN_REPORTS == 0:
                    on_progress(ended, total)
        if end is not None and driver.now > end and _are_over(state.jobs, end):
            break
    fates = {holders.recorded_ids[job_id]: fate for job_id, fate in outcomes.fates.items()}
    return Run(outcomes, fates, holders.refusals, list(_warnings(operators, holders)))


def _are_over(jobs: Mapping[int, Job], submitted_by: int) -> bool:
    return not any(job.submitted_at <= submitted_by and not job.is_finished for job in jobs.values())


def _warnings(operators: Operators, holders: Holders) -> Iterator[str]:
    yield from operators.warnings.values()
    for refusal in operators.refusals.values():
        yield f"A change did not stay in force: {refusal.detail}"
    if refused := operators.refused_repeats:
        yield f"{plural(len(refused), 'recorded change')} of settings would be refused: {refused[0].detail}"
    for code, count in holders.refused_changes.items():
        yield f"{plural(count, 'recorded change')} of jobs would be refused as {code}."
