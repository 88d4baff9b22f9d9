"""Reservations as a pass meets them: which nodes they close, and when they let their own jobs in."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..domain.amounts import add
from ..domain.calendar import Occurrence
from ..domain.node import NodeState
from ..domain.reservation import Reservation
from ..domain.times import HORIZON
from ..projections.holdings import Mask
from ..projections.state import State
from .demand import Terms
from .profile import Change

# Past this many occurrences, the pool plans as if a reservation never let go.
_OCCURRENCES_AHEAD = 64


class Booked(NamedTuple):
    """`capacity` is what the pool loses while it holds."""

    reservation: Reservation
    nodes: Mask
    capacity: dict[str, int]


class Window(NamedTuple):
    """When a job would hold its resources, and the time limit that it would run under."""

    start: int
    end: int
    time_limit: int | None


class Reserved:
    """Every job must end `margin` ahead of an edge: its own occurrence's end, or another's start."""

    def __init__(self, state: State, now: int) -> None:
        self._state, self.now = state, now
        self._margin = state.policy.reservation_margin
        if Booked not in state.memo:
            state.memo[Booked] = [_booked(state, name) for name in sorted(state.reservation_deadlines)]
        self.all: list[Booked] = state.memo[Booked]
        self._next = [booked.reservation.next_after(now) for booked in self.all]

    def window(self, terms: Terms, not_before: int) -> Window | None:
        """For a reservation's job, the first that lies inside an occurrence, if one does."""
        if terms.spec.reservation is None:
            return Window(not_before, min(not_before + terms.duration, HORIZON), terms.time_limit)
        reservation, grace = self._state.reservations[terms.spec.reservation], terms.spec.grace
        for occurrence in islice(reservation.occurrences(not_before), _OCCURRENCES_AHEAD):
            start = max(not_before, occurrence.start)
            left = occurrence.end - self._margin - grace - start
            if left >= (terms.time_limit or 1):
                time_limit = terms.time_limit or left
                return Window(start, start + time_limit + grace, time_limit)
        return None

    def window_from_now(self, terms: Terms) -> Window | None:
        window = self.window(terms, self.now)
        return window if window and window.start == self.now else None

    def in_the_way(self, terms: Terms, window: Window) -> list[tuple[Booked, Occurrence]]:
        if not self.all or terms.spec.reservation is not None:
            return []
        found: list[tuple[Booked, Occurrence]] = []
        for booked, following in zip(self.all, self._next, strict=True):
            if following and following.end <= window.start:
                following = booked.reservation.next_after(window.start)
            if following and following.start < window.end + self._margin:
                found.append((booked, following))
        return found

    def open_nodes(self, terms: Terms, window: Window) -> Mask:
        """The nodes that it may use all through the window. With none in the way, this is `usable` itself."""
        nodes = terms.footprint.usable
        for booked, _ in self.in_the_way(terms, window):
            nodes = nodes & ~booked.nodes
        return nodes

    def first_reopening(self, terms: Terms, window: Window) -> int | None:
        """When the first of those in the way lets go for long enough."""
        ends = [
            end
            for booked, (_, _, end) in self.in_the_way(terms, window)
            if not self.always_stops(booked, terms)
        ]
        return min(ends, default=None)

    def always_stops(self, booked: Booked, terms: Terms) -> bool:
        return terms.spec.reservation is None and booked.reservation.always_interrupts(
            terms.duration + self._margin
        )

    def closed_for_good(self, terms: Terms) -> list[Booked]:
        """Those with no gap that is long enough, not even the one before their next occurrence."""
        end = self.now + terms.duration + self._margin
        return [
            booked
            for booked, following in zip(self.all, self._next, strict=True)
            if following and following.start < end and self.always_stops(booked, terms)
        ]

    def pool_changes(self) -> Iterator[Change]:
        # The pool's size stops at zero, so nodes that come back must first cover what is overpromised.
        if ends := [booked.reservation.current.end for booked in self.all if booked.reservation.current]:
            yield min(ends), self._state.pool.overpromised, -1
        for reservation, _, capacity in self.all:
            for count, occurrence in enumerate(
                islice(reservation.occurrences(self.now), _OCCURRENCES_AHEAD), 1
            ):
                if occurrence != reservation.current:
                    yield occurrence.start, capacity, -1
                if count < _OCCURRENCES_AHEAD:
                    yield occurrence.end, capacity, 1


def _booked(state: State, name: str) -> Booked:
    reservation = state.reservations[name]
    capacity: dict[str, int] = {}
    for node in map(state.nodes.get, reservation.settings.nodes):
        if node and node.state is NodeState.READY:
            add(capacity, node.capacity)
    stretched = {
        resource: state.pool.settings.stretch(resource, amount) for resource, amount in capacity.items()
    }
    return Booked(reservation, state.table.mask(reservation.settings.nodes), stretched)
