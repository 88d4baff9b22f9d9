"""Submitting and steering jobs."""

from ...domain import limits
from ...domain.errors import Conflict, bad_value, unknown
from ...domain.job import Job
from ...domain.job_events import JobSubmitted
from ...domain.job_spec import JobSpec
from ...domain.project import Project
from ...projections.state import State
from ...scheduler.admission import admit, as_facts
from ...scheduler.explain import obstacles
from ...scheduler.passes import run_pass
from ..scheduling import carry_out
from ..transaction import Transaction


def project_of_job(state: State, name: str) -> Project:
    if name not in state.projects:
        raise unknown("project", name, state.projects)
    return state.projects[name]


def submit_job(transaction: Transaction, spec: JobSpec) -> int:
    state = transaction.state
    project = project_of_job(state, spec.project)
    if spec.priority > (cap := project.settings.max_priority):
        raise bad_value(
            "priority", spec.priority, f"is above the max_priority of {project.name}. Ask for {cap} or less."
        )
    if state.index.waiting_in[project.name] >= (most := limits.PENDING_JOBS_IN_A_PROJECT):
        raise Conflict(
            "too_many_pending",
            f"{project.name} has {most:,} jobs waiting, which is the limit.",
            {"limit": most},
        )
    admit(state, spec)
    return (
        _start_or_refuse(transaction, spec) if spec.refuse_if_busy else create_job(transaction, spec).job_id
    )


def create_job(transaction: Transaction, spec: JobSpec) -> Job:
    job_id = transaction.state.last_job_id + 1
    transaction.emit(JobSubmitted(job_id, spec))
    job = transaction.state.jobs[job_id]
    transaction.liveness.renew(job, transaction.now)
    return job


def _start_or_refuse(transaction: Transaction, spec: JobSpec) -> int:
    """Runs the real pass with the job in its fair place, and creates the job only if that pass starts it."""
    state = transaction.state
    newcomer = Job(state.last_job_id + 1, spec, transaction.now)
    plan = run_pass(state, transaction.now, newcomer)
    if not any(start.job_id == newcomer.job_id for start in plan.starts):
        reasons = obstacles(state, spec)
        detail = " ".join(["This job cannot start now.", *(reason.message for reason in reasons)])
        raise Conflict("busy", detail, {"reasons": [as_facts(reason) for reason in reasons]})
    create_job(transaction, spec)
    carry_out(transaction, plan)
    return newcomer.job_id


def release_job(transaction: Transaction, job: Job, user: str) -> None:
    transaction.change_job(job, job.release(transaction.now, user))


def cancel_job(transaction: Transaction, job: Job, user: str) -> None:
    transaction.change_job(job, job.cancel(transaction.now, user))


def renew_job(transaction: Transaction, job: Job) -> None:
    if job.is_finished:
        why = job.outcome.message if job.outcome else ""
        raise Conflict(
            "job_finished", f"Job {job.job_id} has ended as {job.state}. {why}", {"state": job.state.value}
        )
    transaction.liveness.renew(job, transaction.now)
