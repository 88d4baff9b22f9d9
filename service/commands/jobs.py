"""Submitting jobs and arrays."""

from collections.abc import Sequence

from msgspec import structs

from ...domain import limits
from ...domain.arrays import ArrayMember
from ...domain.dependencies import Dependency
from ...domain.errors import Conflict, Invalid, NotFound, unknown
from ...domain.job import Job
from ...domain.job_events import JobSubmitted
from ...domain.job_spec import JobSpec
from ...domain.project import Project
from ...projections.state import State
from ...scheduler.admission import admit
from ...scheduler.explain import Explainer
from ..moment import Moment
from ..scheduling import carry_out
from ..transaction import Transaction


def project_of_job(state: State, name: str) -> Project:
    if name not in state.projects:
        raise unknown("project", name, state.projects)
    return state.projects[name]


def newcomer_for(moment: Moment, spec: JobSpec, jobs: int = 1) -> tuple[Job, Dependency | None]:
    """Checks a request. Returns the job that it would be, and any dependency that can no longer be met."""
    state = moment.state
    project = project_of_job(state, spec.project)
    waiting = state.index.waiting_in[project.name]
    if waiting + jobs > (most := limits.PENDING_JOBS_IN_A_PROJECT):
        detail = f"{project.name} has {waiting:,} jobs waiting. The limit is {most:,}."
        raise Conflict("too_many_pending", detail, {"limit": most})
    admit(state, moment.now, spec)
    try:
        verdicts = {dependency: moment.verdict(dependency) for dependency in spec.after}
    except NotFound as missing:
        raise Invalid("unknown_dependency", f"after: {missing.detail}", {"field": "after"}) from None
    awaiting = tuple(dependency for dependency, is_met in verdicts.items() if not is_met)
    lost = next((dependency for dependency in awaiting if verdicts[dependency] is False), None)
    return Job(state.last_job_id + 1, spec, moment.now, awaiting), lost


def submit_job(transaction: Transaction, spec: JobSpec, *, held: bool = False) -> int:
    newcomer, lost = newcomer_for(transaction, spec)
    if spec.refuse_if_busy:
        _start_or_refuse(transaction, newcomer)
    else:
        _enqueue(transaction, spec, newcomer.awaiting, lost, held=held)
    return newcomer.job_id


def submit_array(
    transaction: Transaction,
    spec: JobSpec,
    indexes: Sequence[int],
    written: str,
    max_running: int | None,
    *,
    held: bool = False,
) -> int:
    newcomer, lost = newcomer_for(transaction, spec, len(indexes))
    for place, index in enumerate(indexes):
        member = ArrayMember(newcomer.job_id, index, len(indexes), max_running, None if place else written)
        _enqueue(transaction, structs.replace(spec, array=member), newcomer.awaiting, lost, held=held)
    return newcomer.job_id


def create_job(transaction: Transaction, spec: JobSpec, awaiting: tuple[Dependency, ...] = ()) -> Job:
    job_id = transaction.state.last_job_id + 1
    transaction.emit(JobSubmitted(job_id, spec, awaiting))
    job = transaction.state.jobs[job_id]
    transaction.liveness.renew(job, transaction.now)
    return job


def _enqueue(
    transaction: Transaction,
    spec: JobSpec,
    awaiting: tuple[Dependency, ...],
    lost: Dependency | None,
    *,
    held: bool,
) -> None:
    """A lost dependency cancels the job, just as it would have if it had been lost a moment later."""
    job = create_job(transaction, spec, awaiting)
    if lost:
        transaction.change_job(job, job.learn(lost, False))
    elif held:
        transaction.emit(job.hold(by_admin=False))


def _start_or_refuse(transaction: Transaction, newcomer: Job) -> None:
    """Runs the real pass with the job in its fair place, and creates the job only if that pass starts it."""
    explainer = Explainer(transaction.state, transaction.now, newcomer)
    plan = None if newcomer.awaiting else explainer.real_pass.plan
    if not (plan and any(start.holding.job is newcomer for start in plan.starts)):
        reasons = explainer.reasons(newcomer, with_holders=False)
        detail = " ".join(["This job cannot start now.", *(reason.message for reason in reasons)])
        raise Conflict("busy", detail, {"reasons": [reason.as_dict() for reason in reasons]})
    create_job(transaction, newcomer.spec)
    carry_out(transaction, plan)
