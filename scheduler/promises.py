"""Backfill: the starts that are promised to blocked jobs, which later jobs must not delay."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..domain.amounts import add
from ..domain.job import Job
from ..domain.job_spec import JobSpec
from ..domain.policy import Backfill
from ..domain.project import SHARED
from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from ..projections.lanes import shape_of
from .demand import Terms
from .endings import endings_of
from .floating import AT_HORIZON, Floating
from .named_nodes import book_nodes
from .outlook import Opening, Outlook
from .plan import BEHIND, Holding, Obstacle, Plan, holding_of
from .reserved import Window
from .rooms import Draw, Kind, Limit, Rooms, empty_rooms
from .selection import Choice, Ranking, select

# For each group and each limit. Blocked jobs past these bounds get no promise in that pass.
_PROMISES_AT_THE_HORIZON = 8
_FRUITLESS_SEARCHES = 64
_IDLE_LIMITS_KEPT = 10_000
_CONSERVATIVE, _NONE = Backfill.CONSERVATIVE, Backfill.NONE


class Promises:
    """A blocked job is `owed` a promise, which is worked out only if a later job turns out to fit.

    A promise is made within a scope: the job's group of queues, or, if what stops it is a limit of its own
    project, user or array, that limit alone. `easy` makes one in each scope, `conservative` makes many, and
    `none` closes the scope instead.
    """

    def __init__(self, plan: Plan, outlook: Outlook, backfill: Backfill, groups: dict[str, str]) -> None:
        self._plan, self._outlook, self._backfill, self._groups = plan, outlook, backfill, groups
        self._depth = plan.state.policy.backfill_depth if backfill is _CONSERVATIVE else 1
        # A forecast plans as `conservative` does, even where no job may pass another.
        self._keeps_line = plan.state.policy.backfill is _NONE
        self._end_of_line: dict[Hashable, int] = {}
        self._owed: list[tuple[Job, Terms]] = []
        self._depth_used: dict[Hashable, int] = {}
        self._made: dict[Hashable, int] = {}
        self._fruitless: dict[Hashable, int] = {}
        self._at_horizon: dict[Hashable, set[Hashable]] = {}
        self.starts: dict[int, int] = {}
        self.booked: dict[int, Choice] = {}
        # The first job with a promise in each scope.
        self.first: dict[Hashable, int] = {}
        self.floating: list[Floating] = []
        # Nodes that a job is waiting to see empty of work with no time limit.
        self.clearing: list[tuple[int, Mask]] = []

    def group_of(self, spec: JobSpec) -> Hashable:
        return (spec.reservation,) if spec.reservation else self._groups[spec.queue]

    def use_depth(self, terms: Terms) -> bool:
        """Jobs that are short in a limit of their own use up a depth of their own, so they hold up no one."""
        scope = self._plan.rooms.first_short(terms.own_draws) or self.group_of(terms.spec)
        used = self._depth_used[scope] = self._depth_used.get(scope, 0) + 1
        return used <= self._depth

    def owe(self, job: Job, terms: Terms) -> None:
        self._owed.append((job, terms))

    def settle(self) -> None:
        for job, terms in self._owed:
            self._promise(job, terms)
        self._owed.clear()

    def closed_by(self, terms: Terms) -> Obstacle | None:
        """Under `none`, the blocked job that this one may not pass."""
        if self._keeps_line:
            for scope in self._scopes(terms):
                if scope in self.first:
                    return self.obstacle(scope)
        return None

    def not_before(self, terms: Terms) -> int:
        """Under `none`, the last start of the jobs that this one may not pass."""
        now = self._plan.now
        if not self._keeps_line:
            return now
        return max(self._end_of_line.get(scope, now) for scope in self._scopes(terms))

    def obstacle(self, scope: Hashable) -> Obstacle:
        return Obstacle(scope.kind.value if isinstance(scope, Limit) else BEHIND, self.first.get(scope))

    def count(self, holding: Holding) -> None:
        for promise in self.floating:
            promise.count(holding)

    def opening(self, terms: Terms, not_before: int) -> Opening | None:
        """The first that keeps every promise, those at the horizon too."""
        opening = self._outlook.earliest(terms, not_before) if not_before < HORIZON else None
        if opening is None or opening.window.end < HORIZON:
            return opening
        if self._takes_limits_at_horizon(terms):
            return None
        footprint, allowed = terms.footprint, opening.allowed
        room = self._outlook.room(footprint, opening)
        for _, nodes in self.clearing:
            allowed = allowed & ~nodes
        for promise in self.floating:
            if promise.start == AT_HORIZON and promise.room is not None:
                leftover = promise.leftover(self._plan.state, footprint.slots(room, allowed), ())
                room = np.minimum(room, leftover)
        return opening if select(footprint, footprint.slots(room, allowed), opening.model_caps) else None

    def sooner(self, job: Job, private: Terms, shared: Terms) -> Terms:
        """The terms on which a job that may use either would start first."""
        self.settle()

        def start(terms: Terms) -> int:
            opening = self.opening(terms, self.not_before(terms))
            return opening.window.start if opening else HORIZON

        # A full quota mostly settles it, and spares a search of the nodes.
        in_quota = self._outlook.earliest_in_limits(private.draws, private.duration, self._plan.now)
        if in_quota is None or in_quota > (as_shared := start(shared)):
            return shared
        if (soonest := start(private)) == HORIZON or soonest > as_shared:
            return shared
        if self._keeps_line and not self._plan.rooms.first_short(shared.own_draws):
            self._stand_in_line(job, self.group_of(job.spec), soonest)
        return private

    def _stand_in_line(self, job: Job, scope: Hashable, until: int) -> None:
        self.first.setdefault(scope, job.job_id)
        self._end_of_line[scope] = until

    def _takes_limits_at_horizon(self, terms: Terms) -> bool:
        return terms.duration == HORIZON and any(
            promise.draws and not promise.leaves_room_in_limits(terms.draws, ()) for promise in self.floating
        )

    def _scopes(self, terms: Terms) -> list[Hashable]:
        return [*(limit for limit, _ in terms.own_draws), self.group_of(terms.spec)]

    def _promise(self, job: Job, terms: Terms) -> None:
        group = self.group_of(terms.spec)
        if not (terms.own_draws or self._has_promises_left(group)):
            return
        window = self._outlook.reserved.window_from_now(terms)
        # A job for a later occurrence must not take the only promise from those that could use this one.
        if window is None and self._backfill is not _CONSERVATIVE:
            return
        if (short := self._own_limits_short(terms, window) if window else []) is None:
            return
        scope = short[0].limit if short else group
        if not self._has_promises_left(scope) or (ever := self.nodes_ever_open(terms)) is None:
            return
        if self._backfill is _NONE:
            start = self._plan.now
        elif self.not_before(terms) == HORIZON:
            start = None
        else:
            start = self._promise_limits(terms, short) if short else self._promise_nodes(job, terms)
        if start is None:
            self._fruitless[scope] = self._fruitless.get(scope, 0) + 1
            self._promise_at_horizon(job, terms, scope, short, ever)
        else:
            self._made[scope] = self._made.get(scope, 0) + 1
            self.starts[job.job_id] = start
        if start is not None or self._keeps_line:
            for held in [limit for limit, _ in short] or [group]:
                self._stand_in_line(job, held, HORIZON if start is None else start)

    def _has_promises_left(self, scope: Hashable) -> bool:
        return self._made.get(scope, 0) < self._depth and self._fruitless.get(scope, 0) < _FRUITLESS_SEARCHES

    def _own_limits_short(self, terms: Terms, window: Window) -> list[Draw] | None:
        """The draws on its own limits that have no room. None where it waits on them with no promise."""
        if not terms.own_draws:
            return []
        short = [
            draw
            for draw in terms.own_draws
            if self._outlook.is_short_from_now(draw, window.end)
            or (self._keeps_line and draw.limit in self.first)
        ]
        if short or not terms.by_model:
            return short
        footprint, rooms = terms.footprint, self._outlook.rooms_from_now(terms, window)
        own = Rooms(lambda limit: {} if limit.kind is Kind.POOL else rooms[limit])
        return [] if terms.fits(own, footprint.table.capacity, footprint.usable) else None

    def nodes_ever_open(self, terms: Terms) -> Mask | None:
        """None if it could not start even once everything has ended, so that it must block nobody."""
        state, reserved = self._plan.state, self._outlook.reserved
        closed = reserved.closed_for_good(terms) if reserved.all else []
        if not (closed or terms.by_model):
            return terms.footprint.usable if self._fits_when_idle(terms) else None
        key = Promises, terms, *(booked.reservation.name for booked in closed)
        if key not in state.memo:
            nodes, rooms = terms.footprint.usable, empty_rooms(state, state.pool.ready)
            lost: dict[str, int] = {}
            for booked in closed:
                nodes = nodes & ~booked.nodes
                add(lost, {name: max(0, size - lost.get(name, 0)) for name, size in booked.capacity.items()})
            if terms.tier is SHARED and not terms.spec.preemptible:
                rooms.take(Draw(limit, lost) for limit, _ in terms.draws if limit.kind is Kind.POOL)
            state.memo[key] = nodes if terms.fits(rooms, state.table.capacity, nodes) else None
        return state.memo[key]

    def _fits_when_idle(self, terms: Terms) -> bool:
        """Many jobs share a footprint, and most share their limits, so each is looked at once."""
        state, footprint = self._plan.state, terms.footprint
        if (fits := state.memo.get(key := (Promises, footprint))) is None:
            slots = footprint.slots(state.table.capacity, footprint.usable)
            fits = state.memo[key] = select(footprint, slots, None) is not None
        if (rooms := state.memo.get(Rooms)) is None or len(rooms) > _IDLE_LIMITS_KEPT:
            rooms = state.memo[Rooms] = empty_rooms(state, state.pool.ready)
        return fits and not rooms.first_short(terms.draws)

    def _promise_limits(self, terms: Terms, draws: Sequence[Draw]) -> int | None:
        if self._takes_limits_at_horizon(terms):
            return None
        start = self._outlook.earliest_in_limits(draws, terms.duration, self.not_before(terms))
        if start is not None:
            self._outlook.book(draws, Window(start, min(start + terms.duration, HORIZON), terms.time_limit))
        return start

    def _promise_nodes(self, job: Job, terms: Terms) -> int | None:
        opening = self.opening(terms, self.not_before(terms))
        if opening is None:
            return None
        window = opening.window
        if self._backfill is _CONSERVATIVE:
            self.booked[job.job_id] = book_nodes(self._plan.state, self._outlook, job, terms, opening)
        else:
            self._outlook.book(terms.draws, window)
            room = self._outlook.room(terms.footprint, opening)
            self.floating.append(
                Floating(job.job_id, terms, window.start, room, opening.allowed, opening.model_caps)
            )
        return window.start

    def _promise_at_horizon(
        self, job: Job, terms: Terms, scope: Hashable, short: list[Draw], nodes: Mask
    ) -> None:
        """The job waits for work with no limit. What is older will have ended; what passed it never does.

        Otherwise each of a stream of small jobs could take the same spare room.
        """
        shapes = self._at_horizon.setdefault(scope, set())
        if len(shapes) == _PROMISES_AT_THE_HORIZON or shape_of(job.spec) in shapes:
            return
        shapes.add(shape_of(job.spec))
        plan, state, footprint = self._plan, self._plan.state, terms.footprint
        staying, columns, amounts = endings_of(state.table).endless_after(job.job_id)
        room: Integers | None = None
        if not short:
            room = state.table.capacity.copy()
            np.subtract.at(room.T, columns, amounts.T)
        promise = Floating(job.job_id, terms, AT_HORIZON, room, nodes, None)
        promise.draws = [draw for draw in short or terms.draws if self._outlook.binds(draw.limit)]
        rooms = promise.rooms = empty_rooms(state, state.pool.ready)
        for job_id in set(staying.tolist()) if promise.draws else ():
            rooms.take(holding_of(state, state.jobs[job_id]).debits)
        for holding in filter(promise.is_burdened_by, plan.held):
            promise.count(holding)
        if room is not None and select(footprint, footprint.slots(room, nodes), None) is None:
            # Younger work is everywhere, so the emptiest nodes that would do are left to clear.
            emptiest = Ranking(
                -np.minimum.reduce([room[row] * 16 // amount for row, amount in footprint.needs])
            )
            choice = select(footprint, footprint.slots(state.table.capacity, nodes), None, emptiest) or []
            self.clearing.append(
                (job.job_id, state.table.mask(state.table.nodes[at].name for at, _ in choice))
            )
            promise.room = None
        self.floating.append(promise)
