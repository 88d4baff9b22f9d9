"""`tenure jobs`: following jobs."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from .job_views import describe_array, print_job, print_jobs
from .options import At, Json, connect, text_option
from .output import print_json, say
from .values import read_at, read_list

app = typer.Typer()


@app.command()
def jobs(
    job_id: Annotated[int | None, typer.Argument(metavar="JOB", help="Show this job in detail.")] = None,
    project: Annotated[str | None, text_option("--project", "NAME", "Only this project's.", "-p")] = None,
    user: Annotated[str | None, text_option("--user", "NAME", "Only this user's.", "-u")] = None,
    queue: Annotated[str | None, text_option("--queue", "NAME", "Only this queue's.", "-q")] = None,
    array: Annotated[
        int | None, text_option("--array", "ID", "Each job of this array, finished or not.")
    ] = None,
    state: Annotated[
        list[str] | None, text_option("--state", "STATE", "Such as pending,running; or live, or finished.")
    ] = None,
    label: Annotated[list[str] | None, text_option("--label", "KEY[=VALUE]", "Only with this label.")] = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="Finished jobs too.")] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest N.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """List the jobs that wait or run, or show one."""
    when = read_at(at)
    client = connect()
    if job_id is not None:
        job = client.jobs.get(job_id, at=when)
        return print_json(job) if as_json else print_job(job)
    states = read_list(state) or (None if everything or array is not None else "live")
    summary = None if array is None else client.arrays.get(array, at=when)
    order = "desc" if limit else "asc"
    listed = client.jobs.list(
        project=project,
        user=user,
        queue=queue,
        array=array,
        state=states,
        label=label or (),
        order=order,
        limit=limit,
        at=when,
    )
    found = sorted(listed, key=lambda job: job.id)
    if project and not found and when is None:
        client.projects.get(project)  # A misspelt name is an error, not an idle project.
    if queue and not found and when is None:
        client.queues.get(queue)
    if as_json:
        return print_json(found)
    now = client.status(at=when).time if isinstance(when, int) else when or datetime.now(UTC)
    if summary:
        say(describe_array(summary))
    if_empty = "No jobs wait or run. --all shows finished ones too." if states == "live" else "No jobs."
    return print_jobs(found, now, if_empty, fold_arrays=array is None)
