"""A scheduling pass: a pure function from state and time to a plan."""

import heapq

from ..domain.job import Job
from ..domain.project import Tier
from ..projections.lanes import shape_of
from ..projections.state import State
from .admission import demand_for
from .demand import Demand
from .placement import allocate, best_fit
from .plan import Plan
from .selection import select

# Recorded with each decision. Raise it whenever the same state could lead to another plan.
SCHEDULER_VERSION = 1

STARTS_IN_A_PASS = 1000


def run_pass(state: State, now: int, newcomer: Job | None = None) -> Plan:
    """Offers room to pending jobs in order of submission. A `newcomer` is weighed as if submitted."""
    plan = Plan(state, now)
    lanes = {shape: (lane.spec, lane.job_ids) for shape, lane in state.index.lanes.items()}
    if newcomer:
        spec, job_ids = lanes.get(shape_of(newcomer.spec), (newcomer.spec, []))
        lanes[shape_of(spec)] = spec, [*job_ids, newcomer.job_id]
    heads = [
        (job_ids[0], 0, demand_for(state, spec, shape), job_ids) for shape, (spec, job_ids) in lanes.items()
    ]
    heapq.heapify(heads)
    while heads:
        if len(plan.starts) == STARTS_IN_A_PASS:
            plan.cut_short = True
            break
        job_id, place, demand, job_ids = heapq.heappop(heads)
        if _try_to_start(plan, job_id, demand) and place + 1 < len(job_ids):
            heapq.heappush(heads, (job_ids[place + 1], place + 1, demand, job_ids))
    return plan


def _try_to_start(plan: Plan, job_id: int, demand: Demand) -> bool:
    if not demand.spec.is_lease:
        return False
    for terms in demand.terms:
        if terms.tier is Tier.SHARED and not plan.state.pool.settings.enabled:
            continue
        if plan.rooms.first_short(terms.draws):
            continue
        slots = demand.slots(plan.free, demand.usable)
        if choice := select(demand, slots, demand.model_caps(terms, plan.rooms), best_fit(demand, plan.free)):
            plan.start(job_id, demand, terms, allocate(demand, choice, plan.free))
            return True
    return False
