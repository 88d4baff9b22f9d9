"""The room on every node from now on, while nothing is booked. It only grows, as running jobs end."""

from operator import itemgetter

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Held, Integers, Mask
from .endings import BEFORE_ALL, endings_of, flatten, running_totals
from .footprint import Footprint
from .plan import Plan
from .segments import Segments, slots_on_node

# Up to this many nodes and holdings on them, a walk in Python beats the calls that numpy needs.
_FEW = 256
_END = itemgetter(1)


class Timeline:
    """Good until the plan holds something more. A job that is overdue counts as ending in an instant."""

    def __init__(self, plan: Plan) -> None:
        self._table, self._now, self._free = plan.state.table, plan.now, plan.free
        self._planned: list[Held] = [(held.usage, held.end) for held in plan.held if held.end < HORIZON]
        self._last_room: tuple[int, Integers] | None = None

    def earliest(self, footprint: Footprint, allowed: Mask, duration: int, not_before: int) -> int | None:
        """When enough allocations first fit, leaving aside the rules that bind a gang."""
        segments = self._segments(self._shortlist(footprint, allowed))
        slots = footprint.slots(segments.room, allowed[segments.columns])
        slots[1:] -= slots[:-1] * (segments.starts[1:] > self._now)
        rising = np.flatnonzero(slots)
        rising = rising[segments.starts[rising].argsort()]
        place = slots[rising].cumsum().searchsorted(footprint.count)
        return max(int(segments.starts[rising[place]]), not_before) if place < len(rising) else None

    def slots(self, footprint: Footprint, allowed: Mask, start: int, end: int) -> Integers:
        """How many allocations fit on each node all through a window."""
        return footprint.slots(self.room_at(start), allowed)

    def room(self, footprint: Footprint, allowed: Mask, start: int, end: int) -> Integers:
        """The room all through a window, at least on the nodes that have a slot for it."""
        return self.room_at(start).copy()

    def room_at(self, time: int) -> Integers:
        if time <= self._now:
            return self._free
        if self._last_room is None or self._last_room[0] != time:
            self._last_room = time, self._room_after(min(time, HORIZON - 1))
        return self._last_room[1]

    def changes(self) -> Integers:
        """The times at which some node's room changes, in any order and with repeats."""
        endings = endings_of(self._table)
        ends = endings.ends[endings.entries_of(np.arange(len(endings.firsts)))]
        ends = np.concatenate(
            [ends[ends > BEFORE_ALL], np.array([end for _, end in self._planned], np.int64)]
        )
        return np.maximum(ends[ends < HORIZON], self._now + 1)

    def segments(self) -> Segments:
        return self._segments(np.arange(len(self._table.nodes)))

    def _room_after(self, time: int) -> Integers:
        endings = endings_of(self._table)
        last = endings.last_where(lambda entries: endings.ends[entries] <= time)
        room = self._free + endings.freed.take(last, axis=1)
        for usage, end in self._planned:
            if end <= time:
                usage.add_to(room, 1)
        return room

    def _shortlist(self, footprint: Footprint, allowed: Mask) -> Integers:
        """The nodes that can matter. Once as many have a slot as the job has allocations, it fits."""
        endings, free = endings_of(self._table), self._free

        lacks = [(endings.freed[row], amount - free[row]) for row, amount in footprint.needs]

        def is_full(entries: Integers) -> Mask:
            if footprint.gpu:
                return footprint.slots(free + endings.freed.take(entries, axis=1), allowed) == 0
            full = ~allowed
            for freed, lack in lacks:
                full |= freed[entries] < lack
            return full

        opening = endings.last_where(is_full) + 1
        is_inside = opening < endings.firsts + endings.sizes
        times = np.where(is_inside, endings.ends.take(opening, mode="clip"), HORIZON)
        times[footprint.slots(free, allowed) > 0] = BEFORE_ALL
        # The endings know nothing of what the plan holds, so those nodes are always looked at in full.
        planned = flatten(self._planned, len(free))[0]
        times[planned] = HORIZON
        if footprint.count < len(times):
            enough: Integers = times.argpartition(footprint.count)[: footprint.count]
            if times[enough].max() < HORIZON and footprint.most_on_a_node == 1:
                return np.union1d(enough, planned)
            times[times > times[enough].max()] = HORIZON
        return np.union1d(np.flatnonzero(times < HORIZON), planned)

    def _segments(self, nodes: Integers) -> Segments:
        """`nodes` is sorted, and has all on which the plan holds something."""
        endings, now = endings_of(self._table), self._now
        entries, columns = endings.entries_of(nodes), nodes.repeat(endings.sizes[nodes])
        ends = endings.ends[entries]
        is_first = ends == BEFORE_ALL
        starts, freed = np.maximum(ends, now + 1) - is_first, endings.freed.take(entries, axis=1)
        if self._planned:
            freed[:, 1:] -= freed[:, :-1] * ~is_first[1:]
            more_columns, more_ends, more = flatten(self._planned, len(freed))
            columns, starts = np.concatenate([columns, more_columns]), np.concatenate([starts, more_ends])
            order = np.lexsort((starts, columns))
            columns, starts = columns[order], starts[order]
            freed = running_totals(np.concatenate([freed, more], axis=1).take(order, axis=1), columns)
        is_kept = starts < HORIZON
        is_kept[:-1] &= (starts[1:] != starts[:-1]) | (columns[1:] != columns[:-1])
        kept = np.flatnonzero(is_kept)
        columns = columns[kept]
        return Segments(columns, starts[kept], self._free.take(columns, axis=1) + freed.take(kept, axis=1))


class ShortTimeline(Timeline):
    """Gives the same answers on a small cluster, by walking through the ends."""

    def earliest(self, footprint: Footprint, allowed: Mask, duration: int, not_before: int) -> int | None:
        rooms: list[list[int]] = self._free.T.tolist()
        is_allowed: list[bool] = allowed.tolist()
        slots = [0] * len(rooms)
        for column, room in enumerate(rooms):
            if is_allowed[column]:
                slots[column] = slots_on_node(footprint, room)
        time, lacking = self._now, footprint.count - sum(slots)
        for usage, end in sorted([*self._table.holdings.held.values(), *self._planned], key=_END):
            if end > time or time == self._now:
                if end == HORIZON or lacking <= 0:
                    break
                time = end if end > self._now else self._now + 1
            for column, needs in usage.takes.items():
                room = rooms[column]
                for row, amount in needs:
                    room[row] += amount
                if is_allowed[column]:
                    before, slots[column] = slots[column], slots_on_node(footprint, room)
                    lacking -= slots[column] - before
        if lacking > 0:
            return None
        self._last_room = time, np.array(rooms, np.int64, order="F").T
        return max(time, not_before)

    def _room_after(self, time: int) -> Integers:
        room = self._free.copy()
        for usage, end in (*self._table.holdings.held.values(), *self._planned):
            if end <= time:
                usage.add_to(room, 1)
        return room


def timeline_of(plan: Plan) -> Timeline:
    table = plan.state.table
    is_short = len(table.nodes) + table.holdings.entries <= _FEW
    return ShortTimeline(plan) if is_short else Timeline(plan)
