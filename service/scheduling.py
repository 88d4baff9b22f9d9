"""Runs passes, and carries out their plans."""

from ..domain.events import SCHEDULER, Cause, Origin
from ..domain.job import Job
from ..domain.job_events import WAITING, JobClaimDropped, JobClaimed
from ..domain.project import RESERVED
from ..projections.state import State
from ..scheduler.passes import SCHEDULER_VERSION, run_pass
from ..scheduler.plan import Holding, Plan
from .instances import carry_out_cloud
from .pass_faults import WrongDecision, set_aside
from .transaction import Transaction

# A pass ends at an eviction, so a few may follow one another before anyone gets a reply.
_PASSES_IN_A_COMMIT = 16
_EVENTS_BEFORE_A_COMMIT = 1000

_RULES = {
    "reclaim": "which took up the private quota of {project}",
    "queue_priority": "whose queue, {queue}, has a higher priority",
    "job_priority": "which has priority {priority}",
}


def schedule(transaction: Transaction) -> int | None:
    """Returns when the next pass is due even if nothing happens."""
    state, now, emitted = transaction.state, transaction.now, len(transaction.records)
    for _ in range(_PASSES_IN_A_COMMIT):
        if not (state.index.lanes or state.index.claiming or state.providers):
            return None
        if (again_at := _run_one_pass(transaction)) != now:
            return again_at
        if len(transaction.records) - emitted >= _EVENTS_BEFORE_A_COMMIT:
            break
    return now


def _run_one_pass(transaction: Transaction) -> int | None:
    try:
        plan = run_pass(transaction.state, transaction.now).first_step()
    except Exception as error:
        return transaction.now if set_aside(transaction, error) else None
    emitted = len(transaction.records)
    try:
        carry_out(transaction, plan)
    except WrongDecision as error:
        return transaction.now if set_aside(transaction, error) else None
    if faults := transaction.cloud_faults:
        return faults.pace(plan.again_at, transaction.now, has_emitted=len(transaction.records) > emitted)
    return plan.again_at


def carry_out(transaction: Transaction, plan: Plan) -> None:
    """The aggregates and the nodes check each decision again, so a wrong plan is never stored."""
    state, now = transaction.state, transaction.now
    transaction.origin = Origin(
        SCHEDULER, Cause("pass", position=state.position, scheduler_version=SCHEDULER_VERSION)
    )
    for job_id in plan.dropped_claims:
        transaction.emit(JobClaimDropped(job_id))
    for job_id, by_job, rule in plan.evictions:
        try:
            job = state.jobs[job_id]
            stop = job.evict(by_job, rule, _eviction_message(state.jobs[by_job], rule), now)
        except Exception as error:
            raise WrongDecision(by_job) from error
        transaction.change_job(job, stop)
    for holding, time_limit, funnel in plan.starts:
        job = state.jobs[holding.job.job_id]
        try:
            _check_room(state, job, holding)
            start = job.start(holding.tier, holding.allocations, time_limit, funnel=funnel)
        except Exception as error:
            raise WrongDecision(job.job_id) from error
        transaction.change_job(job, start)
    for job_id, claim in plan.claims.items():
        transaction.emit(JobClaimed(job_id, claim))
    carry_out_cloud(transaction, plan.cloud)
    for job_id, obstacles in plan.obstacles.items():
        if (job := state.jobs[job_id]).state in WAITING and (note := job.note_wait(obstacles[0].code, now)):
            transaction.emit(note)


def _check_room(state: State, job: Job, holding: Holding) -> None:
    if not holding.usage.fits_in(state.table.free):
        raise AssertionError(f"job {job.job_id} does not fit on {holding.allocations}")
    project = state.projects[job.spec.project]
    # The charge is checked as it is made, but by then the start has been emitted.
    if holding.tier is not RESERVED and (project.private.bounds or project.shared_limit.bounds):
        project.charge(job.job_id, holding.tier, job.spec.charge(holding.allocations))


def _eviction_message(by: Job, rule: str) -> str:
    why = _RULES[rule].format(project=by.spec.project, queue=by.spec.queue, priority=by.spec.priority)
    return f"Evicted for job {by.job_id}, {why}."
