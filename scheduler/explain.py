"""Why a job is waiting."""

from ..domain.job_spec import JobSpec
from ..domain.project import Tier
from ..projections.state import State
from .admission import demand_for, why_never
from .reasons import Reason, limit_reasons, node_reason
from .rooms import Rooms
from .selection import select


def obstacles(state: State, spec: JobSpec) -> list[Reason]:
    """Each thing that stops a request from starting now, the main one first."""
    demand = demand_for(state, spec)
    if not demand.terms:
        return [
            Reason("impossible", f"It cannot start on this cluster as it is. {reason.message}", reason.facts)
            for reason in why_never(state, demand)
        ]
    if not spec.is_lease:
        return [Reason("no_agent", "Commands run only on nodes with an agent, and no node has one.", {})]
    rooms, free = Rooms(state), demand.table.free
    slots = demand.slots(free, demand.usable)
    reasons: list[Reason] = []
    for terms in demand.terms:
        if terms.tier is Tier.SHARED and not state.pool.settings.enabled:
            reasons.append(Reason("pool_disabled", "The shared pool is disabled.", {}))
        reasons += limit_reasons(state, demand, terms, rooms, slots)
    if select(demand, slots, None) is None or not reasons:
        reasons.append(node_reason(demand, free, idle=False))
    return reasons
