"""Growing a running job where it is. That is admitted like a new start, with its own allocation set aside."""

from msgspec import structs

from ..domain.amounts import GPU, MODEL_PREFIX, ONE, describe_amount, format_amount
from ..domain.errors import Conflict, Invalid, bad_value
from ..domain.instance import InstanceState
from ..domain.job import Job, Run
from ..domain.job_spec import Allocation, JobSpec
from ..domain.project import Tier
from ..domain.times import HORIZON, format_duration, format_instant
from ..projections.state import State
from .admission import check_possible
from .demand import Terms, demand_of
from .fleet import Account
from .passes import Pass
from .plan import Holding, Obstacle, Plan, holding_of
from .reasons import Reason
from .reserved import Window
from .rooms import draws_of
from .scoring import take_devices

_OBSTACLES = {
    "behind": "it would delay job {job}, which is waiting",
    "reserved": "it would run into a reservation",
    "urgent_job_waiting": "urgent job {job} is waiting for its nodes",
    "pool_full": "the shared pool has no room for it",
    "private_quota": "the private quota of {project} has no room for it",
    "shared_limit": "the shared_limit of {project} has no room for it",
    "user_limit": "its user runs more jobs than queue {queue} allows",
    "array_limit": "its array runs as many jobs as it may",
    "nodes_full": "its nodes have no room for it",
    "node_state": "one of its nodes is draining, or no longer suits it",
    "scheduler_disabled": "scheduling is disabled",
    "queue_paused": "queue {queue} is paused",
    "cloud_limit": "its provider is disabled, or has spent its budget",
    "pool_disabled": "the shared pool is disabled",
}


def resize(state: State, now: int, job: Job, run: Run, spec: JobSpec) -> tuple[Allocation, ...]:
    """Its allocations under a new spec, whose `time_limit` counts from the start. Less is always allowed."""
    end = HORIZON if spec.time_limit is None else run.started_at + spec.time_limit + spec.grace
    grows = any(amount > job.spec.resources.get(name, 0) for name, amount in spec.resources.items())
    allocations = _with_devices(state, job, run, spec)
    if not grows and end <= job.holds_until and allocations:
        return allocations
    if run.tier is not Tier.RESERVED:
        spec = structs.replace(spec, tier=run.tier)
    elif end > job.holds_until:
        _check_inside_occurrence(state, spec, end)
    check_possible(state, now, structs.replace(spec, time_limit=None) if spec.reservation else spec)
    if end == HORIZON > job.holds_until and (cap := demand_of(state, spec).offered[0].time_limit):
        raise bad_value(
            "time_limit", None, f"is not open to this job. Give one, such as {format_duration(cap)}."
        )
    newcomer = Job(state.last_job_id + 1, spec, now)
    window = Window(now, end, spec.time_limit)
    obstacle = _obstacle(state, job, newcomer, allocations, window) if allocations else Obstacle("nodes_full")
    if obstacle is None and allocations:
        return allocations
    assert obstacle is not None
    raise _refusal(job, obstacle)


def _refusal(job: Job, obstacle: Obstacle, numbers: str = "") -> Conflict:
    phrase = _OBSTACLES.get(obstacle.code, obstacle.code)
    why = phrase.format(job=obstacle.job_id, project=job.spec.project, queue=job.spec.queue)
    reason = Reason(obstacle.code, f"Job {job.job_id} cannot grow now: {why}.{numbers}", {})
    return Conflict("busy", reason.message, {"reasons": [reason.as_dict()]})


def _check_inside_occurrence(state: State, spec: JobSpec, end: int) -> None:
    reservation = state.reservations.get(spec.reservation or "")
    if not (reservation and reservation.current):
        raise Invalid("reservation_ended", f"Reservation {spec.reservation} no longer holds its nodes.")
    if end + state.policy.reservation_margin > reservation.current.end:
        ends = format_instant(reservation.current.end)
        detail = f"Reservation {reservation.name} ends at {ends}, before this job would."
        raise Invalid("longer_than_reservation", detail)


