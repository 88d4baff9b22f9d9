"""The ways in which live jobs are looked up."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TypeVar

from sortedcontainers import SortedList

from ..domain.dependencies import Dependency
from ..domain.instance import instance_id_in
from ..domain.job import Job, Run
from ..domain.job_events import PENDING, WAITING, JobState
from ..domain.project import Tier
from .lanes import Lanes

Key = TypeVar("Key", bound=Hashable)
Jobs = dict[int, Job]


class JobIndex:
    """A job leaves before an event is applied to it and enters again afterwards."""

    def __init__(self) -> None:
        self.lanes = Lanes()
        self.claiming: Jobs = {}
        self.holding: Jobs = {}
        self.on_cloud: Jobs = {}
        self.holding_in: dict[str, Jobs] = {}
        self.on_node: dict[str, Jobs] = {}
        # By tier, queue and priority, which is all that the right to evict depends on but the project.
        self.preemptible: dict[tuple[Tier, str, int], Jobs] = {}
        self.in_array: dict[int, Jobs] = {}
        self.with_environment: dict[str, Jobs] = {}
        self.in_reservation: dict[str, Jobs] = {}
        self.dependents: dict[Dependency, Jobs] = {}
        self.by_external_id: dict[str, int] = {}
        self.deadlines: SortedList[tuple[int, int]] = SortedList()
        self.in_queue = defaultdict[tuple[str, JobState], int](int)
        self.waiting_in = defaultdict[str, int](int)
        self.running_for = defaultdict[tuple[str, str], int](int)
        self.running_in_array: dict[int, Jobs] = {}

    @property
    def in_state(self) -> Counter[JobState]:
        counts = Counter[JobState]()
        for (_, state), count in self.in_queue.items():
            counts[state] += count
        return counts

    @property
    def first_deadline(self) -> tuple[int, int] | None:
        return next(iter(self.deadlines), None)

    def live_in(self, project: str) -> int:
        return self.waiting_in[project] + len(self.holding_in.get(project, ()))

    def count(self, job: Job, sign: int) -> None:
        spec, state = job.spec, job.state
        self.in_queue[spec.queue, state] += sign
        if spec.array:
            _file(self.in_array, spec.array.array_id, job, sign)
        if spec.environment_key:
            _file(self.with_environment, spec.environment_key, job, sign)
        if spec.reservation:
            _file(self.in_reservation, spec.reservation, job, sign)
        if spec.external_id is not None and sign > 0:
            self.by_external_id[spec.external_id] = job.job_id
        elif spec.external_id is not None:
            del self.by_external_id[spec.external_id]
        if state in WAITING:
            self._count_waiting(job, sign)
        elif job.run:
            self._count_holding(job, job.run, sign)

    def held_on(self, node: str) -> list[Job]:
        return [job for _, job in sorted(self.on_node.get(node, {}).items())]

    def _count_waiting(self, job: Job, sign: int) -> None:
        self.waiting_in[job.spec.project] += sign
        if job.awaiting:
            for dependency in job.awaiting:
                _file(self.dependents, dependency, job, sign)
        elif job.claim:
            _list(self.claiming, job, sign)
        elif job.state is PENDING:
            (self.lanes.enter if sign > 0 else self.lanes.leave)(job)

    def _count_holding(self, job: Job, run: Run, sign: int) -> None:
        spec = job.spec
        _list(self.holding, job, sign)
        _file(self.holding_in, spec.project, job, sign)
        self.running_for[spec.queue, spec.user] += sign
        first = run.allocations[0].node
        for node in (first,) if spec.count == 1 else {allocation.node for allocation in run.allocations}:
            _file(self.on_node, node, job, sign)
        if instance_id_in(first) is not None:
            _list(self.on_cloud, job, sign)
        if spec.preemptible:
            _file(self.preemptible, (run.tier, spec.queue, spec.priority), job, sign)
        if spec.array:
            _file(self.running_in_array, spec.array.array_id, job, sign)
        if (deadline := job.deadline) is not None:
            (self.deadlines.add if sign > 0 else self.deadlines.remove)((deadline, job.job_id))


def _list(jobs: Jobs, job: Job, sign: int) -> None:
    if sign > 0:
        jobs[job.job_id] = job
    else:
        del jobs[job.job_id]


def _file(groups: dict[Key, Jobs], key: Key, job: Job, sign: int) -> None:
    """Keeps no empty group."""
    if sign > 0:
        groups.setdefault(key, {})[job.job_id] = job
    elif len(jobs := groups[key]) == 1:
        del groups[key]
    else:
        del jobs[job.job_id]
