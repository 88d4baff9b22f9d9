"""A promise that names no nodes: it holds for as long as some placement remains at its time."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from ..projections.state import State
from .demand import Terms
from .footprint import Footprint
from .plan import Holding
from .rooms import Draw, Rooms
from .scoring import allocate
from .selection import Ranking, select

# Only work with no time limit lasts past this.
AT_HORIZON = HORIZON - 1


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
        self.rooms = Rooms(lambda _: {})
        self.draws: Sequence[Draw] = ()

    def is_burdened_by(self, holding: Holding) -> bool:
        """Whether a running job counts as still there. At the horizon, only those that passed this one do."""
        return holding.end > self.start and (self.start < AT_HORIZON or holding.job.job_id > self.job_id)

    def count(self, holding: Holding) -> None:
        if holding.end > self.start:
            if self.draws:
                self.rooms.take(holding.debits)
            if self.room is not None:
                holding.usage.add_to(self.room, -1)
                vars(self).pop("_spare", None)

    def is_surely_broken_by(self, footprint: Footprint) -> bool:
        """A quick test on totals over all nodes, which spares most jobs a trial placement."""
        spare = self._spare
        return any(amount * footprint.count > spare[row] for row, amount in footprint.needs if row in spare)

    def leaves_room_in_limits(self, draws: Sequence[Draw], freed: Sequence[Holding]) -> bool:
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
        room, footprint = self.room_without(freed), self.terms.footprint
        holding.usage.add_to(room, -1)
        return select(footprint, footprint.slots(room, self.allowed), self.model_caps) is not None

    def leftover(self, state: State, wanted: Integers, freed: Sequence[Holding]) -> Integers:
        """The room at its time once it is placed, as far as it can be, where `wanted` is least."""
        room, footprint = self.room_without(freed), self.terms.footprint
        if choice := select(footprint, footprint.slots(room, self.allowed), self.model_caps, Ranking(wanted)):
            allocations = allocate(state, footprint, choice, room)
            footprint.table.usage(footprint.resources, allocations).add_to(room, -1)
        return room

    @cached_property
    def _spare(self) -> dict[int, int]:
        if self.room is None:
            return {}
        footprint, nodes = self.terms.footprint, self.room.shape[1]
        totals: list[int] = np.maximum(self.room, 0).sum(axis=1).tolist()
        return {
            row: totals[row] - amount * footprint.count
            for row, amount in footprint.needs
            if footprint.table.largest[row] * nodes < 1 << 62
        }