def _with_devices(state: State, job: Job, run: Run, spec: JobSpec) -> tuple[Allocation, ...] | None:
    """It keeps the devices that it has, as far as it needs them. None if there are no more to be had."""
    old, new, table = job.spec.resources.get(GPU, 0), spec.resources.get(GPU, 0), state.table
    if old == new:
        return run.allocations
    free: dict[str, list[int]] = {}
    allocations: list[Allocation] = []
    for node, gpus, model in map(structs.astuple, run.allocations):
        left = free.setdefault(node, table.free[table.devices, table.column[node]].tolist())
        wanted, extra = -(-new // ONE), min(new, ONE) - min(old, ONE)
        kept: tuple[int, ...] = gpus[:wanted]
        for index in kept:
            left[index] -= extra
        added = take_devices(left, new - len(kept) * ONE) if wanted > len(kept) else ()
        if len(kept + added) < wanted or (extra > 0 and any(left[index] < 0 for index in kept)):
            return None
        charged_as = model if gpus else state.nodes[node].model
        allocations.append(Allocation(node, kept + added, charged_as if new else ""))
    return tuple(allocations)


def _obstacle(
    state: State, job: Job, newcomer: Job, allocations: tuple[Allocation, ...], window: Window
) -> Obstacle | None:
    demand = demand_of(state, newcomer.spec)
    if demand.gate:
        return Obstacle(demand.gate)
    if job.job_id in state.index.on_cloud:
        return _obstacle_in_cloud(
            state, window.start, Holding(state, newcomer, Tier.SHARED, allocations, window.end), job
        )
    if not (demand.private or demand.shared):
        return Obstacle("nodes_full")
    planning = Pass(state, window.start, newcomer, goes_to_the_end=True)
    for turn, terms in planning.turns():
        if turn.job_id == newcomer.job_id:
            holding = Holding(state, newcomer, terms.tier, allocations, window.end)
            return _obstacle_in_turn(planning, terms, window, holding, holding_of(state, job))
        planning.weigh(turn, terms)
    raise AssertionError("a pass that goes to the end reaches every job")


def _obstacle_in_cloud(state: State, now: int, new: Holding, job: Job) -> Obstacle | None:
    """Rented nodes carry no promises."""
    plan, old = Plan(state, now), [holding_of(state, job)]
    if short := plan.rooms_without(old).first_short(new.debits):
        return Obstacle(short.kind.value)
    for allocation in new.allocations:
        node = state.nodes.get(allocation.node)
        instance = node and state.instances.get(node.settings.instance_id or 0)
        if not (instance and instance.state is InstanceState.READY and not instance.held):
            return Obstacle("node_state")
        if not Account(state, state.providers[instance.request.provider], now).takes_work:
            return Obstacle("cloud_limit")
    return None if new.usage.fits_in(plan.free_without(old)) else Obstacle("nodes_full")


def _obstacle_in_turn(
    planning: Pass, terms: Terms, window: Window, new: Holding, old: Holding
) -> Obstacle | None:
    plan, fitting, spec = planning.plan, planning.fitting, terms.spec
    charge = spec.charge(new.allocations)
    if spec.resources.get(GPU, 0) > old.job.spec.resources.get(GPU, 0):
        if any(one.model != plan.state.nodes[one.node].model for one in new.allocations):
            return Obstacle("node_state")
        if any(not one.model for one in new.allocations):
            # A quota that names models has no room for GPUs without one.
            charge[MODEL_PREFIX] = spec.resources[GPU]
    draws = draws_of(plan.state, spec, terms.tier, charge)
    rooms = plan.rooms_without([old])
    for limit, resource, asked in rooms.shortfalls(draws):
        left = max(0, rooms[limit][resource])
        numbers = f" It could hold {describe_amount(resource, left)}, not {format_amount(resource, asked)}."
        raise _refusal(old.job, Obstacle(limit.kind.value), numbers)
    if not terms.footprint.usable[new.usage.columns].all():
        return Obstacle("node_state")
    if not new.usage.fits_in(plan.free_without([old])):
        return Obstacle("nodes_full")
    found = fitting.room_for(terms, window, [old])
    if isinstance(found, Obstacle):
        return found
    room, _, rooms, overlapped = found
    for obstacle, nodes in fitting.closed_nodes(terms, window):
        if nodes[new.usage.columns].any():
            return obstacle
    if rooms.first_short(draws) or not new.usage.fits_in(room):
        return fitting.blame_promises(terms)
    return next((Obstacle("behind", one.job_id) for one in overlapped if not one.survives(new, [old])), None)
