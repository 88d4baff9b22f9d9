"""Jobs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...domain.errors import bad_value
from ...domain.job import Job
from ...domain.job_events import LIVE, WAITING, JobState, job_stream
from ...domain.times import parse_instant
from ...service.commands import jobs
from ...service.commands.adoption import adopt_job
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call, parse_wait
from ..decoding import convert
from ..parsers.jobs import parse_adoption, parse_filter, parse_job
from ..routing import SUBMITTERS, Routes
from ..schemas.common import Page
from ..schemas.jobs import AdoptionBody, JobBody, JobView
from ..schemas.queries import JobQuery, JobsQuery, SubmitQuery, WriteQuery
from ..views.jobs import job_by_id, job_page

routes = Routes()


@routes.add(
    "POST /v1/jobs", "Submit a job", JobView, body=JobBody, query=SubmitQuery, roles=SUBMITTERS, status=201
)
async def submit(call: Call[SubmitQuery]) -> object:
    body, seconds = convert(call.document, JobBody), parse_wait(call.query.wait)
    job = await _create(
        call, lambda transaction: jobs.submit_job(transaction, parse_job(body, transaction.state, call.token))
    )
    if seconds and job.state in WAITING:
        await _wait_while(call, job.id, WAITING, seconds)
        return await call.read(partial(job_by_id, job.id), None)
    return job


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
    job_id, query = call.number("job"), call.query
    if seconds := parse_wait(query.wait):
        if query.at is not None:
            raise bad_value("wait", query.wait, "cannot go with at: the past does not change.")
        await _wait_while(call, job_id, WAITING if query.until == "started" else LIVE, seconds)
    return await call.read(partial(job_by_id, job_id), query.at)


@routes.add(
    "POST /v1/jobs/{id}/release", "Complete a running lease; cancel any other job", JobView, roles=SUBMITTERS
)
async def release(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(jobs.release_job, user=call.token.user))


@routes.add("POST /v1/jobs/{id}/cancel", "Cancel a job", JobView, roles=SUBMITTERS)
async def cancel(call: Call[WriteQuery]) -> object:
    return await _steer(call, partial(jobs.cancel_job, user=call.token.user))


@routes.add("POST /v1/jobs/{id}/renew", "Give a lease a fresh ttl", JobView, roles=SUBMITTERS)
async def renew(call: Call[WriteQuery]) -> object:
    return await _steer(call, jobs.renew_job)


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


async def _wait_while(call: Call[Any], job_id: int, states: frozenset[JobState], seconds: float) -> None:
    await call.runtime.wait_until(
        job_stream(job_id), lambda moment: moment.job(job_id).state not in states, seconds
    )
