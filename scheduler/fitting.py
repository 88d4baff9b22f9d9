"""Finds a place for one job that starts now and keeps every promise: filter, rank, select."""

from collections.abc import Sequence

import numpy as np

from ..domain.job import Job
from ..domain.job_events import Funnel
from ..domain.project import Tier
from ..domain.times import HORIZON
from ..projections.holdings import Integers, Mask
from .demand import Terms
from .floating import Floating
from .footprint import Footprint
from .outlook import Outlook
from .plan import BEHIND, Holding, Obstacle, Plan, Start
from .promises import Promises
from .reserved import Window
from .rooms import Kind, Rooms
from .scoring import allocate, keeps_the_lead, rank
from .selection import select

NODES_FULL = Obstacle("nodes_full")
RESERVED = Obstacle("reserved")
OUTSIDE_OCCURRENCE = Obstacle("outside_occurrence")
_SHORT = {kind: Obstacle(kind.value) for kind in Kind}


class Fitting:
    """The plan, its outlook and its promises, kept in step."""

    def __init__(self, plan: Plan, outlook: Outlook, promises: Promises) -> None:
        self.plan, self.outlook, self.promises = plan, outlook, promises
        self._barred: tuple[Obstacle, Mask] | None = None
        # The last start for which the best of all nodes with room was chosen.
        self._unhindered: tuple[Footprint, Start] | None = None

    def hold(self, holding: Holding) -> None:
        self.plan.hold(holding)
        self.outlook.count(holding)
        self.promises.count(holding)

    def bar_for_urgent(self, job: Job, terms: Terms, obstacle: Obstacle) -> None:
        """Keeps ordinary jobs off the nodes that an urgent one could use, if it waits for nodes."""
        if obstacle == _SHORT[Kind.POOL]:
            waits_for_nodes = self.plan.slots_now(terms.footprint) is None
        else:
            waits_for_nodes = obstacle.code in (NODES_FULL.code, RESERVED.code, BEHIND)
        window = self.outlook.reserved.window(terms, self.plan.now)
        if waits_for_nodes and window and self.promises.nodes_ever_open(terms) is not None:
            nodes = terms.footprint.capable & self.outlook.reserved.open_nodes(terms, window)
            first, barred = self._barred or (Obstacle("urgent_job_waiting", job.job_id), nodes)
            self._barred = first, barred | nodes

    def lack_now(self, terms: Terms) -> Obstacle | None:
        """What is short at this very moment, whatever is promised."""
        return self._lack_in_limits(terms) or (
            NODES_FULL if self.plan.slots_now(terms.footprint) is None else None
        )

    def fit(self, job: Job, terms: Terms) -> Start | Obstacle:
        if lack := self._lack_in_limits(terms):
            return lack
        plan, slots = self.plan, None
        precedent = self._precedent(job, terms)
        if not precedent and (slots := plan.slots_now(terms.footprint)) is None:
            return NODES_FULL
        window = self.outlook.reserved.window(terms, plan.now)
        assert window is not None
        return self.fit_in(job, terms, window, slots=slots, precedent=precedent)

    def fit_in(
        self,
        job: Job,
        terms: Terms,
        window: Window,
        freed: Sequence[Holding] = (),
        slots: Integers | None = None,
        precedent: Start | None = None,
    ) -> Start | Obstacle:
        """Holds from now to the window's end, with the `freed` jobs set aside. The rest only saves work."""
        found = self.room_for(terms, window, freed)
        if isinstance(found, Obstacle):
            return found
        room, allowed, rooms, overlapped = found
        plan, state, footprint = self.plan, self.plan.state, terms.footprint
        is_whole = room is plan.free and allowed is footprint.usable
        is_unhindered = is_whole and not (overlapped or terms.by_model)
        if precedent and is_unhindered:
            start = Start(
                precedent.holding.alike(job, terms.tier, window.end), window.time_limit, precedent.funnel
            )
            self._unhindered = footprint, start
            return start
        if slots is None or not is_whole:
            slots = footprint.slots(room, allowed)
        with_room, broken = int(np.count_nonzero(slots)), None
        model_caps = terms.model_caps(rooms)
        ranking = rank(state, job, footprint, plan.free) if with_room > 1 else None
        while choice := select(footprint, slots, model_caps, ranking):
            holding = Holding(state, job, terms.tier, allocate(state, footprint, choice, room), window.end)
            broken = next((promise for promise in overlapped if not promise.survives(holding, freed)), None)
            if broken is None:
                funnel = Funnel(len(state.nodes), with_room, state.policy.placement.value, footprint.removed)
                start = Start(holding, window.time_limit, funnel)
                self._unhindered = (footprint, start) if is_unhindered else None
                return start
            # The best place breaks a promise. Place that job out of this one's way, and try what is left.
            overlapped.remove(broken)
            room = np.minimum(room, broken.leftover(state, slots, freed))
            slots = footprint.slots(room, allowed)
            with_room = int(np.count_nonzero(slots))
        return Obstacle(BEHIND, broken.job_id) if broken else self._blame(terms, window)

    def room_for(
        self, terms: Terms, window: Window, freed: Sequence[Holding]
    ) -> tuple[Integers, Mask, Rooms, list[Floating]] | Obstacle:
        """The room that lasts, the nodes that are open, the room in limits, and the promises left to keep."""
        promises = self.promises
        promises.settle()
        if closed := promises.closed_by(terms):
            return closed
        overlapped = [promise for promise in promises.floating if promise.start < window.end]
        for promise in overlapped:
            if not freed and promise.is_surely_broken_by(terms.footprint):
                return Obstacle(BEHIND, promise.job_id)
            if promise.draws and not promise.leaves_room_in_limits(terms.draws, freed):
                is_on_limit = promise.room is None and promise.draws[-1].limit.kind is not Kind.POOL
                return Obstacle(promise.draws[0].limit.kind.value if is_on_limit else BEHIND, promise.job_id)
        rooms = self.outlook.rooms_from_now(terms, window, freed)
        if short := rooms.first_short(terms.draws):
            return promises.obstacle(short) if short in promises.first else self.blame_promises(terms)
        allowed = terms.footprint.usable
        for _, nodes in self.closed_nodes(terms, window):
            allowed = allowed & ~nodes
        room = self.outlook.room_from_now(terms.footprint, window.end, freed)
        return room, allowed, rooms, [promise for promise in overlapped if promise.room is not None]

    def closed_nodes(self, terms: Terms, window: Window) -> list[tuple[Obstacle, Mask]]:
        kept = [(RESERVED, booked.nodes) for booked, _ in self.outlook.reserved.in_the_way(terms, window)]
        if (
            self._barred
            and terms.tier is not Tier.RESERVED
            and not self.plan.state.queues[terms.spec.queue].settings.urgent
        ):
            kept.append(self._barred)
        if window.end == HORIZON:
            kept += ((Obstacle(BEHIND, job_id), nodes) for job_id, nodes in self.promises.clearing)
        return kept

    def blame_promises(self, terms: Terms) -> Obstacle:
        """For room that is there now, but not all through the window."""
        first = self.promises.first.get(
            self.promises.group_of(terms.spec), next(iter(self.promises.starts), None)
        )
        return RESERVED if first is None else Obstacle(BEHIND, first)

    def _lack_in_limits(self, terms: Terms) -> Obstacle | None:
        if terms.spec.reservation and not self.outlook.reserved.window_from_now(terms):
            return OUTSIDE_OCCURRENCE
        short = self.plan.rooms.first_short(terms.draws)
        return _SHORT[short.kind] if short else None

    def _precedent(self, job: Job, terms: Terms) -> Start | None:
        """The last start, if ranking every node again would surely give this job the same one."""
        if self._unhindered is None:
            return None
        footprint, start = self._unhindered
        plan, holding = self.plan, start.holding
        if footprint is not terms.footprint or not plan.held or plan.held[-1] is not holding:
            return None
        is_same = keeps_the_lead(plan.state, footprint, holding.job, job) and holding.usage.fits_in(plan.free)
        return start if is_same else None

    def _blame(self, terms: Terms, window: Window) -> Obstacle:
        """Takes away the nodes that are closed to the job, one cause at a time, until it no longer fits."""
        plan, allowed = self.plan, terms.footprint.usable
        if terms.by_model and not terms.fits(plan.rooms, plan.free, allowed):
            own = Rooms(lambda limit: {} if limit.kind is Kind.POOL else plan.rooms[limit])
            if terms.own_draws and not terms.fits(own, plan.state.table.capacity, allowed):
                return _SHORT[terms.own_draws[0].limit.kind]
            return _SHORT[Kind.POOL] if terms.fits(own, plan.free, allowed) else NODES_FULL
        for obstacle, nodes in self.closed_nodes(terms, window):
            allowed = allowed & ~nodes
            if not terms.fits(plan.rooms, plan.free, allowed):
                return obstacle
        return self.blame_promises(terms)
