"""Where the nodes have room for allocations of one size, as intervals that a search can sweep through."""

import numpy as np
from msgspec import Struct

from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from .footprint import Footprint
from .segments import Segments

# The end of a gap that lasts to the horizon. It is far enough for a job with no limit to fit at any start.
_NEVER = 4 * HORIZON
_FEW_GAPS = 128

# A start and an end, and the slots that a node has all that time: those above `low`, up to `high`.
_Gap = tuple[int, int, int, int]


class _Offers(Struct):
    """The gaps that are long enough: the first and last start that each allows, its place and its slots."""

    footprint: Footprint
    allowed: Mask
    duration: int
    opens: Integers
    closes: Integers
    places: Integers
    # None if each has one.
    slots: Integers | None
    # What has been worked out from them: `opens` and `closes` sorted, and the slots at one start.
    in_order: tuple[Integers, Integers] | None = None
    at_start: tuple[int, Integers, Integers] | None = None


class Gaps:
    """A node can take its k-th allocation wherever a gap with the k-th slot is long enough.

    No gap could be any longer. Those below the `shortest` are left out, since most holes in a deep plan are
    of no use to anyone, and so are slots beyond what the `footprint` would take of a node.
    """

    def __init__(self, segments: Segments, now: int, footprint: Footprint, shortest: int) -> None:
        self.footprint, self.shortest, self._now = footprint, max(shortest, 1), now
        slots = footprint.slots(segments.room, np.ones(len(segments.starts), np.bool_))
        self._highest = int(slots.max(initial=0))
        found = _find(segments, now, slots)
        found = found.take(np.flatnonzero(found[1] - found[0] >= self.shortest), axis=1)
        self._used = found.shape[1]
        self._store(found, 16 + self._used // 4)
        self._ones = np.ones(len(footprint.usable), np.int64)
        self._spare: list[int] = []
        # Each gap's place in the arrays, for the nodes that have been booked since.
        self._on_node: dict[int, dict[_Gap, int]] = {}
        self._last: _Offers | None = None

    def serves(self, footprint: Footprint, duration: int) -> bool:
        most = self.footprint.most_on_a_node
        return duration >= self.shortest and (footprint.most_on_a_node <= most or self._highest < most)

    def earliest(self, footprint: Footprint, allowed: Mask, duration: int, not_before: int) -> int | None:
        """Each gap adds its slots over the starts that it allows, so the first with enough opens one."""
        offers, count = self._offers(footprint, allowed, duration), footprint.count
        if not_before > self._now and offers.in_order is None:
            # A limit has put the job off, and by then the nodes mostly have room.
            nodes, slots = self.slots(footprint, allowed, not_before, duration)
            if len(nodes) >= count or (offers.slots is not None and slots.sum() >= count):
                return not_before
        if offers.slots is None:
            opens, is_enough = _sweep_singles(offers, count, not_before)
        else:
            opens, is_enough = _sweep(offers.opens, offers.closes, offers.slots, count, not_before)
        if len(opens) and is_enough[first := is_enough.argmax()]:
            return max(opens.item(first), not_before)
        return None

    def slots(
        self, footprint: Footprint, allowed: Mask, start: int, duration: int
    ) -> tuple[Integers, Integers]:
        """The nodes that have slots all through a window, and how many each has."""
        offers = self._offers(footprint, allowed, duration)
        if offers.at_start is None or offers.at_start[0] != start:
            inside = ((offers.opens <= start) & (offers.closes >= start)).nonzero()[0]
            columns = self._columns[offers.places[inside]]
            if offers.slots is None:
                offers.at_start = start, columns, self._ones[: len(columns)]
            else:
                total = np.bincount(columns, offers.slots[inside])
                offers.at_start = start, (nodes := total.nonzero()[0]), total[nodes].astype(np.int64)
        return offers.at_start[1:]

    def lower(self, column: int, start: int, end: int, slots: int) -> None:
        """Takes in that a node has only so many slots from `start` to `end`."""
        gaps = self._on_node.get(column)
        if gaps is None:
            gaps = self._on_node[column] = self._look_up(column)
        for gap in reversed([*gaps]):
            first, last, low, high = gap
            if last <= start or first >= end or high <= slots:
                continue
            self._last, place = None, gaps.pop(gap)
            if low < slots:
                self._add(column, (first, last, low, slots))
                low = slots
            if start - first >= self.shortest:
                self._add(column, (first, start, low, high))
            if last - end >= self.shortest and end < HORIZON:
                gaps[end, last, low, high] = place
                self._starts[place], self._lengths[place], self._lows[place] = end, last - end, low
            else:
                self._lengths[place] = 0
                self._spare.append(place)
            if self._highest == 1:
                # Then a node's gaps do not overlap.
                break

    def _look_up(self, column: int) -> dict[_Gap, int]:
        is_its: Mask = (self._columns[: self._used] == column) & (self._lengths[: self._used] > 0)
        places = is_its.nonzero()[0]
        found: list[list[int]] = self._table.take(places, axis=1).T.tolist()
        return {
            (one[0], one[1], one[2], one[3]): place for one, place in zip(found, places.tolist(), strict=True)
        }

    def _add(self, column: int, gap: _Gap) -> None:
        if self._spare:
            place = self._spare.pop()
        else:
            place, self._used = self._used, self._used + 1
            if place == len(self._lengths):
                self._store(self._table[:5], place)
        self._on_node[column][gap] = place
        self._starts[place], self._ends[place], self._lows[place], self._highs[place] = gap
        self._columns[place], self._lengths[place] = column, gap[1] - gap[0]

    def _store(self, found: Integers, spare: int) -> None:
        self._table: Integers = np.zeros((6, found.shape[1] + spare), np.int64)
        self._table[:5, : found.shape[1]] = found
        self._starts, self._ends, self._lows, self._highs, self._columns, self._lengths = self._table
        np.subtract(self._ends, self._starts, out=self._lengths)

    def _offers(self, footprint: Footprint, allowed: Mask, duration: int) -> _Offers:
        last = self._last
        if last and last.footprint is footprint and last.allowed is allowed and last.duration == duration:
            return last
        places = (self._lengths[: self._used] >= duration).nonzero()[0]
        most = footprint.most_on_a_node
        if most < self._highest:
            places = places[self._lows[places] < most]
        if np.count_nonzero(allowed) < len(allowed):
            places = places[allowed[self._columns[places]]]
        is_single = most == 1 or self._highest == 1
        slots = None if is_single else np.minimum(self._highs[places], most) - self._lows[places]
        opens, closes = self._starts[places], self._ends[places] - duration
        self._last = _Offers(footprint, allowed, duration, opens, closes, places, slots)
        return self._last


def _sweep(
    opens: Integers, closes: Integers, slots: Integers, count: int, not_before: int
) -> tuple[Integers, Mask]:
    """The times at which gaps open, in order, and whether there are enough slots at each."""
    if len(opens) > _FEW_GAPS and len(lasting := opens[closes >= HORIZON]) >= count:
        # Once that many have opened for good it fits, so those that open later cannot matter.
        lasting.partition(count - 1)
        early = (opens <= max(lasting.item(count - 1), not_before)).nonzero()[0]
        opens, closes, slots = opens[early], closes[early], slots[early]
    opening, closing = opens.argsort(), closes.argsort()
    opens = np.maximum(opens[opening], not_before)
    lost = np.concatenate([[0], slots[closing].cumsum()])[closes[closing].searchsorted(opens)]
    return opens, slots[opening].cumsum() - lost >= count


def _sweep_singles(offers: _Offers, count: int, not_before: int) -> tuple[Integers, Mask]:
    """With one slot in each, enough are open as the (i + count)-th opens unless the (i + 1)-th has closed."""
    if offers.in_order is None:
        opens, closes = offers.in_order = offers.opens.copy(), offers.closes.copy()
        opens.sort()
        closes.sort()
    opens, closes = offers.in_order
    closed = closes.searchsorted(not_before)
    opens = opens[closed + count - 1 :]
    return opens, opens <= closes[closed : closed + len(opens)]


def _find(segments: Segments, now: int, slots: Integers) -> Integers:
    """Rows of starts, ends, lows, highs and columns, from the runs with each number of slots."""
    continues = segments.starts[1:] > now
    ends = np.full(len(slots), _NEVER)
    np.copyto(ends[:-1], segments.starts[1:], where=continues)
    found, low = [np.zeros((5, 0), np.int64)], 0
    for high in np.flatnonzero(np.bincount(slots)[1:]) + 1:
        enough = slots >= high
        joined = enough[1:] & enough[:-1] & continues
        is_first, is_last = enough.copy(), enough
        is_first[1:] ^= joined
        is_last[:-1] ^= joined
        firsts = is_first.nonzero()[0]
        level = np.empty((5, len(firsts)), np.int64)
        level[0], level[1], level[4] = segments.starts[firsts], ends[is_last], segments.columns[firsts]
        level[2], level[3], low = low, high, high
        found.append(level)
    return np.concatenate(found, axis=1)
