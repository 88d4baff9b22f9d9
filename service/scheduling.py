"""What the writer does of its own accord: meet deadlines, and carry out the plans of passes."""

from ..domain.events import DEADLINE, SCHEDULER, Cause, Origin
from ..projections.state import State
from ..scheduler.passes import SCHEDULER_VERSION
from ..scheduler.plan import Plan
from .liveness import Liveness
from .transaction import Transaction


def next_deadline(state: State, liveness: Liveness) -> int | None:
    times = [state.index.deadlines[0][0]] if state.index.deadlines else []
    if lapse := liveness.first():
        times.append(lapse[0])
    return min(times, default=None)


def meet_deadlines(transaction: Transaction) -> None:
    state, now = transaction.state, transaction.now
    transaction.origin = DEADLINE
    deadlines = state.index.deadlines
    while deadlines and deadlines[0][0] <= now:
        job = state.jobs[deadlines[0][1]]
        transaction.change_job(job, job.meet_deadline(now))
    while (lapse := transaction.liveness.first()) and lapse[0] <= now:
        job = state.jobs[lapse[1]]
        transaction.change_job(job, job.lapse())


def carry_out(transaction: Transaction, plan: Plan) -> None:
    """The aggregates and the nodes check each decision again, so a wrong plan is never stored."""
    state = transaction.state
    transaction.origin = Origin(
        SCHEDULER, Cause("pass", position=state.position, scheduler_version=SCHEDULER_VERSION)
    )
    for start in plan.starts:
        job = state.jobs[start.job_id]
        if not state.table.has_room_for(start.usage):
            raise AssertionError(f"job {job.job_id} does not fit on {start.allocations}")
        transaction.change_job(job, job.start(start.terms.tier, start.allocations, start.terms.time_limit))
