"""Taking in work that already runs."""

from collections.abc import Sequence

from ...domain.amounts import GPU, ONE, describe_amounts
from ...domain.errors import Conflict, bad_value, unknown
from ...domain.job_spec import Allocation, JobSpec
from ...domain.node import NodeState
from ...domain.project import Tier
from ...domain.times import format_instant
from ...projections.state import State
from ...scheduler.scoring import take_devices
from ..transaction import Transaction
from .jobs import create_job, project_of_job


def adopt_job(
    transaction: Transaction,
    spec: JobSpec,
    nodes: Sequence[str],
    gpus: Sequence[int] | None,
    since: int | None,
) -> int:
    """Charges the work even past a quota, since it runs whatever we say. It must fit its nodes, though."""
    state = transaction.state
    project = project_of_job(state, spec.project)
    if (twin := state.index.by_external_id.get(spec.external_id or "")) is not None:
        raise Conflict("already_adopted", f"{spec.external_id} is already job {twin}.", {"job": twin})
    if since is not None and since > transaction.now:
        raise bad_value(
            "started_at", format_instant(since), "is in the future. Give the time at which it began."
        )
    allocations = _allocations(state, spec, nodes, gpus)
    tier = spec.tier
    if tier is Tier.AUTO:
        tier = Tier.PRIVATE if project.private.applies_to(spec.least_charge()) else Tier.SHARED
    time_limit = spec.time_limit or (project.settings.max_lifetime if tier is Tier.SHARED else None)
    job = create_job(transaction, spec)
    transaction.change_job(job, job.start(tier, allocations, time_limit, since), adopted=True)
    return job.job_id


def _allocations(
    state: State, spec: JobSpec, nodes: Sequence[str], gpus: Sequence[int] | None
) -> tuple[Allocation, ...]:
    table, gpu = state.table, spec.resources.get(GPU, 0)
    devices = -(-gpu // ONE)
    if gpus is not None and not len(gpus) == len(set(gpus)) == devices:
        raise bad_value("gpus", list(gpus), f"must list {devices} different devices, as resources.gpu says.")
    free: dict[str, list[int]] = {}
    allocations: list[Allocation] = []
    for name in nodes:
        if (node := state.nodes.get(name)) is None:
            raise unknown("node", name, state.nodes)
        if node.is_rented:
            raise bad_value("nodes", name, "is rented, and runs only what Tenure starts. Name an owned node.")
        if node.state is NodeState.DOWN:
            raise Conflict("node_state", f"Node {name} is down. Bring it up first.")
        for constraint in spec.constraints:
            if not constraint.matches(node.attribute(constraint.attribute)):
                raise bad_value("nodes", name, f"fails {constraint}. Name its own GPU model, or plain gpu.")
        if any(not 0 <= index < node.settings.resources.get(GPU, 0) // ONE for index in gpus or ()):
            raise bad_value("gpus", list(gpus or ()), f"names a device that node {name} does not have.")
        left = free.setdefault(name, table.free[table.devices, table.column[name]].tolist())
        taken = tuple(gpus) if gpus is not None else take_devices(left, gpu) if gpu else ()
        if len(taken) < devices:
            raise _no_room(spec, [name])
        allocations.append(Allocation(name, taken, node.model if gpu else ""))
    if not table.usage(spec.resources, allocations).fits_in(table.free):
        raise _no_room(spec, list(free))
    return tuple(allocations)


def _no_room(spec: JobSpec, nodes: Sequence[str]) -> Conflict:
    detail = (
        f"There is no room for {describe_amounts(spec.resources)} on {', '.join(nodes[:10])}. "
        "Correct the node's resources, or release what it does not really run."
    )
    return Conflict("nodes_full", detail)
