"""What must be true of each start, resize and eviction, in the state just before it.

Nodes and quotas may shrink under running work, so these hold at that moment and not ever after.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import structs

from ..domain.amounts import GPU, ONE, add, is_model
from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import JobChanged, JobEnded, JobRequeued, JobStarted, JobState, JobStopping, Outcome
from ..domain.job_spec import Allocation, JobSpec
from ..domain.node import Node, NodeState
from ..domain.project import Tier
from ..domain.queue import QueueState
from .state import State

# By node, and by the name of a resource or the index of a GPU.
_Held = dict[tuple[str, str | int], int]


class Grants:
    """Sees every record before it is applied. It keeps sums of its own, not those of the scheduler."""

    def __init__(self) -> None:
        self._total: Counter[tuple[str, str | int]] = Counter()
        self._of_job: dict[int, _Held] = {}

    def violations(self, state: State, record: Record) -> Iterator[str]:
        match event := record.event:
            case JobStarted():
                job = state.jobs[event.job_id]
                faults = self._of_start(state, job, event, is_adopted=record.origin.cause.kind != "pass")
            case JobChanged():
                faults = self._of_change(state, job := state.jobs[event.job_id], event)
            case JobStopping() | JobRequeued() | JobEnded():
                if not isinstance(event, JobStopping):
                    self._total.subtract(self._of_job.pop(event.job_id, {}))
                faults = _of_stop(job := state.jobs[event.job_id], event.outcome, record.time)
            case _:
                return
        yield from (f"job {job.job_id} {fault}" for fault in faults)

    def _of_start(self, state: State, job: Job, event: JobStarted, *, is_adopted: bool) -> Iterator[str]:
        spec = job.spec
        if job.state is not JobState.PENDING or job.awaiting:
            yield f"starts while it is {'waiting for another' if job.awaiting else job.state}"
        if len(event.allocations) != spec.count:
            yield f"starts with {len(event.allocations)} of its {spec.count} allocations"
        for name in dict.fromkeys(allocation.node for allocation in event.allocations):
            node = state.nodes.get(name)
            if node is None or node.state is NodeState.DOWN:
                yield f"starts on node {name}, which is gone"
            elif not is_adopted:
                yield from _of_place(state, spec, event.tier, node)
        yield from self._hold(state, job.job_id, spec, event.allocations)
        if not is_adopted:
            yield from _of_turn(state, spec)
            yield from _of_quota(state, spec, event.tier, spec.charge(event.allocations))
            yield from _of_pool(state, spec, event)

    def _of_change(self, state: State, job: Job, event: JobChanged) -> Iterator[str]:
        if event.before != job.adjustable:
            yield "is changed from what it was not"
        if (run := job.held) and event.allocations:
            spec = structs.replace(job.spec, resources=event.after.resources)
            yield from self._hold(state, job.job_id, spec, event.allocations)
            more = spec.charge(event.allocations)
            add(more, job.spec.charge(run.allocations), -1)
            yield from _of_quota(state, spec, run.tier, more)

    def _hold(
        self, state: State, job_id: int, spec: JobSpec, allocations: tuple[Allocation, ...]
    ) -> Iterator[str]:
        held: _Held = {
            (node, resource): amount * count
            for node, count in Counter(allocation.node for allocation in allocations).items()
            for resource, amount in spec.resources.items()
        }
        gpu = spec.resources.get(GPU, 0)
        for allocation in allocations if gpu else ():
            if len(set(allocation.gpus)) * min(gpu, ONE) != gpu:
                yield f"is given other GPUs on node {allocation.node} than it asked for"
            for index in allocation.gpus:
                held[allocation.node, index] = held.get((allocation.node, index), 0) + min(gpu, ONE)
        before, self._of_job[job_id] = self._of_job.get(job_id, {}), held
        self._total.subtract(before)
        self._total.update(held)
        for (name, part), amount in held.items():
            if amount > before.get((name, part), 0) and self._total[name, part] > _capacity(
                state, name, part
            ):
                what = part if isinstance(part, str) else f"GPU {part}"
                yield f"takes more of {what} than node {name} has free"


def _capacity(state: State, name: str, part: str | int) -> int:
    resources = state.nodes[name].settings.resources if name in state.nodes else {}
    if isinstance(part, str):
        return state.pool.settings.stretch(part, resources.get(part, 0))
    return ONE if 0 <= part < resources.get(GPU, 0) // ONE else 0


def _of_place(state: State, spec: JobSpec, tier: Tier, node: Node) -> Iterator[str]:
    where = f"starts on node {node.name}"
    if node.state is not NodeState.READY:
        yield f"{where}, which is {node.state}"
    for constraint in spec.constraints:
        if not constraint.is_for_gang and not constraint.matches(node.attribute(constraint.attribute)):
            yield f"{where}, which fails {constraint}"
    if tier is Tier.RESERVED:
        own = state.reservations.get(spec.reservation or "")
        if not (own and own.current and node.name in own.settings.nodes):
            yield f"{where}, which its reservation does not hold"
    elif state.reserved_now[node.name] > 0:
        yield f"{where} during another's reservation"
    elif node.settings.owner not in (None, spec.project) and not (tier is Tier.SHARED and spec.preemptible):
        yield f"{where}, which {node.settings.owner} owns, and cannot be evicted"


def _of_turn(state: State, spec: JobSpec) -> Iterator[str]:
    queue, array = state.queues[spec.queue].settings, spec.array
    if not state.policy.enabled or queue.state is QueueState.PAUSED:
        yield "starts while scheduling, or its queue, is paused"
    most = queue.max_running_per_user
    if most is not None and state.index.running_for[spec.queue, spec.user] >= most:
        yield f"takes {spec.user} past the max_running_per_user of queue {spec.queue}"
    if array and array.max_running:
        running = state.index.running_in_array.get(array.array_id, ())
        if len(running) >= array.max_running:
            yield "takes its array past max_running"


def _of_quota(state: State, spec: JobSpec, tier: Tier, more: Mapping[str, int]) -> Iterator[str]:
    if tier is Tier.RESERVED:
        return
    project = state.projects[spec.project]
    quota, used = project.private if tier is Tier.PRIVATE else project.shared_limit, project.use(tier)
    for resource, amount in more.items():
        is_uncovered = quota.by_model and is_model(resource) and resource not in quota.named
        bound = 0 if is_uncovered else quota.bounds.get(resource)
        if amount > 0 and bound is not None and used.get(resource, 0) + amount > bound:
            yield f"takes {project.name} past its {tier} {resource}"


def _of_pool(state: State, spec: JobSpec, event: JobStarted) -> Iterator[str]:
    """This is what keeps shared work out of the quotas that are promised to others."""
    if event.tier is not Tier.SHARED:
        return
    if not state.pool.settings.enabled:
        yield "starts while the shared pool is disabled"
    room = state.pool.room() if spec.preemptible else state.pool.firm_room()
    for resource, amount in spec.charge(state.pool.counted(event.allocations)).items():
        if amount > room.get(resource, amount):
            yield f"takes more {resource} than the shared pool has free"


def _of_stop(job: Job, outcome: Outcome, now: int) -> Iterator[str]:
    if outcome.by_job is None or job.outcome:
        return
    if not (job.run and job.spec.preemptible):
        yield "is evicted, but is not preemptible work"
    elif now < job.run.started_at + job.spec.min_run:
        yield "is evicted within its min_run"
