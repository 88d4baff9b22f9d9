"""What must be true of any state between two commits, worked out afresh from the jobs."""

from collections import defaultdict
from collections.abc import Iterator

from ..domain.amounts import GPU, ONE, add
from ..domain.job import Job
from ..domain.job_events import JobState
from ..domain.node import NodeState
from ..domain.project import Tier
from .state import State


def violations(state: State) -> Iterator[str]:
    charges: dict[tuple[str, Tier], dict[str, int]] = defaultdict(dict)
    devices: dict[tuple[str, int], int] = defaultdict(int)
    for job in state.jobs.values():
        if (run := job.held) is None:
            continue
        add(charges[job.spec.project, run.tier], job.spec.charge(run.allocations))
        for allocation in run.allocations:
            node = state.nodes.get(allocation.node)
            # A gang keeps its place on a lost node until its other members have stopped.
            if (node is None or node.state is NodeState.DOWN) and job.ranks_on(allocation.node):
                yield f"job {job.job_id} holds node {allocation.node}, which is gone"
            if _trespasses(state, job, allocation.node):
                yield f"job {job.job_id} holds node {allocation.node} during another's reservation"
            for index in allocation.gpus:
                devices[allocation.node, index] += min(job.spec.resources[GPU], ONE)
    for project in state.projects.values():
        for tier in (Tier.PRIVATE, Tier.SHARED):
            if project.use(tier) != charges[project.name, tier]:
                yield f"the {tier} use of project {project.name} is not the sum of its allocations"
    for (node, index), amount in devices.items():
        if amount > ONE:
            yield f"GPU {index} of node {node} is granted more than once"


def _trespasses(state: State, job: Job, node: str) -> bool:
    """Adopted work, and whatever ran before a forced booking, is allowed to stay."""
    return (
        state.reserved_now[node] > 0
        and job.state is JobState.RUNNING
        and job.spec.external_id is None
        and any(
            reservation.current
            and node in reservation.settings.nodes
            and not reservation.settings.force
            and job.spec.reservation != reservation.name
            for reservation in state.reservations.values()
        )
    )
