"""The future of a plan: room on nodes and in limits over time, and the first opening for a job."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..domain.project import Tier
from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from .demand import Terms
from .plan import Holding, Plan, holding_of
from .profile import Change, Profile
from .reserved import Reserved, Window
from .rooms import Draw, Kind, Limit, Room, Rooms
from .selection import select
from .timeline import Timeline

_STEPS_IN_A_SEARCH = 64
_TIMES_TRIED_IN_TURN = 32


class Opening(NamedTuple):
    """A window in which a job fits. `room` lasts all through it, and each node has had it `since` then."""

    window: Window
    room: Integers
    since: Integers
    allowed: Mask
    model_caps: list[int] | None


class Outlook:
    """Nothing is worked out until it is asked for, since most passes never look ahead."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.reserved = Reserved(plan.state, plan.now)
        self._timeline: Timeline | None = None
        self._profiles: dict[Limit, Profile] = {}
        self._first_promised: dict[Limit, int] = {}

    @property
    def timeline(self) -> Timeline:
        self._timeline = self._timeline or Timeline(self._plan)
        return self._timeline

    def binds(self, limit: Limit) -> bool:
        """With nothing promised to any project, the pool is just its nodes, and needs no planning."""
        return limit.kind is not Kind.POOL or bool(self._plan.state.pool.promised)

    def count(self, holding: Holding) -> None:
        """Takes in what the plan has come to hold since this last looked."""
        now = self._plan.now
        if self._timeline and self._timeline.has_bookings:
            self._timeline.book(holding.usage, now, holding.end)
        else:
            self._timeline = None
        for limit, amounts in holding.debits if self._profiles else ():
            if (profile := self._profiles.get(limit)) and profile.has_bookings:
                profile.book(amounts, now, holding.end)
            elif profile:
                del self._profiles[limit]

    def book(self, draws: Iterable[Draw], window: Window) -> None:
        for limit, amounts in draws:
            if self.binds(limit):
                self._profile(limit).book(amounts, window.start, window.end)
                self._first_promised[limit] = min(window.start, self._first_promised.get(limit, HORIZON))

    def room_from_now(self, end: int, freed: Sequence[Holding]) -> Integers:
        if self._timeline and self._timeline.has_bookings:
            return self._timeline.least_room(self._plan.now, end, freed)[0]
        return self._plan.free_without(freed)

    def rooms_from_now(self, terms: Terms, window: Window, freed: Sequence[Holding] = ()) -> Rooms:
        """The least room in each limit. Only what cannot be evicted must allow for coming reservations."""
        now = self._plan.rooms_without(freed)
        is_firm = terms.tier is Tier.SHARED and not terms.spec.preemptible
        pool_shrinks = is_firm and any(self.reserved.in_the_way(terms, window))
        if not (pool_shrinks or self._profiles):
            return now

        def read(limit: Limit) -> Room:
            meets_a_promise = self._first_promised.get(limit, HORIZON) < window.end
            if meets_a_promise or (pool_shrinks and limit.kind is Kind.POOL and self.binds(limit)):
                return self._profile(limit).least_room(self._plan.now, window.end, list(_ends(freed, limit)))
            return now[limit]

        return Rooms(read)

    def earliest_in_limits(self, draws: Sequence[Draw], duration: int, not_before: int) -> int | None:
        start: int | None = not_before
        planned = [(self._profile(limit), amounts) for limit, amounts in draws if self.binds(limit)]
        # Waiting for one limit can run into a booking in another, so go round until all agree.
        agreed = turn = 0
        while agreed < len(planned) and start is not None:
            profile, amounts = planned[turn % len(planned)]
            later = profile.earliest(amounts, duration, start)
            start, agreed, turn = later, agreed + 1 if later == start else 1, turn + 1
        return start

    def earliest(self, terms: Terms, not_before: int) -> Opening | None:
        """None if the job must wait for work with no time limit, or lies beyond a bounded search.

        Limits, nodes and reservations each say how soon they could allow it. The latest of these is tried in
        full, and if it fails the search goes on from there.
        """
        start, tried = not_before, None
        for _ in range(_STEPS_IN_A_SEARCH):
            start = self._lower_bound(terms, start)
            if start is not None and start == tried:
                start = self._next_for_gang(terms, start)
            if start is None or (window := self.reserved.window(terms, start)) is None:
                return None
            if opening := self._opening(terms, window, self.reserved.open_nodes(terms, window)):
                return opening
            start = tried = window.start
        return None

    def _lower_bound(self, terms: Terms, not_before: int) -> int | None:
        footprint = terms.footprint
        # A reservation's job with no limit takes whatever time there is.
        duration = 1 if terms.spec.reservation and not terms.time_limit else terms.duration
        start = self.earliest_in_limits(terms.draws, duration, not_before)
        if start is not None:
            start = self.timeline.earliest(footprint, footprint.usable, duration, start)
        if start is None or not self.reserved.all or (window := self.reserved.window(terms, start)) is None:
            return start
        allowed = self.reserved.open_nodes(terms, window)
        if allowed is footprint.usable:
            return window.start
        elsewhere = self.timeline.earliest(footprint, allowed, duration, start)
        reopening = self.reserved.first_reopening(terms, window)
        return min((time for time in (elsewhere, reopening) if time is not None), default=None)

    def _next_for_gang(self, terms: Terms, after: int) -> int | None:
        """For when counts suffice, but not in one rack or of the right models. Far off, it bisects."""
        times = set(self.timeline.changes_after(after))
        times.update(time for profile in self._profiles.values() for time in profile.times if time > after)
        window = self.reserved.window(terms, after)
        reopening = window and self.reserved.first_reopening(terms, window)
        ordered = sorted(times | {reopening} if reopening else times)

        def fits(start: int) -> bool:
            window = Window(start, min(start + terms.duration, HORIZON), terms.time_limit)
            return self._opening(terms, window, terms.footprint.usable) is not None

        only_grows = not (self.reserved.all or self.timeline.has_bookings or self._first_promised)
        nearest = [] if only_grows else ordered[:_TIMES_TRIED_IN_TURN]
        if found := next(filter(fits, nearest), None):
            return found
        index = bisect_left(ordered, True, lo=len(nearest), key=fits)
        return ordered[index] if index < len(ordered) else None

    def _opening(self, terms: Terms, window: Window, allowed: Mask) -> Opening | None:
        start, end, _ = window
        rooms = Rooms(lambda limit: self._profile(limit).least_room(start, end) if self.binds(limit) else {})
        if rooms.first_short(terms.draws):
            return None
        room, since = self.timeline.least_room(start, end)
        model_caps = terms.model_caps(rooms)
        if select(terms.footprint, terms.footprint.slots(room, allowed), model_caps) is None:
            return None
        return Opening(window, room, since, allowed, model_caps)

    def _profile(self, limit: Limit) -> Profile:
        if limit not in self._profiles:
            plan, index = self._plan, self._plan.state.index
            of_project = limit.kind in (Kind.PRIVATE_QUOTA, Kind.SHARED_LIMIT)
            jobs = index.holding_in.get(limit.owner, {}) if of_project else index.holding
            running = [holding_of(plan.state, job) for job in jobs.values() if job.stop_by is not None]
            changes = list(_ends([*running, *plan.held], limit))
            if limit.kind is Kind.POOL:
                changes += self.reserved.pool_changes()
            self._profiles[limit] = Profile(plan.now, plan.rooms[limit], changes)
        return self._profiles[limit]


def _ends(holdings: Iterable[Holding], limit: Limit) -> Iterator[Change]:
    return ((held.end, amounts, 1) for held in holdings for drawn, amounts in held.debits if drawn == limit)
