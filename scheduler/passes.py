"""A scheduling pass: a pure function from state and time to a plan."""

from collections.abc import Iterator, Sequence
from itertools import chain

from ..domain.job import Job
from ..domain.job_events import Claim
from ..domain.policy import Backfill
from ..domain.project import SHARED
from ..projections.lanes import shape_of
from ..projections.state import State
from .claims import honour_claims
from .demand import Demand, Terms, demand_of, demand_of_lane
from .fitting import Fitting
from .fleet import Fleet
from .groups import queue_groups
from .order import Line, Shares, Turn
from .outlook import Outlook
from .plan import STARTS_IN_A_PASS, Obstacle, Plan, Start
from .preemption import preempt
from .promises import Promises
from .prospects import Prospects
from .provisioning import Provisioning
from .rooms import Kind
from .upkeep import Upkeep

# Recorded with each decision. Raise it whenever the same state could lead to another plan.
SCHEDULER_VERSION = 3

_QUOTA_FULL = Obstacle(Kind.PRIVATE_QUOTA.value)
_LAST_STAGE = 3


def run_pass(state: State, now: int, newcomer: Job | None = None) -> Plan:
    return Pass(state, now, newcomer).run(stops_early=True)


class Pass:
    """1. Jobs that others were evicted for take their room.
    2. The rest come up in one total order: see `turns`.
    3. A job starts if it fits and delays no promise.
    4. If not, it evicts others where it may and that lets it start. The pass ends there, and another follows.
    5. If not, it is owed a promise, and the rest of its lane waits behind it.
    6. Those that are left overflow to the cloud, and instances that nobody needs are shut down.

    A `newcomer` is weighed as if it had been submitted. It alone may evict, so that the pass reaches it.
    A pass that `goes_to_the_end` is for looking: it evicts nobody, and gives every job its turn.
    One that is given its `backfill` is a forecast.
    """

    def __init__(
        self,
        state: State,
        now: int,
        newcomer: Job | None = None,
        backfill: Backfill | None = None,
        *,
        goes_to_the_end: bool = False,
    ) -> None:
        self.plan = Plan(state, now)
        self._state, self._newcomer = state, newcomer
        self._goes_to_the_end = goes_to_the_end
        self._is_forecast = backfill is not None
        self._backfill = backfill or state.policy.backfill
        self._is_conservative = self._backfill is Backfill.CONSERVATIVE
        self._keeps_line = self._backfill is Backfill.NONE and not state.reservation_deadlines
        self._stages: list[list[Turn]] = [[], [], [], []]
        self._stage = 0
        self._renters: list[tuple[Demand, Sequence[int]]] = []
        queues = self._line_up()
        self._unblocked = sum(map(len, self._stages))
        outlook = Outlook(self.plan)
        self._groups = queue_groups(state, queues)
        self.promises = Promises(self.plan, outlook, self._backfill, self._groups)
        self.fitting = Fitting(self.plan, outlook, self.promises)
        self._shares = Shares(state, now)
        self.is_over = False

    def run(self, *, stops_early: bool = False) -> Plan:
        """A pass that `stops_early` decides the same, but owes no promise that no later job could delay."""
        plan, prospects = self.plan, None
        # A conservative promise counts towards fair share, which orders the overflow too.
        stops_early &= not (self._is_conservative and self._renters)
        for turn, terms in self.turns():
            self.weigh(turn, terms)
            if self.is_over or not self._unblocked:
                break
            if turn.is_blocked and stops_early and self._stage == _LAST_STAGE:
                prospects = prospects or Prospects(self.fitting, self._stages[_LAST_STAGE])
                if prospects.are_spent():
                    for job_id, lack in prospects.unweighed():
                        plan.obstacles.setdefault(job_id, []).append(lack)
                    break
        if self._state.providers and not (plan.evictions or plan.claims or plan.dropped_claims):
            self._overflow()
        if plan.obstacles and any(start.holding.job.spec.preemptible for start in plan.starts):
            # Someone who is left waiting may have the right to evict what has just started.
            plan.run_again(plan.now)
        return plan

    def turns(self) -> Iterator[tuple[Turn, Terms]]:
        """Urgent queues before the others, and in each, private quota before the shared pool."""
        if self._state.index.claiming:
            honour_claims(self.fitting)
        line = Line(self.plan.now, self._shares, self.job)
        for stage, turns in enumerate(self._stages):
            self._stage = stage
            in_line = self._within_quota(turns) if turns and not stage % 2 else turns
            for turn in line.through(in_line) if in_line else ():
                terms = turn.demand.shared if stage % 2 else turn.demand.private
                assert terms is not None
                yield turn, terms

    def job(self, job_id: int) -> Job:
        return (
            self._newcomer if self._newcomer and self._newcomer.job_id == job_id else self._state.jobs[job_id]
        )

    def weigh(self, turn: Turn, terms: Terms) -> None:
        job = self.job(turn.job_id)
        if turn.is_blocked:
            self._owe(turn, job, terms)
            return
        found = self.fitting.fit(job, terms)
        if isinstance(found, Start):
            self._start(turn, found)
            return
        self.plan.obstacles.setdefault(job.job_id, []).append(found)
        if self.goes_on_to_shared(turn, terms, found):
            turn.close()
            self._stages[self._stage + 1].append(Turn(turn.demand, turn.job_ids, turn.place))
        elif not (self._state.index.preemptible and self._evict_for(turn, job, terms)):
            self._block(turn, job, terms, found)

    def goes_on_to_shared(self, turn: Turn, terms: Terms, obstacle: Obstacle) -> bool:
        """When its private quota has no room, or covers fewer nodes than are open to it as shared work."""
        shared = turn.demand.shared
        if shared is None or terms is shared:
            return False
        if obstacle.code == _QUOTA_FULL.code:
            return True
        if not (terms.by_model or terms.footprint is not shared.footprint):
            return False
        return shared.fits(self.plan.rooms, self.plan.free, shared.footprint.usable)

    def _within_quota(self, turns: list[Turn]) -> list[Turn]:
        """Those whose private quota is full already go on to the shared pool, in whatever order."""
        plan, later = self.plan, self._stages[self._stage + 1]
        within: list[Turn] = []
        for turn in turns:
            private = turn.demand.private
            if private and turn.demand.shared and plan.rooms.first_short(private.draws[:1]):
                plan.obstacles[turn.job_id] = [_QUOTA_FULL]
                later.append(turn)
            else:
                within.append(turn)
        return within

    def _overflow(self) -> None:
        plan, fleet = self.plan, Fleet(self._state, self.plan.now)
        started = {start.holding.job.job_id for start in plan.starts}
        urgent_first: tuple[list[Turn], list[Turn]] = [], []
        for demand, job_ids in self._renters:
            place = next((place for place, job_id in enumerate(job_ids) if job_id not in started), None)
            if place is not None:
                urgent_first[not demand.queue.urgent].append(Turn(demand, job_ids[place:]))
        line = Line(plan.now, self._shares, self.job)
        turns = chain.from_iterable(line.through(turns) for turns in urgent_first)
        saw_every_job = Provisioning(plan, fleet).serve(turns, self.job, self._shares.grant)
        Upkeep(plan, fleet).run(saw_every_job=saw_every_job)
        if plan.cloud.purchases:
            plan.run_again(plan.now)

    def _line_up(self) -> set[str]:
        state, newcomer = self._state, self._newcomer
        turns = [Turn(demand_of_lane(state, lane), lane.job_ids) for lane in state.index.lanes.values()]
        if newcomer:
            lane = state.index.lanes.get(shape_of(newcomer.spec))
            ahead = lane.job_ids if lane else ()
            turns = [turn for turn in turns if turn.job_ids is not ahead]
            turns.append(Turn(demand_of(state, newcomer.spec), [*ahead, newcomer.job_id]))
        queues: set[str] = set()
        for turn in turns:
            demand = turn.demand
            if demand.gate:
                self.plan.obstacles[turn.job_id] = [Obstacle(demand.gate)]
                continue
            if demand.could_rent and state.pool.settings.enabled:
                self._renters.append((demand, turn.job_ids))
            if demand.private or demand.shared:
                self._stages[(0 if demand.queue.urgent else 2) + (demand.private is None)].append(turn)
                queues.add(demand.spec.queue)
        return queues

    def _start(self, turn: Turn, start: Start) -> None:
        self.plan.starts.append(start)
        self.plan.obstacles.pop(turn.job_id, None)
        turn.advance()
        self._unblocked -= not turn.is_open
        self.fitting.hold(start.holding)
        if start.holding.tier is SHARED:
            self._shares.grant(turn.demand.spec)
        if len(self.plan.starts) >= STARTS_IN_A_PASS:
            self._cut_short()

    def _evict_for(self, turn: Turn, job: Job, terms: Terms) -> bool:
        if self._goes_to_the_end or self._newcomer not in (None, job):
            return False
        # A job that found its private quota full may still take it from its own project's lower jobs.
        for tried in dict.fromkeys((terms, turn.demand.private)):
            if tried and (preemption := preempt(self.fitting, job, tried)):
                start, at, self.plan.evictions, awaited, is_at_once = preemption
                self.plan.obstacles.pop(job.job_id)
                if is_at_once:
                    self.plan.starts.append(start)
                else:
                    claim = Claim(tried.tier, start.holding.allocations, at, awaited, start.funnel)
                    self.plan.claims[job.job_id] = claim
                self._cut_short()
                return True
        return False

    def _block(self, turn: Turn, job: Job, terms: Terms, obstacle: Obstacle) -> None:
        turn.is_blocked = True
        self._unblocked -= 1
        if turn.demand.queue.urgent:
            self.fitting.bar_for_urgent(job, terms, obstacle)
        self._owe(turn, job, terms)
        if self._keeps_line:
            self.promises.settle()
            self.is_over = all(group in self.promises.first for group in self._groups.values())

    def _owe(self, turn: Turn, job: Job, terms: Terms) -> None:
        is_planned = self._is_conservative and self.promises.use_depth(terms)
        if is_planned or not self._is_conservative:
            if self._is_forecast and turn.demand.private and terms is not turn.demand.private:
                terms = self.promises.sooner(job, turn.demand.private, terms)
            self.promises.owe(job, terms)
        if self._is_conservative and terms.tier is SHARED and (is_planned or self._goes_to_the_end):
            self._shares.grant(job.spec)
        if is_planned or self._goes_to_the_end:
            turn.advance()
        else:
            turn.close()

    def _cut_short(self) -> None:
        self.is_over = True
        self.plan.run_again(self.plan.now)
