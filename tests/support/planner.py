"""A slow, plain model of what fits when. It shares no code or data with the scheduler that it checks."""

from collections import Counter
from itertools import combinations_with_replacement
from math import inf
from typing import NamedTuple

RESOURCES = ("cpu", "memory", "gpu")


class Request(NamedTuple):
    """`length` is the time limit plus the grace. `rule` is None, "distinct_hosts" or "same_rack"."""

    project: str
    amounts: dict
    count: int
    length: float
    model: str | None = None
    rule: str | None = None


class Hold(NamedTuple):
    request: Request
    nodes: tuple
    start: float

    @property
    def end(self):
        return self.start + self.request.length


class Booking(NamedTuple):
    nodes: list
    start: int
    end: int


class Planner(NamedTuple):
    """Project "owner" runs in `quota`, and all others in the pool, where "capped" is bound by `cap` too."""

    nodes: dict
    quota: dict
    cap: dict
    bookings: list

    def earliest(self, request, holds, now):
        times = {now, *(hold.end for hold in holds), *(booking.end for booking in self.bookings)}
        fitting = (
            time for time in sorted(times) if now <= time < inf and any(self.places(request, holds, time))
        )
        return next(fitting, None)

    def all_fit(self, promises, holds):
        """Whether each pair of a request and a start can be placed, all together."""
        if not promises:
            return True
        (request, start), *rest = promises
        return any(self.all_fit(rest, [*holds, hold]) for hold in self.places(request, holds, start))

    def places(self, request, holds, start):
        end = start + request.length
        if not (self.fits_own_limit(request, holds, start) and self._fits_pool(request, holds, start)):
            return
        closed = {name for one in self.bookings if one.start < end and start < one.end for name in one.nodes}
        slots = {
            name: self._slots(name, request, holds, start)
            for name, node in self.nodes.items()
            if name not in closed and request.model in (None, node["model"])
        }
        for nodes in combinations_with_replacement(
            [name for name in slots if slots[name] > 0], request.count
        ):
            most = 1 if request.rule == "distinct_hosts" else request.count
            is_in_one_rack = len({self.nodes[name]["rack"] for name in nodes}) == 1
            if all(taken <= min(most, slots[name]) for name, taken in Counter(nodes).items()) and (
                is_in_one_rack or request.rule != "same_rack"
            ):
                yield Hold(request, nodes, start)

    def fits_own_limit(self, request, holds, start):
        limit = {"owner": self.quota, "capped": self.cap}.get(request.project, {})
        own = [hold for hold in holds if hold.request.project == request.project]
        return all(
            _total(name, [*_at(time, own), Hold(request, (), start)]) <= most
            for time in self._instants(request, own, start)
            for name, most in limit.items()
        )

    def _fits_pool(self, request, holds, start):
        if request.project == "owner":
            return True
        shared = [hold for hold in holds if hold.request.project != "owner"]
        for time in self._instants(request, shared, start):
            closed = {name for one in self.bookings if one.start <= time < one.end for name in one.nodes}
            for name in request.amounts:
                capacity = sum(node[name] for key, node in self.nodes.items() if key not in closed)
                used = _total(name, [*_at(time, shared), Hold(request, (), start)])
                if used > capacity - self.quota.get(name, 0):
                    return False
        return True

    def _slots(self, node, request, holds, start):
        here = [hold for hold in holds if node in hold.nodes]
        return min(
            (
                self.nodes[node][name]
                - sum(hold.request.amounts.get(name, 0) * hold.nodes.count(node) for hold in _at(time, here))
            )
            // amount
            for time in self._instants(request, here, start)
            for name, amount in request.amounts.items()
        )

    def _instants(self, request, holds, start):
        """Room shrinks only where something starts."""
        later = (one.start for one in (*holds, *self.bookings))
        return {start, *(time for time in later if start < time < start + request.length)}


def _at(time, holds):
    return [hold for hold in holds if hold.start <= time < hold.end]


def _total(resource, holds):
    return sum(hold.request.amounts.get(resource, 0) * hold.request.count for hold in holds)
