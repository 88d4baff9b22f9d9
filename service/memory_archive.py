"""An archive for those who fold a log with no audit tables at hand."""

from collections import Counter

from ..domain.job import Job
from ..domain.job_events import JobState
from ..projections.audit import JobFilter
from ..projections.state import State


class MemoryArchive:
    """Keeps no more of a finished job than is needed to settle a dependency on it."""

    def __init__(self, *, arrays_only: bool = False) -> None:
        self._arrays_only = arrays_only
        self._jobs: dict[int, Job] = {}
        self._arrays: dict[int, Counter[JobState]] = {}

    def take_from(self, state: State) -> None:
        """Has the state forget its finished jobs."""
        for _, job in state.finished:
            self._keep(job)
        state.forget(state.position)

    def copy(self) -> "MemoryArchive":
        twin = MemoryArchive(arrays_only=self._arrays_only)
        twin._jobs = dict(self._jobs)
        twin._arrays = {array_id: states.copy() for array_id, states in self._arrays.items()}
        return twin

    def job(self, job_id: int, at: int) -> Job | None:
        return self._jobs.get(job_id)

    def array_states(self, array_id: int, at: int) -> dict[JobState, int]:
        return self._arrays.get(array_id, {})

    def jobs(self, wanted: JobFilter, at: int, after: int | None, limit: int, descending: bool) -> list[Job]:
        return []

    def _keep(self, job: Job) -> None:
        if array := job.spec.array:
            self._arrays.setdefault(array.array_id, Counter())[job.state] += 1
        if not self._arrays_only or (array and array.array_id == job.job_id):
            self._jobs[job.job_id] = Job(job.job_id, job.spec, job.submitted_at, state=job.state)
