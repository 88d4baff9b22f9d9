"""Steering a job that has been submitted."""

from msgspec import structs

from ...domain.errors import Conflict, bad_value
from ...domain.job import Job, Run
from ...domain.job_events import Adjustable, JobChanged, JobState
from ...domain.job_spec import Allocation, JobSpec
from ...domain.times import format_duration
from ...domain.token import Role, Token
from ...scheduler.admission import check_possible, check_priority
from ...scheduler.resizing import resize
from ..transaction import Transaction


def release_job(transaction: Transaction, job: Job, user: str) -> None:
    transaction.change_job(job, job.release(transaction.now, user))


def cancel_job(transaction: Transaction, job: Job, user: str) -> None:
    transaction.change_job(job, job.cancel(transaction.now, user))


def hold_job(transaction: Transaction, job: Job, token: Token) -> None:
    transaction.emit(job.hold(by_admin=token.role is Role.ADMIN and token.user != job.spec.user))


def resume_job(transaction: Transaction, job: Job, token: Token) -> None:
    transaction.emit(job.resume(is_admin=token.role is Role.ADMIN))


def renew_job(transaction: Transaction, job: Job) -> None:
    _check_live(job)
    transaction.liveness.renew(job, transaction.now)


def adjust_job(transaction: Transaction, job: Job, after: Adjustable) -> None:
    state, before = transaction.state, job.adjustable
    if after == before:
        return
    _check_live(job)
    spec = structs.replace(job.spec, **structs.asdict(after))
    if after.priority != before.priority:
        check_priority(state, spec)
    allocations = None
    if (after.time_limit, after.resources) != (before.time_limit, before.resources):
        state.queues[spec.queue].check_limits(spec)
        if job.run:
            allocations = _resize(transaction, job, job.run, spec)
        else:
            check_possible(state, transaction.now, spec)
    transaction.change_job(job, JobChanged(job.job_id, before, after, allocations))


def _resize(transaction: Transaction, job: Job, run: Run, spec: JobSpec) -> tuple[Allocation, ...]:
    if job.state is JobState.STOPPING:
        raise Conflict("job_state", f"Job {job.job_id} is already stopping.", {"state": job.state.value})
    if spec.resources != job.spec.resources and not spec.is_lease:
        raise Conflict(
            "job_state", f"Job {job.job_id} runs a command. Only a lease can be resized as it runs."
        )
    if spec.time_limit is not None and spec.time_limit <= (ran := transaction.now - run.started_at):
        mend = f"has passed: the limit counts from the start, {format_duration(ran)} ago. Give more."
        raise bad_value("time_limit", format_duration(spec.time_limit), mend)
    return resize(transaction.state, transaction.now, job, run, spec)


def _check_live(job: Job) -> None:
    if job.is_finished:
        why = job.outcome.message if job.outcome else ""
        raise Conflict(
            "job_finished", f"Job {job.job_id} has ended as {job.state}. {why}", {"state": job.state.value}
        )
