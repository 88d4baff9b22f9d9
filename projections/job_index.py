"""The ways in which live jobs are looked up."""

from collections import Counter

from sortedcontainers import SortedList

from ..domain.job import Job
from ..domain.job_events import WAITING, JobState
from .lanes import Lanes


class JobIndex:
    """A job leaves before an event is applied to it and enters again afterwards."""

    def __init__(self) -> None:
        self.lanes = Lanes()
        self.holding: dict[int, Job] = {}
        self.on_node: dict[str, set[int]] = {}
        self.by_external_id: dict[str, int] = {}
        self.deadlines: SortedList[tuple[int, int]] = SortedList()
        self.in_state: Counter[JobState] = Counter()
        self.live_in: Counter[str] = Counter()
        self.waiting_in: Counter[str] = Counter()

    def enter(self, job: Job) -> None:
        self._count(job, 1)
        if job.spec.external_id is not None:
            self.by_external_id[job.spec.external_id] = job.job_id
        if job.state is JobState.PENDING:
            self.lanes.enter(job)
        elif run := job.held:
            self.holding[job.job_id] = job
            for allocation in run.allocations:
                self.on_node.setdefault(allocation.node, set()).add(job.job_id)
        if (deadline := job.deadline) is not None:
            self.deadlines.add((deadline, job.job_id))

    def leave(self, job: Job) -> None:
        self._count(job, -1)
        if job.spec.external_id is not None:
            del self.by_external_id[job.spec.external_id]
        if job.state is JobState.PENDING:
            self.lanes.leave(job)
        elif run := job.held:
            del self.holding[job.job_id]
            for allocation in run.allocations:
                self.on_node[allocation.node].discard(job.job_id)
        if (deadline := job.deadline) is not None:
            self.deadlines.remove((deadline, job.job_id))

    def held_on(self, node: str) -> list[Job]:
        return [self.holding[job_id] for job_id in sorted(self.on_node.get(node, ()))]

    def _count(self, job: Job, sign: int) -> None:
        self.in_state[job.state] += sign
        self.live_in[job.spec.project] += sign
        if job.state in WAITING:
            self.waiting_in[job.spec.project] += sign
