"""The future of a plan: room on nodes and in limits over time, and the first opening for a job."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import Struct

from ..domain.project import SHARED
from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from .booked_timeline import BookedTimeline
from .demand import Terms
from .footprint import Footprint
from .plan import Holding, Plan
from .profile import Change, Profile
from .refunds import refunds_of
from .reserved import Reserved, Window
from .rooms import Draw, Kind, Limit, Room, Rooms
from .selection import select
from .timeline import Timeline, timeline_of

_STEPS_IN_A_SEARCH = 64
_TIMES_TRIED_IN_TURN = 32
_POOL = Kind.POOL


class Opening(Struct, frozen=True):
    """A window in which a job fits on the `allowed` nodes."""

    window: Window
    allowed: Mask
    model_caps: list[int] | None


class Outlook:
    """Nothing is worked out until it is asked for, since most passes never look ahead."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.reserved = Reserved(plan.state, plan.now)
        self._timeline: Timeline | BookedTimeline | None = None
        self._profiles: dict[Limit, Profile] = {}
        self._first_promised: dict[Limit, int] = {}
        # What `earliest` has found since anything was last held or booked.
        self._found: dict[tuple[Terms, int], Opening | None] = {}

    @property
    def timeline(self) -> Timeline | BookedTimeline:
        if self._timeline is None:
            self._timeline = timeline_of(self._plan)
        return self._timeline

    def booked_timeline(self) -> BookedTimeline:
        if isinstance(timeline := self.timeline, Timeline):
            timeline = self._timeline = BookedTimeline(self._plan.now, timeline.segments())
        return timeline

    def binds(self, limit: Limit) -> bool:
        """With nothing promised to any project, the pool is just its nodes, and needs no planning."""
        return limit.kind is not _POOL or bool(self._plan.state.pool.promised)

    def count(self, holding: Holding) -> None:
        """Takes in what the plan has come to hold since this last looked."""
        now = self._plan.now
        self._found.clear()
        if isinstance(self._timeline, BookedTimeline):
            self._timeline.book(holding.usage, now, holding.end)
        else:
            self._timeline = None
        for limit, amounts in holding.debits if self._profiles else ():
            if (profile := self._profiles.get(limit)) and profile.has_bookings:
                profile.book(amounts, now, holding.end)
            elif profile:
                del self._profiles[limit]

    def book(self, draws: Iterable[Draw], window: Window) -> None:
        """It follows every booking of nodes, too."""
        self._found.clear()
        for limit, amounts in draws:
            if self.binds(limit):
                self._profile(limit).book(amounts, window.start, window.end)
                self._first_promised[limit] = min(window.start, self._first_promised.get(limit, HORIZON))

    def slots(self, footprint: Footprint, allowed: Mask, window: Window) -> Integers:
        return self.timeline.slots(footprint, allowed, window.start, window.end)

    def room(self, footprint: Footprint, opening: Opening) -> Integers:
        """A copy of the room that lasts through it. A node on which the job does not fit may show none."""
        return self.timeline.room(footprint, opening.allowed, opening.window.start, opening.window.end)

    def room_from_now(self, footprint: Footprint, end: int, freed: Sequence[Holding]) -> Integers:
        """A node on which the job does not fit now may show none."""
        free = self._plan.free_without(freed)
        if isinstance(self._timeline, BookedTimeline):
            nodes = footprint.slots(free, footprint.usable).nonzero()[0]
            return self._timeline.least_room(nodes.tolist(), self._plan.now, end, freed)
        return free

    def rooms_from_now(self, terms: Terms, window: Window, freed: Sequence[Holding] = ()) -> Rooms:
        """The least room in each limit. Only what cannot be evicted must allow for coming reservations."""
        now = self._plan.rooms_without(freed)
        is_firm = terms.tier is SHARED and not terms.spec.preemptible
        pool_shrinks = is_firm and bool(self.reserved.in_the_way(terms, window))
        if not (pool_shrinks or self._profiles):
            return now

        def read(limit: Limit) -> Room:
            meets_a_promise = self._first_promised.get(limit, HORIZON) < window.end
            if meets_a_promise or (pool_shrinks and limit.kind is _POOL and self.binds(limit)):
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
        """None if the job must wait for work with no time limit, or lies beyond a bounded search."""
        if (key := (terms, not_before)) not in self._found:
            self._found[key] = self._search(terms, not_before)
        return self._found[key]

    def _search(self, terms: Terms, not_before: int) -> Opening | None:
        """Limits, nodes and reservations each say how soon they could allow it.

        The latest of these is tried in full, and if it fails the search goes on from there.
        """
        minds_devices = terms.footprint.gpu and isinstance(self._timeline, BookedTimeline)
        if not (self.reserved.all or terms.by_model or terms.footprint.gang_rules or minds_devices):
            return self._earliest_by_counts(terms, not_before)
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

    def _earliest_by_counts(self, terms: Terms, not_before: int) -> Opening | None:
        """The same search where nothing but counts matter, so that no start needs trying in full."""
        footprint, duration = terms.footprint, terms.duration
        start = self.earliest_in_limits(terms.draws, duration, not_before)
        for _ in range(_STEPS_IN_A_SEARCH):
            if start is None:
                break
            if (on_nodes := self.timeline.earliest(footprint, footprint.usable, duration, start)) is None:
                break
            if on_nodes > start:
                start = self.earliest_in_limits(terms.draws, duration, on_nodes)
            if start == on_nodes:
                window = Window(on_nodes, min(on_nodes + duration, HORIZON), terms.time_limit)
                return Opening(window, footprint.usable, None)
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
        window = self.reserved.window(terms, after)
        reopening = window and self.reserved.first_reopening(terms, window)
        others = [time for profile in self._profiles.values() for time in profile.times]
        times = np.concatenate([self.timeline.changes(), np.array(others, np.int64)])
        times = np.sort(np.append(times[times > after], np.array([reopening] if reopening else [], np.int64)))
        ordered = times[np.diff(times, prepend=-1) > 0]

        def fits(index: int) -> bool:
            start = ordered.item(index)
            window = Window(start, min(start + terms.duration, HORIZON), terms.time_limit)
            return self._opening(terms, window, terms.footprint.usable) is not None

        has_bookings = isinstance(self._timeline, BookedTimeline) or self._first_promised
        nearest = min(len(ordered), _TIMES_TRIED_IN_TURN) if self.reserved.all or has_bookings else 0
        if (index := next(filter(fits, range(nearest)), None)) is None:
            index = bisect_left(range(len(ordered)), True, lo=nearest, key=fits)
        return ordered.item(index) if index < len(ordered) else None

    def _opening(self, terms: Terms, window: Window, allowed: Mask) -> Opening | None:
        start, end = window.start, window.end
        rooms = Rooms(lambda limit: self._profile(limit).least_room(start, end) if self.binds(limit) else {})
        if rooms.first_short(terms.draws):
            return None
        model_caps = terms.model_caps(rooms)
        if select(terms.footprint, self.slots(terms.footprint, allowed, window), model_caps) is None:
            return None
        return Opening(window, allowed, model_caps)

    def _profile(self, limit: Limit) -> Profile:
        if (profile := self._profiles.get(limit)) is None:
            plan = self._plan
            changes = list(_ends(plan.held, limit))
            if limit.kind is _POOL and self.reserved.all:
                changes += self.reserved.pool_changes()
            refunds = refunds_of(plan.state, limit)
            profile = self._profiles[limit] = Profile(plan.now, plan.rooms[limit], refunds, changes)
        return profile


def _ends(holdings: Iterable[Holding], limit: Limit) -> Iterator[Change]:
    return ((held.end, amounts, 1) for held in holdings for drawn, amounts in held.debits if drawn == limit)
