"""Jobs for which others are being evicted. They go first, and their room is kept until they can take it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..domain.amounts import add
from ..domain.job import Job
from ..domain.job_events import Claim, JobState
from ..projections.holdings import Integers, Usage
from ..projections.state import State
from .demand import Terms, demand_of
from .fitting import Fitting
from .plan import Holding, Plan, Start, holding_of
from .rooms import Draw, Rooms, draws_of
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

    def count(holdings: list[Holding], sign: int) -> None:
        for holding in holdings:
            holding.usage.add_to(free, -sign)
            rooms.take(holding.debits, sign)

    holds = [[holding, *_overlaps(plan, claim, holding)] for claim, holding in kept]
    for hold in holds:
        count(hold, 1)
    for (claim, holding), hold in zip(kept, holds, strict=True):
        count(hold, -1)
        if _has_room(plan.state, holding, free, rooms) and (
            start := _start_of(fitting, holding.job, claim, plan.now)
        ):
            plan.starts.append(start)
            plan.run_again(plan.now)
            hold[:] = [start.holding]
        count(hold, 1)
    for holding in chain.from_iterable(holds):
        fitting.hold(holding)


def _overlaps(plan: Plan, claim: Claim, holding: Holding) -> Iterator[Holding]:
    """What a claim will take over from each of its victims, negated, so that the plan counts it once."""
    wanted = holding.usage.amounts.copy()
    wanted_in = {limit: dict(amounts) for limit, amounts in holding.debits}
    for job_id in still_stopping(plan.state, claim):
        victim = plan.unclaimed.get(job_id) or holding_of(plan.state, plan.state.jobs[job_id])
        columns, amounts = victim.usage.columns, victim.usage.amounts
        _, ours, theirs = np.intersect1d(holding.usage.columns, columns, return_indices=True)
        common = np.zeros_like(amounts)
        common[:, theirs] = np.minimum(wanted[:, ours], amounts[:, theirs])
        wanted[:, ours] -= common[:, theirs]
        credits: list[Draw] = []
        rest: list[Draw] = []
        for limit, held in victim.debits:
            room = wanted_in.setdefault(limit, {})
            taken = {name: min(amount, room.get(name, 0)) for name, amount in held.items()}
            add(room, taken, -1)
            credits.append(Draw(limit, {name: -amount for name, amount in taken.items()}))
            rest.append(Draw(limit, {name: amount - taken[name] for name, amount in held.items()}))
        plan.unclaimed[job_id] = victim.part(Usage.of_arrays(columns, amounts - common), rest, victim.end)
        yield victim.part(Usage.of_arrays(columns, -common), credits, max(victim.end, plan.now + 1))


def still_stopping(state: State, claim: Claim) -> list[int]:
    """A victim that was requeued may be on its next attempt, somewhere else."""
    awaited = filter(None, map(state.index.holding.get, claim.awaited))
    return [
        job.job_id for job in awaited if job.state is JobState.STOPPING and job.holds_until <= claim.start
    ]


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
