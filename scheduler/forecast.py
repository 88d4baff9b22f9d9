"""When a waiting job should start: the real pass, made to promise a start to every job ahead of it."""

from datetime import UTC, datetime
from typing import NamedTuple

from ..domain.job import Job
from ..domain.job_events import JobState
from ..domain.policy import Backfill
from ..domain.times import HORIZON, from_datetime
from ..projections.lanes import shape_of
from ..projections.state import State
from .demand import Demand, Terms, demand_of
from .order import Turn
from .passes import Pass
from .plan import Obstacle
from .selection import select

# Long limits can add up to more than a date can say.
_FARTHEST = from_datetime(datetime(9999, 1, 1, tzinfo=UTC))


class Forecast(NamedTuple):
    """Assumes that all run to their limits, and none arrive. `start` is None where that gives no answer."""

    start: int | None
    jobs_ahead: int | None


def forecast(state: State, now: int, job: Job) -> Forecast:
    if job.claim:
        return Forecast(job.claim.start, 0)
    if job.fault:
        return Forecast(None, None)
    demand = demand_of(state, job.spec)
    is_new = job.job_id not in state.jobs
    lane = state.index.lanes.get(shape_of(job.spec))
    is_owned = demand.private or demand.shared
    is_in_line = is_new or (lane and job.job_id in lane.job_ids)
    if demand.gate or job.awaiting or job.state is JobState.HELD or not (is_owned and is_in_line):
        return Forecast(None, None)
    planning = Pass(state, now, job if is_new else None, Backfill.CONSERVATIVE, goes_to_the_end=True)
    promises, ahead = planning.promises, 0
    group = promises.group_of(job.spec)
    for turn, terms in planning.turns():
        if turn.job_id == job.job_id and not _passes_on(planning, turn, terms):
            break
        place = turn.place
        planning.weigh(turn, terms)
        ahead += turn.place > place and promises.group_of(terms.spec) == group
    if not promises.use_depth(demand.shared or demand.terms[0]):
        return Forecast(None, ahead)
    if _may_overflow(state, demand):
        # Nobody can say when a cloud will deliver, and a start on owned nodes would be only the worst case.
        return Forecast(None, ahead)
    promises.settle()
    start = min(_start_on(planning, terms) for terms in (demand.private, demand.shared) if terms)
    return Forecast(start if start < _FARTHEST else None, ahead)


def _may_overflow(state: State, demand: Demand) -> bool:
    offers = demand.rental.offers if demand.rental and state.pool.settings.enabled else ()
    return any(state.providers[offer.provider].settings.enabled for offer in offers)


def _start_on(planning: Pass, terms: Terms) -> int:
    """HORIZON if there is none."""
    promises, footprint = planning.promises, terms.footprint
    opening = promises.opening(terms, promises.not_before(terms))
    # An urgent job closes nodes until it starts, without taking room in the plan.
    for obstacle, nodes in planning.fitting.closed_nodes(terms, opening.window) if opening else ():
        if opening and obstacle.job_id is not None:
            slots = planning.fitting.outlook.slots(footprint, opening.allowed & ~nodes, opening.window)
            if select(footprint, slots, opening.model_caps) is None:
                reopens = promises.starts.get(obstacle.job_id, HORIZON)
                opening = promises.opening(terms, max(reopens, opening.window.start))
    return opening.window.start if opening else HORIZON


def _passes_on(planning: Pass, turn: Turn, terms: Terms) -> bool:
    """Whether this is a turn for private quota that the job cannot use, with its real turn still to come."""
    if turn.is_blocked or terms is turn.demand.shared:
        return False
    found = planning.fitting.fit(planning.job(turn.job_id), terms)
    return isinstance(found, Obstacle) and planning.goes_on_to_shared(turn, terms, found)
