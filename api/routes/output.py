"""What a job has printed, and the environment that it was submitted with."""

import asyncio
import time
from functools import partial
from typing import Any, cast

from ...domain.errors import Forbidden
from ...domain.job_events import FINISHED, JobState, job_stream
from ...service.moment import Moment
from ..call import Call, parse_wait
from ..routing import SUBMITTERS, Routes
from ..schemas.agents import Stream
from ..schemas.output import ChunkView, EnvironmentView, OutputView
from ..schemas.queries import OutputQuery, Query

routes = Routes()


@routes.add(
    "GET /v1/jobs/{id}/output", "Read a job's output, or wait for more", OutputView, query=OutputQuery
)
async def output(call: Call[OutputQuery]) -> object:
    job_id, query, runtime = call.number("job"), call.query, call.runtime
    wanted = {name: value for name in ("attempt", "rank") if (value := getattr(query, name)) is not None}
    give_up = time.monotonic() + parse_wait(query.wait)
    while True:
        with runtime.watchers.watching(job_stream(job_id)) as changed:
            # The state first: all of a job's output is stored before it ends.
            state = await runtime.read(partial(_state_for_reader, call, job_id))
            chunks, has_more = await call.side.output(job_id, query.after, query.limit, wanted)
            left = give_up - time.monotonic()
            if chunks or state in FINISHED or left <= 0 or runtime.is_stopping:
                break
            await asyncio.wait([changed], timeout=left)
    items = [
        ChunkView(number=number, attempt=attempt, rank=rank, stream=cast(Stream, stream), data=data)
        for number, attempt, rank, stream, data in chunks
    ]
    return OutputView(items=items, next=items[-1].number if has_more else None, state=state.value)


@routes.add(
    "GET /v1/jobs/{id}/environment",
    "Read the environment of one's own job, until it ends",
    EnvironmentView,
    query=Query,
    roles=SUBMITTERS,
)
async def environment(call: Call[Query]) -> object:
    job_id = call.number("job")

    def key_of(moment: Moment) -> str | None:
        job = moment.job(job_id)
        if job.spec.user != call.token.user:
            raise Forbidden("not_your_job", f"Only {job.spec.user} may read the environment of job {job_id}.")
        call.token.check_steers(job_id, job.spec)
        return None if job.is_finished else job.spec.environment_key

    return EnvironmentView(environment=await call.side.environment(await call.runtime.read(key_of)))


def _state_for_reader(call: Call[Any], job_id: int, moment: Moment) -> JobState:
    job = moment.job(job_id)
    if not call.viewer(moment).sees_command(job.spec):
        raise Forbidden("not_a_member", f"Job {job_id} belongs to project {job.spec.project}.")
    return job.state
