"""The room on every node from now on, as running jobs end and promised ones start."""

from collections.abc import Sequence

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask, Usage
from .footprint import Footprint
from .plan import Holding, Plan


class Timeline:
    """Segments of time, sorted by node and start. Each node's run from now to the horizon without a gap."""

    def __init__(self, plan: Plan) -> None:
        holdings = plan.state.table.holdings
        holdings.catch_up()
        ending = np.flatnonzero((holdings.job_ids > 0) & (holdings.ends < HORIZON))
        planned = [holding for holding in plan.held if holding.end < HORIZON]
        nodes: Integers = np.arange(len(plan.state.table.nodes))
        columns = np.concatenate([nodes, holdings.columns[ending], *(held.usage.columns for held in planned)])
        starts = np.concatenate(
            [
                np.full(len(nodes), plan.now),
                np.maximum(holdings.ends[ending], plan.now + 1),
                *(np.full(len(held.usage.columns), held.end) for held in planned),
            ]
        )
        gains = np.concatenate(
            [plan.free, holdings.amounts.take(ending, axis=1), *(held.usage.amounts for held in planned)],
            axis=1,
        )
        order = np.lexsort((starts, columns))
        columns, starts = columns[order], starts[order]
        room = running_totals(gains.take(order, axis=1), columns)
        is_last = np.append((starts[1:] != starts[:-1]) | (columns[1:] != columns[:-1]), True)
        kept = np.flatnonzero(is_last[: len(columns)])
        self._now = plan.now
        self._columns, self._starts, self._room = columns[kept], starts[kept], room.take(kept, axis=1)
        self._ends = self._find_ends()
        # Until something is booked, room only grows.
        self.has_bookings = False

    def book(self, usage: Usage, start: int, end: int) -> None:
        self.has_bookings = True
        place = np.full(self._columns[-1] + 1, -1)
        place[usage.columns] = np.arange(len(usage.columns))
        for time in (start, end):
            split = (self._starts < time) & (time < self._ends) & (place[self._columns] >= 0)
            if len(cuts := np.flatnonzero(split)):
                source = np.arange(len(split)).repeat(split + 1)
                self._columns, self._starts = self._columns[source], self._starts[source]
                self._room = self._room.take(source, axis=1)
                self._starts[cuts + np.arange(1, len(cuts) + 1)] = time
                self._ends = self._find_ends()
        places = place[self._columns]
        inside = np.flatnonzero((places >= 0) & (self._starts >= start) & (self._starts < end))
        self._room[:, inside] -= usage.amounts.take(places[inside], axis=1)

    def least_room(self, start: int, end: int, freed: Sequence[Holding] = ()) -> tuple[Integers, Integers]:
        """The room on each node all through a window, and since when it has had the room of its start."""
        inside = np.flatnonzero((self._starts < end) & (self._ends > start))
        starts, room = self._starts[inside], self._room.take(inside, axis=1)
        firsts = np.flatnonzero(starts <= start)
        bounds: list[int] = [*firsts.tolist(), len(inside)] if freed else []
        for holding in freed:
            columns: list[int] = holding.usage.columns.tolist()
            for place, column in enumerate(columns):
                own = slice(bounds[column], bounds[column + 1])
                room[:, own] += holding.usage.amounts[:, place, None] * (starts[own] < holding.end)
        return np.minimum.reduceat(room, firsts, axis=1), starts[firsts]

    def earliest(self, footprint: Footprint, allowed: Mask, duration: int, not_before: int) -> int | None:
        """When enough allocations first fit for that long, leaving aside the rules that bind a gang.

        Each node adds to the count over the starts at which it could take an allocation for the whole
        duration. Summing those steps in order of time finds the first instant with enough.
        """
        slots = footprint.slots(self._room, allowed[self._columns])
        if self.has_bookings:
            times, steps = self._steps_between_bookings(slots, duration, not_before)
        else:
            steps = slots.copy()
            steps[1:] -= slots[:-1] * (self._starts[1:] > self._now)
            rising = np.flatnonzero(steps)
            times, steps = np.maximum(self._starts[rising], not_before), steps[rising]
        # At one instant, what is lost comes before what is gained.
        order = (2 * times + (steps > 0)).argsort()
        enough = np.flatnonzero(steps[order].cumsum() >= footprint.count)
        return int(times[order[enough[0]]]) if len(enough) else None

    def changes_after(self, instant: int) -> list[int]:
        return self._starts[self._starts > instant].tolist()

    def _steps_between_bookings(
        self, slots: Integers, duration: int, not_before: int
    ) -> tuple[Integers, Integers]:
        """A node can take its k-th allocation wherever a run of segments with k slots is long enough."""
        times, steps, below = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], 0
        continues = self._starts[1:] > self._now
        for level in sorted(set(slots.tolist()) - {0}):
            enough = slots >= level
            joined = enough[1:] & enough[:-1] & continues
            is_first, is_last = enough.copy(), enough
            is_first[1:] &= ~joined
            is_last[:-1] &= ~joined
            opens, ends = np.maximum(self._starts[is_first], not_before), self._ends[is_last]
            closes = np.where(ends == HORIZON, HORIZON, ends - duration + 1)
            long_enough = opens < closes
            step = np.full(np.count_nonzero(long_enough), level - below)
            times += opens[long_enough], closes[long_enough]
            steps += step, -step
            below = level
        return np.concatenate(times), np.concatenate(steps)

    def _find_ends(self) -> Integers:
        ends = np.append(self._starts[1:], self._now)[: len(self._starts)]
        ends[ends == self._now] = HORIZON
        return ends


def running_totals(amounts: Integers, columns: Integers) -> Integers:
    """Sums along each row, starting afresh with each node. `columns` is sorted."""
    totals = amounts.cumsum(axis=1)
    if len(columns) and columns[0] != columns[-1]:
        totals -= (totals - amounts).take(columns.searchsorted(columns), axis=1)
    return totals
