"""The room in one limit from now on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..domain.times import HORIZON
from .refunds import Refunds
from .rooms import Room

# A time, and amounts that come free then (1) or are taken (-1).
Change = tuple[int, Mapping[str, int], int]
_Needs = tuple[tuple[str, int], ...]

# A pool's bytes can outgrow 64 bits. Past this, the arrays hold Python's integers.
_LARGE = 1 << 61
_TIMES_LOOKED_AHEAD = 1024


class Profile:
    """The room of each resource at `times`: now, and those of bookings and `changes`.

    The ends of running jobs are left in `refunds`. They only add room, so every low is at one of the times.
    """

    def __init__(self, now: int, room: Room, refunds: Refunds, changes: Iterable[Change]) -> None:
        self._now, self._refunds = now, refunds
        self._all_refunded_at = max(refunds.last_end, now + 1)
        steps: dict[int, dict[str, int]] = {now: {}}
        for time, amounts, sign in changes:
            if time < HORIZON:
                step = steps.setdefault(max(time, now + 1), {})
                for resource, amount in amounts.items():
                    step[resource] = step.get(resource, 0) + sign * amount
        self.times = sorted(steps)
        # Each array is longer than `times`, to leave space for more.
        self._rooms: dict[str, NDArray[Any]] = {}
        self._lowest: Room = {}
        for resource, total in room.items():
            rooms = [total]
            for time in self.times[1:]:
                total += steps[time].get(resource, 0)
                rooms.append(total + refunds.total_by(resource, time))
            self._lowest[resource] = lowest = min(rooms)
            is_large = max(rooms) + refunds.total(resource) - min(lowest, 0) > _LARGE
            self._rooms[resource] = np.array([*rooms, 0, 0], object if is_large else np.int64)
        self.has_bookings = False
        # For some needs: rising durations, and for each the start before which it is known not to fit.
        self._too_soon: dict[_Needs, tuple[list[int], list[int]]] = {}

    def book(self, amounts: Mapping[str, int], start: int, end: int) -> None:
        """It only ever takes room, which is why what was too soon for one job stays so."""
        self.has_bookings = True
        first, last = self._split(start), self._split(end)
        for resource, rooms in self._rooms.items():
            if resource in amounts and first < last:
                window = rooms[first:last]
                window -= amounts[resource]
                self._lowest[resource] = min(self._lowest[resource], window.item(window.argmin()))

    def least_room(self, start: int, end: int, freed: Sequence[Change] = ()) -> Room:
        """`freed` come free at once rather than at their time. With any, the window must start now."""
        times = self.times
        first, last = bisect_right(times, start) - 1, bisect_left(times, end)
        least: Room = {}
        for resource, rooms in self._rooms.items():
            window = rooms[first:last]
            if gain := self._refunded(resource, times[first], start):
                window = window.copy()
                window[0] += gain
            if freed:
                gains = [0] * (len(window) + 1)
                for time, amounts, _ in freed:
                    gains[0] += amounts.get(resource, 0)
                    gains[bisect_left(times, time, first, last) - first] -= amounts.get(resource, 0)
                window = window + np.array(gains[:-1], rooms.dtype).cumsum()
            least[resource] = window.item(window.argmin())
        return least

    def earliest(self, amounts: Mapping[str, int], duration: int, not_before: int) -> int | None:
        lowest = self._lowest
        needs = tuple([need for need in amounts.items() if need[1] > lowest.get(need[0], need[1])])
        if not needs:
            return not_before
        durations, starts = self._too_soon.setdefault(needs, ([0], [self._now]))
        place = bisect_right(durations, duration)
        known = starts[place - 1]
        start = self._search(needs, duration, max(known, not_before))
        if not_before <= known < start:
            outdone = slice(place, bisect_right(starts, start, place))
            durations[outdone], starts[outdone] = [duration], [start]
        return start if start < HORIZON else None

    def _search(self, needs: _Needs, duration: int, start: int) -> int:
        """Moves a window past the last time in it that is short, until there is none."""
        times, offset, is_short = self.times, 0, b""
        first = bisect_right(times, start) - 1
        while start < HORIZON:
            last = bisect_left(times, start + duration, first)
            if last > offset + len(is_short):
                offset, is_short = first, self._shortages(needs, first, last + _TIMES_LOOKED_AHEAD)
            if (index := offset + is_short.rfind(1, first - offset, last - offset)) < first:
                break
            first = index + 1
            following = times[first] if first < len(times) else HORIZON
            if times[index] < self._all_refunded_at and (made_up := self._made_up(needs, index)) < following:
                if made_up <= start:
                    break
                first, following = index, made_up
            start = following
        return start

    def _shortages(self, needs: _Needs, first: int, last: int) -> bytes:
        last = min(last, len(self.times))
        is_short = self._rooms[needs[0][0]][first:last] < needs[0][1]
        for resource, amount in needs[1:]:
            is_short |= self._rooms[resource][first:last] < amount
        return is_short.tobytes()

    def _made_up(self, needs: _Needs, index: int) -> int:
        """When refunds alone have made up all that is lacking at one of the times."""
        latest = self._now + 1
        for resource, amount in needs:
            if (lack := amount - self._rooms[resource].item(index)) > 0:
                total = self._refunded(resource, self._now, self.times[index]) + lack
                latest = max(latest, self._refunds.time_of(resource, total))
        return latest

    def _refunded(self, resource: str, after: int, until: int) -> int:
        """What is overdue comes back an instant from now."""
        if after == until or after >= self._all_refunded_at:
            return 0
        before = self._refunds.total_by(resource, after) if after > self._now else 0
        return self._refunds.total_by(resource, until) - before

    def _split(self, time: int) -> int:
        times, size = self.times, len(self.times)
        index = bisect_left(times, time)
        if time < HORIZON and (index == size or times[index] != time):
            for resource, rooms in self._rooms.items():
                if len(rooms) == size:
                    rooms = self._rooms[resource] = np.concatenate([rooms, rooms])
                rooms[index : size + 1] = rooms[index - 1 : size]
                if times[index - 1] < self._all_refunded_at:
                    rooms[index] += self._refunded(resource, times[index - 1], time)
            times.insert(index, time)
        return index
