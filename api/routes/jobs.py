"""Jobs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...domain.errors import bad_value
from ...domain.job import Job
from ...domain.job_events import LIVE, WAITING, JobState, job_stream
from ...domain.times import parse_instant
from ...service.commands import steering
from ...service.commands.adoption import adopt_job
from ...service.commands.jobs import submit_job
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call, parse_wait
from ..decoding import convert
from ..parsers.jobs import parse_adoption, parse_change, parse_environment, parse_filter, parse_job
from ..routing import SUBMITTERS, Routes
from ..schemas.common import Page
from ..schemas.explanations import DryRunView, WhyView
from ..schemas.jobs import AdoptionBody, JobBody, JobChangeBody, JobView
from ..schemas.queries import JobQuery, JobsQuery, Query, ReadQuery, SubmitQuery, WriteQuery
from ..views.explanations import dry_run_view, why_view
from ..views.jobs import job_by_id, job_page

routes = Routes()

_STATES_BEFORE = {"started": WAITING, "stopped": frozenset({JobState.RUNNING}), "finished": LIVE}


@routes.add(
    "POST /v1/jobs", "Submit a job", JobView, body=JobBody, query=SubmitQuery, roles=SUBMITTERS, status=201
)
async def submit(call: Call[SubmitQuery]) -> object:
    body, seconds = convert(call.document, JobBody), parse_wait(call.query.wait)

    async with call.storing(parse_environment(body)) as key:

        def command(transaction: Transaction) -> int:
            return submit_job(
                transaction, parse_job(body, transaction.state, call.token, key), held=body.hold
            )

        job = await _create(call, command)
    if seconds and job.state in WAITING:
        await wait_while(call, job.id, WAITING, seconds)
        return await call.read(partial(job_by_id, job.id), None)
    return job


@routes.add(
    "POST /v1/jobs/dry-run",
    "Where a job would run, whom it would evict, or why it would not start; writes nothing",
    DryRunView,
    body=JobBody,
    query=Query,
    roles=SUBMITTERS,
)
async def dry_run(call: Call[Query]) -> object:
    body = convert(call.document, JobBody)
    spec = await call.runtime.read(lambda moment: parse_job(body, moment.state, call.token))
    return await call.read(partial(dry_run_view, spec, body.hold), None, from_history=True)


@routes.add("POST /v1/adoptions", "Adopt work that already runs", JobView, body=AdoptionBody, status=201)
async def adopt(call: Call[WriteQuery]) -> object:
    body = convert(call.document, AdoptionBody)
    since = None if body.started_at is None else parse_instant(body.started_at, "started_at")

    def command(transaction: Transaction) -> int:
        return adopt_job(
            transaction, parse_adoption(body, transaction.state, call.token), body.nodes, body.gpus, since
        )

    return await _create(call, command)


@routes.add("GET /v1/jobs", "List jobs", Page[JobView], query=JobsQuery)
async def list_jobs(call: Call[JobsQuery]) -> object:
    wanted = parse_filter(call.query)
    return await call.read(
        partial(job_page, wanted, call.query), call.query.at, from_history=not wanted.states <= LIVE
    )


@routes.add("GET /v1/jobs/{id}", "Read a job, or wait for it", JobView, query=JobQuery)
async def read(call: Call[JobQuery]) -> object:
    job_id, (seconds, states) = call.number("job"), wait_asked_in(call.query)
    if seconds:
        await wait_while(call, job_id, states, seconds)
    return await call.read(partial(job_by_id, job_id), call.query.at)


@routes.add("GET /v1/jobs/{id}/why", "Why a job waits, and when it should start", WhyView)
async def why(call: Call[ReadQuery]) -> object:
    # A forecast plans every job ahead, which must not hold up the writer.
    return await call.read(partial(why_view, call.number("job")), call.query.at, from_history=True)


@routes.add(
    "PATCH /v1/jobs/{id}",
    "Change a job's priority, time limit or size",
    JobView,
    body=JobChangeBody,
    roles=SUBMITTERS,
)
async def change(call: Call[WriteQuery]) -> object:
    def command(transaction: Transaction, job: Job) -> None:
        steering.adjust_job(transaction, job, parse_change(call.document, job, transaction.state))

    return await _steer(call, command)


@routes.add("POST /v1/jobs/{id}/hold", "Keep a waiting job from starting", JobView, roles=SUBMITTERS)
async def hold(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(steering.hold_job, token=call.token))


@routes.add("POST /v1/jobs/{id}/resume", "Let a held job start", JobView, roles=SUBMITTERS)
async def resume(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(steering.resume_job, token=call.token))


@routes.add(
    "POST /v1/jobs/{id}/release", "Complete a running lease; cancel any other job", JobView, roles=SUBMITTERS
)
async def release(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(steering.release_job, user=call.token.user))


@routes.add("POST /v1/jobs/{id}/cancel", "Cancel a job", JobView, roles=SUBMITTERS)
async def cancel(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(steering.cancel_job, user=call.token.user))


@routes.add("POST /v1/jobs/{id}/renew", "Give a lease a fresh ttl", JobView, roles=SUBMITTERS)
async def renew(call: Call[WriteQuery]) -> object:
    return await _steer(call, steering.renew_job)


async def _create(call: Call[Any], command: Callable[[Transaction], int]) -> JobView:
    def reply(moment: Moment, result: int | Repeat) -> JobView:
        return job_by_id(result.number if isinstance(result, Repeat) else result, moment, call.viewer(moment))

    return await call.write(command, reply)


async def _steer(call: Call[Any], command: Callable[[Transaction, Job], None]) -> JobView:
    job_id = call.number("job")

    def steer(transaction: Transaction) -> None:
        job = transaction.job(job_id)
        call.token.check_steers(job_id, job.spec)
        command(transaction, job)

    return await call.write(steer, lambda moment, _: job_by_id(job_id, moment, call.viewer(moment)))


def wait_asked_in(query: JobQuery) -> tuple[float, frozenset[JobState]]:
    """For how many seconds to wait, and while in which states."""
    seconds = parse_wait(query.wait)
    if seconds and query.at is not None:
        raise bad_value("wait", query.wait, "cannot go with at: the past does not change.")
    return seconds, _STATES_BEFORE[query.until]


async def wait_while(call: Call[Any], job_id: int, states: frozenset[JobState], seconds: float) -> None:
    await call.runtime.wait_until(
        job_stream(job_id), lambda moment: moment.job(job_id).state not in states, seconds
    )
