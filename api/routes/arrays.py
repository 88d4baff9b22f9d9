"""Arrays of jobs."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import json, structs

from ...domain import limits
from ...domain.arrays import parse_indexes
from ...domain.errors import bad_value
from ...domain.job import Job
from ...domain.job_events import LIVE, WAITING, JobState
from ...domain.text import check_range
from ...service.commands import steering
from ...service.commands.jobs import submit_array
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call
from ..decoding import convert
from ..parsers.jobs import parse_environment, parse_job
from ..routing import SUBMITTERS, Routes
from ..schemas.arrays import ArrayBody, ArrayView
from ..schemas.common import Page
from ..schemas.queries import ArraysQuery, JobQuery, WriteQuery
from ..views.arrays import array_by_id, array_page
from .jobs import wait_asked_in, wait_while

routes = Routes()


@routes.add(
    "POST /v1/arrays", "Submit an array of jobs", ArrayView, body=ArrayBody, roles=SUBMITTERS, status=201
)
async def submit(call: Call[WriteQuery]) -> object:
    body = convert(call.document, ArrayBody)
    indexes = parse_indexes(body.indexes, "indexes")
    if body.max_running is not None:
        check_range(body.max_running, "max_running", 1, limits.ARRAY_SIZE)
    if body.job.if_busy == "refuse":
        raise bad_value("job.if_busy", "refuse", "is for single jobs. An array queues; a gang starts as one.")
    if len(indexes) * len(json.encode(structs.replace(body.job, environment=None))) > limits.ARRAY_BYTES:
        mend = f"repeats a long request to over {limits.ARRAY_BYTES >> 20} MiB. Put the command in a script."
        raise bad_value("indexes", body.indexes, mend)

    def command(key: str | None, transaction: Transaction) -> int:
        spec = parse_job(body.job, transaction.state, call.token, key)
        return submit_array(transaction, spec, indexes, body.indexes, body.max_running, held=body.job.hold)

    def reply(moment: Moment, result: int | Repeat) -> ArrayView:
        return array_by_id(
            result.number if isinstance(result, Repeat) else result, moment, call.viewer(moment)
        )

    async with call.storing(parse_environment(body.job)) as key:
        return await call.write(partial(command, key), reply)


@routes.add("GET /v1/arrays", "List arrays", Page[ArrayView], query=ArraysQuery)
async def list_arrays(call: Call[ArraysQuery]) -> object:
    return await call.read(partial(array_page, call.query), call.query.at, from_history=True)


@routes.add("GET /v1/arrays/{id}", "Read an array, or wait for all of its jobs", ArrayView, query=JobQuery)
async def read(call: Call[JobQuery]) -> object:
    array_id = call.number("array")
    seconds, states = wait_asked_in(call.query)
    give_up = time.monotonic() + seconds
    while (left := give_up - time.monotonic()) > 0 and not call.runtime.is_stopping:
        if (job_id := await call.runtime.read(partial(_last_job_in, array_id, states))) is None:
            break
        await wait_while(call, job_id, states, left)
    return await call.read(partial(array_by_id, array_id), call.query.at)


@routes.add("POST /v1/arrays/{id}/release", "Release each job of an array", ArrayView, roles=SUBMITTERS)
async def release(call: Call[WriteQuery]) -> object:
    return await _steer(call, LIVE, partial(steering.release_job, user=call.token.user))


@routes.add("POST /v1/arrays/{id}/cancel", "Cancel each job of an array", ArrayView, roles=SUBMITTERS)
async def cancel(call: Call[WriteQuery]) -> object:
    return await _steer(call, LIVE, partial(steering.cancel_job, user=call.token.user))


@routes.add("POST /v1/arrays/{id}/hold", "Hold the waiting jobs of an array", ArrayView, roles=SUBMITTERS)
async def hold(call: Call[WriteQuery]) -> object:
    return await _steer(call, WAITING, partial(steering.hold_job, token=call.token))


@routes.add("POST /v1/arrays/{id}/resume", "Resume the held jobs of an array", ArrayView, roles=SUBMITTERS)
async def resume(call: Call[WriteQuery]) -> object:
    return await _steer(call, frozenset({JobState.HELD}), partial(steering.resume_job, token=call.token))


def _last_job_in(array_id: int, states: frozenset[JobState], moment: Moment) -> int | None:
    members = moment.state.index.in_array.get(array_id, {})
    return max((job_id for job_id, job in members.items() if job.state in states), default=None)


async def _steer(
    call: Call[Any], states: frozenset[JobState], command: Callable[[Transaction, Job], None]
) -> ArrayView:
    array_id = call.number("array")

    def steer(transaction: Transaction) -> None:
        call.token.check_steers(array_id, transaction.array(array_id)[0].spec)
        members = transaction.state.index.in_array.get(array_id, {}).values()
        # Only an admin's hold can make a command refuse, and a refusal must come before any change.
        for job in sorted(members, key=lambda job: (not job.held_by_admin, job.job_id)):
            if job.state in states:
                command(transaction, job)

    return await call.write(steer, lambda moment, _: array_by_id(array_id, moment, call.viewer(moment)))
