"""The room in one limit from now on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from ..domain.times import HORIZON
from .rooms import Room

# A time, and amounts that come free then (1) or are taken (-1).
Change = tuple[int, Mapping[str, int], int]


class Profile:
    """A step function for each resource. Plain integers, since a pool's bytes can outgrow 64 bits."""

    def __init__(self, now: int, room: Room, changes: Iterable[Change]) -> None:
        steps: dict[int, dict[str, int]] = {now: dict(room)}
        for time, amounts, sign in changes:
            if time < HORIZON:
                step = steps.setdefault(max(time, now + 1), {})
                for resource, amount in amounts.items():
                    step[resource] = step.get(resource, 0) + sign * amount
        self.times = sorted(steps)
        self._rooms = {
            resource: list(accumulate(steps[time].get(resource, 0) for time in self.times))
            for resource in room
        }
        self.has_bookings = False

    def book(self, amounts: Mapping[str, int], start: int, end: int) -> None:
        self.has_bookings = True
        first, last = self._split(start), self._split(end)
        for resource, amount in amounts.items():
            if rooms := self._rooms.get(resource):
                rooms[first:last] = [room - amount for room in rooms[first:last]]

    def least_room(self, start: int, end: int, freed: Sequence[Change] = ()) -> Room:
        """`freed` come free at once rather than at their time."""
        first, last = bisect_right(self.times, start) - 1, bisect_left(self.times, end)
        least: Room = {}
        for resource, rooms in self._rooms.items():
            window = rooms[first:last]
            if freed:
                gains = [0] * (len(window) + 1)
                for time, amounts, _ in freed:
                    gains[0] += amounts.get(resource, 0)
                    gains[bisect_left(self.times, time, first, last) - first] -= amounts.get(resource, 0)
                window = [room + gain for room, gain in zip(window, accumulate(gains), strict=False)]
            least[resource] = min(window)
        return least

    def earliest(self, amounts: Mapping[str, int], duration: int, not_before: int) -> int | None:
        needs = [(self._rooms[name], amount) for name, amount in amounts.items() if name in self._rooms]
        start, times = not_before, self.times
        for index in range(bisect_right(times, start) - 1, len(times)):
            if times[index] >= start + duration:
                break
            if any(rooms[index] < amount for rooms, amount in needs):
                if index + 1 == len(times):
                    return None
                start = times[index + 1]
        return start

    def _split(self, time: int) -> int:
        index = bisect_left(self.times, time)
        if time < HORIZON and (index == len(self.times) or self.times[index] != time):
            self.times.insert(index, time)
            for rooms in self._rooms.values():
                rooms.insert(index, rooms[index - 1])
        return index
