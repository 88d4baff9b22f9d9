"""The room on every node from now on, once promised jobs are booked on named nodes."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask, Usage
from .footprint import Footprint
from .gaps import Gaps
from .plan import Holding
from .segments import Segments, slots_on_node

_KINDS_OF_GAPS_KEPT = 64


class BookedTimeline:
    """Each node has arrays of its own, so a booking copies nothing of the others. Room only ever shrinks.

    A node's `_rooms` has the rows of its first segment, then those of its second, and so on.
    """

    def __init__(self, now: int, segments: Segments) -> None:
        self._now = now
        self._rows = rows = len(segments.room)
        starts, rooms = array("q", segments.starts.tobytes()), array("q", segments.room.T.tobytes())
        firsts: list[int] = np.flatnonzero(segments.starts == now).tolist()
        bounds = list(pairwise([*firsts, len(starts)]))
        self._starts = [starts[first:last] for first, last in bounds]
        self._rooms = [rooms[first * rows : last * rows] for first, last in bounds]
        # The bounds of the segment that was last looked up on each node. Most look-ups are of the same one.
        self._seen_from, self._seen_until = np.zeros((2, len(bounds)), np.int64)
        self._first_size = len(starts)
        # The node, start and end of each booking, from which the gaps are mended when next asked for.
        self._booked: list[tuple[int, int, int]] = []
        self._gaps: dict[Hashable, tuple[Gaps, int]] = {}
        self._last_window: tuple[Hashable, Mask, tuple[Integers, Integers]] | None = None

    def book(self, usage: Usage, start: int, end: int) -> None:
        rows = self._rows
        for column, needs in usage.takes.items():
            starts, rooms = self._starts[column], self._rooms[column]
            if starts[-1] <= start and end < HORIZON:
                # Most bookings come after all others on their node.
                free = rooms[-rows:]
                if starts[-1] < start:
                    starts.append(start)
                    rooms += free
                for row, amount in needs:
                    rooms[row - rows] -= amount
                starts.append(end)
                rooms += free
                self._seen_from[column], self._seen_until[column] = end, HORIZON
            else:
                for place in range(self._split(column, start) * rows, self._split(column, end) * rows, rows):
                    for row, amount in needs:
                        rooms[place + row] -= amount
                self._seen_until[column] = 0
            self._booked.append((column, start, end))

    def earliest(self, footprint: Footprint, allowed: Mask, duration: int, not_before: int) -> int | None:
        """When enough allocations first fit for that long, whatever the devices and the rules of a gang."""
        return self._gaps_for(footprint, duration).earliest(footprint, allowed, duration, not_before)

    def slots(self, footprint: Footprint, allowed: Mask, start: int, end: int) -> Integers:
        """How many allocations fit on each node all through a window."""
        return self._window(footprint, allowed, start, end)[1]

    def room(self, footprint: Footprint, allowed: Mask, start: int, end: int) -> Integers:
        """The room all through a window, at least on the nodes that have a slot for it."""
        return self._window(footprint, allowed, start, end)[0].copy()

    def latest_freed(
        self, footprint: Footprint, allowed: Mask, start: int, end: int
    ) -> tuple[Integers, Integers]:
        """The nodes with slots all through a window, and how many. First are those that changed last."""
        nodes, slots = self._gaps_for(footprint, end - start).slots(footprint, allowed, start, end - start)
        if footprint.gpu:
            # A node may have a free device all through, and yet not the same one.
            slots = self.slots(footprint, allowed, start, end)[nodes]
            nodes, slots = nodes[slots > 0], slots[slots > 0]
        order = np.lexsort((nodes, -self._since(nodes, start)))
        return nodes[order], slots[order]

    def least_room(self, nodes: list[int], start: int, end: int, freed: Sequence[Holding] = ()) -> Integers:
        """The room on these nodes all through a window, with the `freed` set aside. Others show none."""
        least = np.zeros((self._rows, len(self._starts)), np.int64)
        if not nodes:
            return least
        starts, rooms, firsts = array("q"), array("q"), list[int]()
        for column in nodes:
            own = self._starts[column]
            first, last = bisect_right(own, start) - 1, bisect_left(own, end)
            firsts.append(len(starts))
            starts += own[first:last]
            rooms += self._rooms[column][first * self._rows : last * self._rows]
        room = np.frombuffer(rooms, np.int64).reshape(-1, self._rows)
        bounds = dict(zip(nodes, pairwise([*firsts, len(starts)]), strict=True)) if freed else {}
        for holding in freed:
            for column, needs in holding.usage.takes.items():
                first, last = bounds.get(column, (0, 0))
                for row, amount in needs:
                    room[first : bisect_left(starts, holding.end, first, last), row] += amount
        least[:, nodes] = np.minimum.reduceat(room, firsts).T
        return least

    def changes(self) -> Integers:
        return np.frombuffer(b"".join(self._starts), np.int64)

    def _window(self, footprint: Footprint, allowed: Mask, start: int, end: int) -> tuple[Integers, Integers]:
        """Room and slots. A job that is booked asks for those of its window several times."""
        key, last = (footprint, start, end, len(self._booked)), self._last_window
        if last is None or last[0] != key or last[1] is not allowed:
            nodes, _ = self._gaps_for(footprint, end - start).slots(footprint, allowed, start, end - start)
            room, slots = self.least_room(nodes.tolist(), start, end), np.zeros(len(allowed), np.int64)
            slots[nodes] = footprint.slots(room.take(nodes, axis=1), allowed[nodes])
            last = self._last_window = key, allowed, (room, slots)
        return last[2]

    def _since(self, nodes: Integers, time: int) -> Integers:
        is_stale = (self._seen_from[nodes] > time) | (self._seen_until[nodes] <= time)
        stale: list[int] = nodes[is_stale].tolist()
        for column in stale:
            starts = self._starts[column]
            index = bisect_right(starts, time)
            self._seen_from[column] = starts[index - 1]
            self._seen_until[column] = starts[index] if index < len(starts) else HORIZON
        return self._seen_from[nodes]

    def _split(self, column: int, time: int) -> int:
        starts = self._starts[column]
        index = bisect_left(starts, time)
        if time < HORIZON and (index == len(starts) or starts[index] != time):
            starts.insert(index, time)
            rooms, place = self._rooms[column], index * self._rows
            rooms[place:place] = rooms[place - self._rows : place]
        return index

    def _gaps_for(self, footprint: Footprint, duration: int) -> Gaps:
        key, booked = tuple(footprint.needs), len(self._booked)
        gaps, seen = self._gaps.pop(key, (None, 0))
        # A little below what is asked, so that ever shorter jobs do not each need the gaps found afresh.
        shortest = duration - duration // 8
        if gaps is None:
            gaps = Gaps(self._segments(), self._now, footprint, shortest)
        elif not gaps.serves(footprint, duration) or booked - seen > 32 + (self._first_size + booked) // 32:
            # Far behind, that is quicker than going through the bookings.
            widest = max(gaps.footprint, footprint, key=lambda one: one.most_on_a_node)
            gaps = Gaps(self._segments(), self._now, widest, min(gaps.shortest, shortest))
        else:
            self._mend(gaps, self._booked[seen:])
        self._gaps[key] = gaps, booked
        if len(self._gaps) > _KINDS_OF_GAPS_KEPT:
            del self._gaps[next(iter(self._gaps))]
        return gaps

    def _mend(self, gaps: Gaps, booked: list[tuple[int, int, int]]) -> None:
        rows, footprint = self._rows, gaps.footprint
        for column, start, end in booked:
            starts, rooms = self._starts[column], self._rooms[column]
            index = bisect_left(starts, start)
            while start < end:
                slots = slots_on_node(footprint, rooms[index * rows : (index + 1) * rows])
                index += 1
                until = starts[index] if index < len(starts) else HORIZON
                gaps.lower(column, start, until, slots)
                start = until

    def _segments(self) -> Segments:
        starts = self.changes()
        room = np.frombuffer(b"".join(self._rooms), np.int64).reshape(-1, self._rows).T
        return Segments((starts == self._now).cumsum() - 1, starts, room)
