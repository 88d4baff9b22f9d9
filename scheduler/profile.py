"""The room in one limit from now on."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate

from ..domain.times import HORIZON
from .refunds import Refunds
from .rooms import Room

# A time, and amounts that come free then (1) or are taken (-1).
Change = tuple[int, Mapping[str, int], int]


class Profile:
    """The room of each resource at `times`: those of bookings and of `changes`, but not of running jobs' ends.

    From one to the next it only grows, by `refunds`, so its lows are all there. Plain integers, since a
    pool's bytes can outgrow 64 bits.
    """

    def __init__(self, now: int, room: Room, refunds: Refunds, changes: Iterable[Change]) -> None:
        self._now, self._refunds = now, refunds
        self._all_refunded_at = max(refunds.last_end, now + 1)
        steps: dict[int, dict[str, int]] = {now: dict(room)}
        for time, amounts, sign in changes:
            if time < HORIZON:
                step = steps.setdefault(max(time, now + 1), {})
                for resource, amount in amounts.items():
                    step[resource] = step.get(resource, 0) + sign * amount
        self.times = sorted(steps)
        self._rooms: dict[str, list[int]] = {}
        for resource in room:
            rooms = self._rooms[resource] = [total := room[resource]]
            for time in self.times[1:]:
                total += steps[time].get(resource, 0)
                rooms.append(total + refunds.total_by(resource, time))
        self.has_bookings = False
        # For some amounts: rising durations, and for each the start before which it is known not to fit.
        self._too_soon: dict[Hashable, tuple[list[int], list[int]]] = {}

    def book(self, amounts: Mapping[str, int], start: int, end: int) -> None:
        """It only ever takes room, which is why what was too soon for one job stays so."""
        self.has_bookings = True
        first, last = self._split(start), self._split(end)
        for resource, amount in amounts.items():
            if rooms := self._rooms.get(resource):
                rooms[first:last] = [room - amount for room in rooms[first:last]]

    def least_room(self, start: int, end: int, freed: Sequence[Change] = ()) -> Room:
        """`freed` come free at once rather than at their time. With any, the window must start now."""
        first, last = bisect_right(self.times, start) - 1, bisect_left(self.times, end)
        least: Room = {}
        for resource, rooms in self._rooms.items():
            window = rooms[first:last]
            window[0] += self._refunded(resource, self.times[first], start)
            if freed:
                gains = [0] * (len(window) + 1)
                for time, amounts, _ in freed:
                    gains[0] += amounts.get(resource, 0)
                    gains[bisect_left(self.times, time, first, last) - first] -= amounts.get(resource, 0)
                window = [room + gain for room, gain in zip(window, accumulate(gains), strict=False)]
            least[resource] = min(window)
        return least

    def earliest(self, amounts: Mapping[str, int], duration: int, not_before: int) -> int | None:
        needs = tuple([need for need in amounts.items() if need[0] in self._rooms])
        durations, starts = self._too_soon.setdefault(needs, ([0], [self._now]))
        place = bisect_right(durations, duration)
        known = starts[place - 1]
        start = self._search(needs, duration, max(known, not_before))
        if not_before <= known < start:
            outdone = slice(place, bisect_right(starts, start, place))
            durations[outdone], starts[outdone] = [duration], [start]
        return start if start < HORIZON else None

    def _search(self, needs: Sequence[tuple[str, int]], duration: int, start: int) -> int:
        """Looks back from the end of a window, and moves it past the last low that it meets."""
        times = self.times
        while start < HORIZON:
            first, last = bisect_right(times, start) - 1, bisect_left(times, start + duration)
            for resource, amount in needs:
                rooms, index = self._rooms[resource], last - 1
                if rooms[index] < amount or min(rooms[first:last]) < amount:
                    while rooms[index] >= amount:
                        index -= 1
                    if (later := self._recovery(resource, index, amount - rooms[index])) > start:
                        start = later
                        break
            else:
                break
        return start

    def _recovery(self, resource: str, index: int, lack: int) -> int:
        """When refunds have made up a lack at one of the times; at the latest, the next of them."""
        time, following = self.times[index], self.times[index + 1] if index + 1 < len(self.times) else HORIZON
        if time >= self._all_refunded_at:
            return following
        total = self._refunded(resource, self._now, time) + lack
        return min(max(self._refunds.time_of(resource, total), self._now + 1), following)

    def _refunded(self, resource: str, after: int, until: int) -> int:
        """What is overdue comes back an instant from now."""
        if after == until or after >= self._all_refunded_at:
            return 0
        before = self._refunds.total_by(resource, after) if after > self._now else 0
        return self._refunds.total_by(resource, until) - before

    def _split(self, time: int) -> int:
        times = self.times
        index = bisect_left(times, time)
        if time < HORIZON and (index == len(times) or times[index] != time):
            for resource, rooms in self._rooms.items():
                rooms.insert(index, rooms[index - 1] + self._refunded(resource, times[index - 1], time))
            times.insert(index, time)
        return index
