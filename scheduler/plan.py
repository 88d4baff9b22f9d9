"""A pass's working copy of the cluster: what is held now, plus what the pass has decided so far."""

from typing import NamedTuple

from ..domain.job_spec import Allocation
from ..projections.node_table import Integers, Usage
from ..projections.state import State
from .demand import Demand, Terms
from .rooms import Rooms, draws_of


class Start(NamedTuple):
    job_id: int
    terms: Terms
    allocations: tuple[Allocation, ...]
    usage: Usage


class Plan:
    """It never changes the state that it was made from."""

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.now = now
        self.rooms = Rooms(state)
        self.free: Integers = state.table.free
        self.starts: list[Start] = []
        self.cut_short = False

    def start(self, job_id: int, demand: Demand, terms: Terms, allocations: tuple[Allocation, ...]) -> None:
        usage = demand.table.usage(demand.spec.resources, allocations)
        if self.free is demand.table.free:
            self.free = self.free.copy()
        usage.add_to(self.free, -1)
        self.rooms.take(draws_of(demand.project, terms.tier, demand.spec.charge(allocations)))
        self.starts.append(Start(job_id, terms, allocations, usage))
