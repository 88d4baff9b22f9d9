"""Whether a request could ever be granted: on an idle cluster, with every node back up."""

from ..domain.errors import Invalid
from ..domain.job_spec import JobSpec
from ..projections.lanes import Shape, shape_of
from ..projections.state import State
from .demand import Demand
from .reasons import Reason, limit_reasons, node_reason, tier_reasons
from .rooms import Rooms
from .selection import select

_SPARE_DEMANDS = 2000


def demand_for(state: State, spec: JobSpec, shape: Shape = None) -> Demand:
    """The demand of a request, with those of its terms that are possible."""
    shape = shape or shape_of(spec)
    if (demand := state.memo.get(shape)) is not None:
        return demand
    if len(state.memo) > len(state.index.lanes) + _SPARE_DEMANDS:
        state.memo.clear()
    demand = state.memo[shape] = Demand(state, spec)
    rooms, slots = Rooms(state, idle=True), demand.slots(demand.table.capacity, demand.suitable)
    demand.terms = [
        terms
        for terms in demand.offered
        if rooms.first_short(terms.draws) is None and select(demand, slots, demand.model_caps(terms, rooms))
    ]
    return demand


def why_never(state: State, demand: Demand) -> list[Reason]:
    """Why a demand has no possible terms."""
    capacity = demand.table.capacity
    slots = demand.slots(capacity, demand.suitable)
    if select(demand, slots, None) is None:
        return [node_reason(demand, capacity, idle=True)]
    rooms = Rooms(state, idle=True)
    limits = [
        reason for terms in demand.offered for reason in limit_reasons(state, demand, terms, rooms, slots)
    ]
    return [*tier_reasons(demand), *limits] or [node_reason(demand, capacity, idle=True)]


def admit(state: State, spec: JobSpec) -> None:
    demand = demand_for(state, spec)
    if not demand.terms:
        reasons = why_never(state, demand)
        detail = " ".join(["This job could never start.", *(reason.message for reason in reasons)])
        raise Invalid("impossible", detail, {"reasons": [as_facts(reason) for reason in reasons]})


def as_facts(reason: Reason) -> dict[str, object]:
    return {"code": reason.code, "message": reason.message, **reason.facts}
