"""The cluster at one moment, live or past, for those who read it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest, nsmallest
from itertools import dropwhile, islice
from typing import Protocol

from ..domain.arrays import ArrayMember
from ..domain.dependencies import Dependency
from ..domain.errors import not_found
from ..domain.job import Job
from ..domain.job_events import LIVE, JobState
from ..projections.audit import JobFilter
from ..projections.state import State
from ..scheduler.explain import Explainer


class Archive(Protocol):
    """Where finished jobs go when they leave memory."""

    def job(self, job_id: int, at: int) -> Job | None: ...

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]: ...

    def jobs(
        self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool
    ) -> list[Job]: ...


@dataclass
class Moment:
    state: State
    now: int
    archive: Archive

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.state, self.now)

    def job(self, job_id: int) -> Job:
        job = self.state.jobs.get(job_id)
        if job is None and 0 < job_id <= self.state.last_job_id:
            job = self.stored_job(job_id)
        if job is None:
            raise not_found("job", job_id)
        return job

    def stored_job(self, job_id: int) -> Job | None:
        return self.archive.job(job_id, self.state.position)

    def array(self, array_id: int) -> tuple[Job, ArrayMember]:
        """Its first job, which speaks for it."""
        job = self.job(array_id) if 0 < array_id <= self.state.last_job_id else None
        if job is None or job.spec.array is None or job.spec.array.array_id != array_id:
            raise not_found("array", array_id)
        return job, job.spec.array

    def array_states(self, array: ArrayMember) -> Counter[JobState]:
        jobs = self.state.jobs
        states = Counter(jobs[job_id].state for job_id in array.job_ids if job_id in jobs)
        return self.with_stored_states(array, states) if states.total() < array.size else states

    def with_stored_states(self, array: ArrayMember, in_memory: Counter[JobState]) -> Counter[JobState]:
        return in_memory + Counter(self.archive.array_states(array.array_id, self.state.forgotten))

    def verdict(self, dependency: Dependency) -> bool | None:
        """True if it is met, False if it no longer can be, and None until then."""
        if dependency.is_array:
            states = set(self.array_states(self.array(dependency.target)[1]))
        else:
            states = {self.job(dependency.target).state}
        return dependency.verdict(
            is_over=not states & LIVE, has_failed=bool(states - LIVE - {JobState.COMPLETED})
        )

    def jobs(self, wanted: JobFilter, after: int | None, limit: int, descending: bool = False) -> list[Job]:
        # Live state holds jobs in the order of their ids, so the search ends once the page is full.
        jobs = self.state.jobs
        job_ids = reversed(jobs) if descending else iter(jobs)
        if after is not None:
            job_ids = dropwhile(after.__le__ if descending else after.__ge__, job_ids)
        accepted = filter(wanted.accepts, map(jobs.__getitem__, job_ids))
        found = {job.job_id: job for job in islice(accepted, limit)}
        if not wanted.states <= LIVE:
            stored = self.archive.jobs(wanted, self.state.position, after, limit, descending)
            found.update((job.job_id, job) for job in stored)
        return [found[job_id] for job_id in (nlargest if descending else nsmallest)(limit, found)]
