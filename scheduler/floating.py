"""A promise that names no nodes: it holds for as long as some placement remains at its time."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from ..projections.state import State
from .demand import Terms
from .footprint import Footprint
from .plan import Holding
from .rooms import Draw, Rooms
from .scoring import allocate
from .segments import slots_on_node
from .selection import Ranking, select

# Only work with no time limit lasts past this.
AT_HORIZON = HORIZON - 1
_FEW_NODES = 32


class Floating:
    """`room` is what the nodes will have at `start`, less what has started since the promise was made.

    `rooms` and `draws` are for a promise at the horizon, where no profile reaches.
    """

    def __init__(
        self,
        job_id: int,
        terms: Terms,
        start: int,
        room: Integers | None,
        allowed: Mask,
        model_caps: list[int] | None,
    ) -> None:
        self.job_id, self.terms, self.start = job_id, terms, start
        self.room, self.allowed, self.model_caps = room, allowed, model_caps
        self.rooms: Rooms | None = None
        self.draws: Sequence[Draw] = ()
        # What `room` has beyond the job's needs, once someone has asked: of each row, and in slots.
        self._spare: dict[int, int] | None = None
        self._spare_slots: int | None = None

    def is_burdened_by(self, holding: Holding) -> bool:
        """Whether a running job counts as still there. At the horizon, only those that passed this one do."""
        return holding.end > self.start and (self.start < AT_HORIZON or holding.job.job_id > self.job_id)

    def count(self, holding: Holding) -> None:
        if holding.end > self.start:
            if self.draws and self.rooms is not None:
                self.rooms.take(holding.debits)
            if self.room is not None:
                holding.usage.add_to(self.room, -1)
                self._spare = self._spare_slots = None

    def is_surely_broken_by(self, footprint: Footprint) -> bool:
        """A quick test on totals over all nodes, which spares most jobs a trial placement."""
        if (spare := self._spare) is None:
            spare = self._spare = self._find_spare()
        return any(amount * footprint.count > spare[row] for row, amount in footprint.needs if row in spare)

    def leaves_room_in_limits(self, draws: Sequence[Draw], freed: Sequence[Holding]) -> bool:
        assert self.rooms is not None
        after = self.rooms.working_copy()
        for holding in filter(self.is_burdened_by, freed):
            after.take(holding.debits, -1)
        after.take(draws)
        taken = {(limit, resource) for limit, amounts in draws for resource in amounts}
        return not any((limit, resource) in taken for limit, resource, _ in after.shortfalls(self.draws))

    def room_without(self, freed: Sequence[Holding]) -> Integers:
        assert self.room is not None
        room = self.room.copy()
        for holding in filter(self.is_burdened_by, freed):
            holding.usage.add_to(room, 1)
        return room

    def survives(self, holding: Holding, freed: Sequence[Holding]) -> bool:
        footprint = self.terms.footprint
        if freed or footprint.gang_rules or self.model_caps is not None:
            room = self.room_without(freed)
            holding.usage.add_to(room, -1)
            return select(footprint, footprint.slots(room, self.allowed), self.model_caps) is not None
        # Where only the count matters, only the holding's own nodes need another look.
        assert self.room is not None
        if (spare := self._spare_slots) is None:
            spare = self._spare_slots = self._slots(self.room) - footprint.count
        for column, needs in holding.usage.takes.items():
            if self.allowed[column]:
                on_node: list[int] = self.room[:, column].tolist()
                spare -= slots_on_node(footprint, on_node)
                for row, amount in needs:
                    on_node[row] -= amount
                spare += slots_on_node(footprint, on_node)
        return spare >= 0

    def leftover(self, state: State, wanted: Integers, freed: Sequence[Holding]) -> Integers:
        """The room at its time once it is placed, as far as it can be, where `wanted` is least."""
        room, footprint = self.room_without(freed), self.terms.footprint
        if choice := select(footprint, footprint.slots(room, self.allowed), self.model_caps, Ranking(wanted)):
            allocations = allocate(state, footprint, choice, room)
            footprint.table.usage(footprint.resources, allocations).add_to(room, -1)
        return room

    def _slots(self, room: Integers) -> int:
        footprint = self.terms.footprint
        if len(self.allowed) > _FEW_NODES:
            return int(footprint.slots(room, self.allowed).sum())
        return sum(
            [slots_on_node(footprint, one) for one in compress(room.T.tolist(), self.allowed.tolist())]
        )

    def _find_spare(self) -> dict[int, int]:
        spare: dict[int, int] = {}
        if self.room is None:
            return spare
        footprint, nodes = self.terms.footprint, len(self.allowed)
        for row, amount in footprint.needs:
            if footprint.table.largest[row] * nodes < 1 << 62:
                left = self.room[row]
                if nodes > _FEW_NODES:
                    total = int(np.maximum(left, 0).sum())
                else:
                    total = sum([one for one in left.tolist() if one > 0])
                spare[row] = total - amount * footprint.count
        return spare
