"""Plays the part of those who submitted and held the recorded jobs."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from msgspec import structs

from ...domain.dependencies import Dependency
from ...domain.errors import Invalid, Refusal
from ...domain.events import Record
from ...domain.job import Job
from ...domain.job_events import (
    WAITING,
    JobChanged,
    JobEnded,
    JobEvent,
    JobHeld,
    JobRequeued,
    JobResumed,
    JobStarted,
    JobState,
    JobStopping,
)
from ...service.commands.adoption import adopt_job
from ...service.commands.jobs import submit_array, submit_job
from ...service.commands.steering import adjust_job
from ...service.transaction import Transaction
from ..driver import Driver
from .history import Submission
from .lives import Life, Stint

_Act = Callable[[Transaction, Job], None]


class Holders:
    """Jobs get new ids once one is refused, so `recorded_ids` says which each is in the log."""

    def __init__(self, driver: Driver, lives: Mapping[int, Life]) -> None:
        self._driver, self._lives = driver, lives
        state = driver.state
        self._last_old_id = state.last_job_id
        self._new_ids: dict[int, int] = {}
        self.recorded_ids = {job_id: job_id for job_id in state.jobs}
        self.refusals: dict[int, Refusal] = {}
        self.refused_changes: Counter[str] = Counter()
        # The stint that each live job is at.
        self._places = {job_id: len(job.earlier_attempts) for job_id, job in state.jobs.items()}
        for job in state.index.holding.values():
            stint = self._stint(job.job_id)
            self._plan_run(job, stint.started_at, not_before=state.time + 1)
            if job.state is JobState.STOPPING:
                self._plan_stop(job, stint.stopping_at or state.time)

    def submit(self, transaction: Transaction, submission: Submission) -> None:
        recorded_ids = range(submission.job_id, submission.job_id + max(len(submission.indexes), 1))
        try:
            first = self._submit(transaction, submission)
        except Refusal as refusal:
            self.refusals |= dict.fromkeys(recorded_ids, refusal.with_traceback(None))
            return
        for job_id, recorded_id in enumerate(recorded_ids, start=first):
            self._new_ids[recorded_id], self.recorded_ids[job_id] = job_id, recorded_id

    def steer(self, transaction: Transaction, event: JobEvent) -> None:
        """Does what was done to a job as it waited. Here it may have started already, or be over."""
        job = transaction.state.jobs.get(self._new_id(event.job_id) or 0)
        if job is None or job.is_finished:
            return
        if isinstance(event, JobEnded):
            transaction.change_job(job, job.stop(event.outcome, transaction.now))
        elif isinstance(event, JobChanged):
            self._adjust(event, transaction, job)
        elif isinstance(event, JobHeld) and job.state in WAITING:
            transaction.emit(job.hold(by_admin=event.by_admin))
        elif isinstance(event, JobResumed):
            transaction.emit(job.resume(is_admin=True))

    def see(self, record: Record) -> None:
        """Is shown the records of a commit once all of them have been applied."""
        event = record.event
        if not isinstance(event, JobStarted | JobStopping | JobRequeued | JobEnded):
            return
        job = self._driver.state.jobs[event.job_id]
        if isinstance(event, JobEnded):
            self._places.pop(job.job_id, None)
        elif isinstance(event, JobRequeued):
            life, place = self._lives[self.recorded_ids[job.job_id]], self._places.get(job.job_id, 0)
            was_own = event.outcome.code == life.stints[place].outcome.code
            self._places[job.job_id] = life.place_after(place, was_interrupted=not was_own)
        elif isinstance(event, JobStarted):
            self._plan_run(job, record.time)
        else:
            self._plan_stop(job, record.time)

    def _submit(self, transaction: Transaction, submission: Submission) -> int:
        spec, array = submission.spec, submission.spec.array
        if spec.after:
            spec = structs.replace(spec, after=tuple(map(self._renumbered, spec.after)))
        if array:
            return submit_array(transaction, spec, submission.indexes, array.indexes or "", array.max_running)
        if start := submission.adoption:
            nodes, devices = zip(*((one.node, one.gpus) for one in start.allocations), strict=True)
            # Where other work has its place here, it takes any devices, or else its turn.
            for gpus in (devices[0] or None, None):
                with suppress(Refusal):
                    return adopt_job(transaction, spec, nodes, gpus, start.since)
        return submit_job(transaction, spec)

    def _new_id(self, recorded_id: int) -> int | None:
        return recorded_id if recorded_id <= self._last_old_id else self._new_ids.get(recorded_id)

    def _renumbered(self, dependency: Dependency) -> Dependency:
        if (target := self._new_id(dependency.target)) is None:
            raise Invalid("dependency_refused", f"It waits for {dependency}, which was refused.")
        return structs.replace(dependency, target=target)

    def _stint(self, job_id: int) -> Stint:
        return self._lives[self.recorded_ids[job_id]].stints[self._places.get(job_id, 0)]

    def _plan_run(self, job: Job, start: int, not_before: int = 0) -> None:
        stint = self._stint(job.job_id)
        for delay, change in stint.changes:
            if start + delay >= not_before:
                self._later(start + delay, job, partial(self._adjust, change))
        if stint.run_time is not None:
            self._later(start + stint.run_time, job, partial(_end, stint))

    def _plan_stop(self, job: Job, since: int) -> None:
        """The core ends a lease after its grace. It would wait for ever for a command's agent."""
        if job.state is not JobState.STOPPING:
            return
        stint = self._stint(job.job_id)
        if stint.stop_time is not None:
            self._later(since + stint.stop_time, job, _finish_stopping)
        elif not job.spec.is_lease:
            self._later(job.holds_until, job, _finish_stopping)

    def _later(self, time: int, job: Job, act: _Act) -> None:
        attempt = job.attempt

        def act_on_that_attempt(transaction: Transaction) -> None:
            if job.held and job.attempt == attempt:
                act(transaction, job)

        self._driver.call_at(time, act_on_that_attempt)

    def _adjust(self, change: JobChanged, transaction: Transaction, job: Job) -> None:
        before, after = structs.asdict(change.before), structs.asdict(change.after)
        changed = {name: value for name, value in after.items() if value != before[name]}
        try:
            adjust_job(transaction, job, structs.replace(job.adjustable, **changed))
        except Refusal as refusal:
            self.refused_changes[refusal.code] += 1


def _end(stint: Stint, transaction: Transaction, job: Job) -> None:
    if stint.is_told_to_stop:
        transaction.change_job(job, job.stop(stint.outcome, transaction.now))
    elif job.spec.is_lease and job.outcome:
        _finish_stopping(transaction, job)
    else:
        transaction.change_job(job, job.end(stint.outcome))


def _finish_stopping(transaction: Transaction, job: Job) -> None:
    assert job.outcome is not None
    ending = job.release(transaction.now, job.spec.user) if job.spec.is_lease else job.end(job.outcome)
    transaction.change_job(job, ending)
