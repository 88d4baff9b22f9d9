"""Jobs for which others are being evicted. They go first, and their room is kept until they can take it."""

import numpy as np

from ..domain.job import Job
from ..domain.job_events import Claim, JobState
from ..projections.holdings import Integers
from ..projections.state import State
from .demand import Terms, demand_of
from .fitting import Fitting
from .plan import Holding, Start
from .rooms import Rooms, draws_of
from .selection import select


def honour_claims(fitting: Fitting) -> None:
    plan, state = fitting.plan, fitting.plan.state
    kept: list[tuple[Claim, Holding]] = []
    for job_id, job in sorted(state.index.claiming.items()):
        assert job.claim is not None
        is_due = not still_stopping(state, job.claim)
        start = _start_of(fitting, job, job.claim, plan.now if is_due else max(job.claim.start, plan.now))
        if start and not is_due:
            kept.append((job.claim, start.holding))
        elif start and _has_room(state, start.holding, plan.free, plan.rooms):
            plan.starts.append(start)
            fitting.hold(start.holding)
        else:
            plan.dropped_claims.append(job_id)
            plan.run_again(plan.now)
    if kept:
        _keep(fitting, kept)


def _keep(fitting: Fitting, kept: list[tuple[Claim, Holding]]) -> None:
    """A job starts before its victims have stopped only in room that no other claim is counting on."""
    plan = fitting.plan
    free, rooms = plan.free.copy(), plan.rooms.working_copy()

    def count(holding: Holding, sign: int) -> None:
        holding.usage.add_to(free, -sign)
        rooms.take(holding.debits, sign)

    for _, holding in kept:
        count(holding, 1)
    holdings: list[Holding] = []
    for claim, holding in kept:
        count(holding, -1)
        if _has_room(plan.state, holding, free, rooms) and (
            start := _start_of(fitting, holding.job, claim, plan.now)
        ):
            plan.starts.append(start)
            holding = start.holding
        count(holding, 1)
        holdings.append(holding)
    for holding in holdings:
        fitting.hold(holding)


def still_stopping(state: State, claim: Claim) -> list[int]:
    """A victim that was requeued may be running again, somewhere else."""
    awaited = filter(None, map(state.index.holding.get, claim.awaited))
    return [job.job_id for job in awaited if job.state is JobState.STOPPING]


def claimed_limit(fitting: Fitting, job: Job, claim: Claim | None) -> int | None:
    """The time limit under which the job will run."""
    start = claim and _start_of(fitting, job, claim, claim.start)
    return start.time_limit if start else None


def _start_of(fitting: Fitting, job: Job, claim: Claim, at: int) -> Start | None:
    """None if settings or reservations do not allow the claimed place at that time."""
    state, reserved = fitting.plan.state, fitting.outlook.reserved
    if (terms := _terms_of(fitting, job, claim)) is None:
        return None
    window = reserved.window(terms, at)
    if window is None or window.start > at:
        return None
    nodes = reserved.open_nodes(terms, window)
    for allocation in claim.allocations:
        model = state.table.nodes[column := state.table.column[allocation.node]].model
        if not nodes[column] or (allocation.gpus and allocation.model != model):
            return None
        if any(state.table.devices.start + index >= state.table.devices.stop for index in allocation.gpus):
            return None
    columns = [state.table.column[allocation.node] for allocation in claim.allocations]
    if terms.footprint.gang_rules and not select(
        terms.footprint, np.bincount(columns, minlength=len(nodes)), None
    ):
        return None
    return Start(
        Holding(state, job, claim.tier, claim.allocations, window.end), window.time_limit, claim.funnel
    )


def _terms_of(fitting: Fitting, job: Job, claim: Claim) -> Terms | None:
    demand = demand_of(fitting.plan.state, job.spec)
    offered = () if demand.gate else (demand.private, demand.shared)
    return next((terms for terms in offered if terms and terms.tier is claim.tier), None)


def _has_room(state: State, holding: Holding, free: Integers, rooms: Rooms) -> bool:
    spec = holding.job.spec
    draws = draws_of(state, spec, holding.tier, spec.charge(holding.allocations))
    return holding.usage.fits_in(free) and not rooms.first_short(draws)
