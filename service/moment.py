"""The cluster at one moment, live or past, for those who read it."""

from collections.abc import Hashable
from dataclasses import dataclass
from heapq import nlargest, nsmallest
from typing import Any, Protocol

from ..domain.errors import not_found
from ..domain.job import Job
from ..domain.job_events import LIVE
from ..projections.audit import JobFilter
from ..projections.state import State


class Archive(Protocol):
    """Where finished jobs go when they leave memory."""

    def job(self, job_id: int, at: int) -> Job | None: ...

    def jobs(
        self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool
    ) -> list[Job]: ...


@dataclass
class Moment:
    state: State
    now: int
    archive: Archive

    def __post_init__(self) -> None:
        # For what several answers at this moment have in common.
        self.memo: dict[Hashable, Any] = {}

    def job(self, job_id: int) -> Job:
        job = self.state.jobs.get(job_id)
        if job is None and 0 < job_id <= self.state.last_job_id:
            job = self.archive.job(job_id, self.state.position)
        if job is None:
            raise not_found("job", job_id)
        return job

    def jobs(self, wanted: JobFilter, after: int | None, limit: int, descending: bool = False) -> list[Job]:
        found = {
            job_id: job
            for job_id, job in self.state.jobs.items()
            if (after is None or (job_id < after if descending else job_id > after)) and wanted.accepts(job)
        }
        if not wanted.states <= LIVE:
            stored = self.archive.jobs(wanted, self.state.position, after, limit, descending)
            found.update((job.job_id, job) for job in stored)
        return [found[job_id] for job_id in (nlargest if descending else nsmallest)(limit, found)]
