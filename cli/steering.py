"""`tenure release`, `cancel`, `hold`, `resume`, `renew` and `change`: steering jobs."""

from typing import Annotated

import typer

from ..api.client import Invalid
from ..api.schemas.jobs import JobView
from . import formats
from .batch import for_each
from .job_views import describe_array, describe_state
from .options import Cpu, Disk, Gpu, Json, Memory, Reason, Resource, connect, text_option
from .output import note
from .values import only_given, read_duration, read_resources

app = typer.Typer()

JobIds = Annotated[list[int], typer.Argument(metavar="JOB", show_default=False)]


@app.command("resume", help="Let held jobs start.")
@app.command("hold", help="Keep waiting jobs from starting. They keep their place.")
@app.command("cancel", help="Stop jobs, waiting or running.")
@app.command("release", help="Give leases back. One that still waits is cancelled.")
def steer(
    context: typer.Context,
    ids: JobIds,
    array: Annotated[
        bool, typer.Option("--array", help="The ids are of arrays: act on all their jobs.")
    ] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    verb = str(context.info_name)
    client = connect()
    if array:
        for_each(ids, lambda one: getattr(client.arrays, verb)(one, reason=reason), describe_array, as_json)
        return

    def steer_job(job_id: int) -> JobView:
        job: JobView = getattr(client.jobs, verb)(job_id, reason=reason)
        if job.array and job.array.id == job_id and len(ids) == 1:
            note(f"This is only the first job of its array. For all, run `tenure {verb} --array {job_id}`.")
        return job

    for_each(ids, steer_job, describe_state, as_json)


@app.command()
def renew(job_ids: JobIds, as_json: Json = False) -> None:
    """Start the ttl of leases afresh."""
    for_each(job_ids, connect().jobs.renew, _describe_renewal, as_json)


@app.command()
def change(
    job_ids: JobIds,
    priority: Annotated[int | None, text_option("--priority", "N", "From 0 to 100.")] = None,
    time: Annotated[
        str | None,
        text_option("--time", "DURATION", "The limit, from the start; +1h for more; or `unlimited`."),
    ] = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Change the priority, time limit or size of jobs. A running lease is resized where it is."""
    given = {"priority": priority, "resources": read_resources(cpu, memory, gpu, disk, resource) or None}
    changes = only_given(given)
    extra = None
    if time is not None and time.strip().startswith("+"):
        extra = read_duration(time.strip()[1:], "--time")
    elif time is not None:
        changes["time_limit"] = None if time.strip().lower() == "unlimited" else read_duration(time, "--time")
    if not (changes or extra):
        raise typer.BadParameter("Name something to change, such as --priority 40 or --time +1h.")
    jobs = connect().jobs

    def change_job(job_id: int) -> JobView:
        if extra:
            if (limit := jobs.get(job_id).time_limit) is None:
                raise Invalid("no_time_limit", f"Job {job_id} has no time limit to add to. Leave out the +.")
            changes["time_limit"] = limit + extra
        return jobs.change(job_id, changes, reason=reason)

    for_each(job_ids, change_job, _describe_change, as_json)


def _describe_renewal(job: JobView) -> str:
    if job.ttl is None:
        return f"Job {job.id} has no ttl, so it needs no renewal."
    return f"Job {job.id} is renewed for {formats.duration(job.ttl)}."


def _describe_change(job: JobView) -> str:
    limit = f"for {formats.duration(job.time_limit)}" if job.time_limit else "with no time limit"
    request = formats.describe_request(job.resources, job.count)
    return f"Job {job.id} is {job.state}: {request} {limit}, at priority {job.priority}."
