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
        # For some needs from some time on: rising durations, and the start before which each cannot fit.
        self._too_soon: dict[tuple[_Needs, int], tuple[list[int], list[int]]] = {}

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
        if not (needs := self._needs(amounts)):
            return not_before
        durations, starts = self._too_soon.setdefault((needs, not_before), ([0], [not_before]))
        place = bisect_right(durations, duration) - 1
        known = starts[place]
        start, longest = self._search(needs, duration, known)
        if known < start:
            # It is too soon for shorter jobs as well, down to the longest stretch that was passed over.
            shortest = max(durations[place], longest + 1)
            outdone = slice(place + (shortest > durations[place]), bisect_right(starts, start, place))
            durations[outdone], starts[outdone] = [shortest], [start]
        return start if start < HORIZON else None

    def is_short(self, amounts: Mapping[str, int], end: int) -> bool:
        """At any time from now to `end`."""
        needs = self._needs(amounts)
        return bool(needs) and 1 in self._shortages(needs, 0, bisect_left(self.times, end))

    def _needs(self, amounts: Mapping[str, int]) -> _Needs:
        """Those that are short at some time."""
        needs: _Needs = ()
        for resource, lowest in self._lowest.items():
            if resource in amounts and amounts[resource] > lowest:
                needs += ((resource, amounts[resource]),)
        return needs

    def _search(self, needs: _Needs, duration: int, start: int) -> tuple[int, int]:
        """Goes from one stretch with room to the next. Also gives the longest that was too short."""
        times, longest = self.times, 0
        first = bisect_right(times, start) - 1
        is_short = self._shortages(needs, first, len(times))
        place = is_short.find(1)
        while place >= 0 and (stretch := (time := times[first + place]) - start) < duration:
            if stretch > longest:
                longest = stretch
            if time >= self._all_refunded_at:
                if (place := is_short.find(0, place)) < 0:
                    return HORIZON, longest
                start = times[first + place]
            else:
                place += 1
                following = times[first + place] if place < len(is_short) else HORIZON
                start = max(start, min(self._made_up(needs, first + place - 1), following))
            place = is_short.find(1, place)
        return start, longest

    def _shortages(self, needs: _Needs, first: int, last: int) -> bytes:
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
