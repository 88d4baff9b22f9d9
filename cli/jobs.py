"""`tenure jobs`, `release`, `cancel` and `renew`: following and steering jobs."""

import shlex
from datetime import UTC, datetime
from typing import Annotated

import typer

from ..api.schemas.jobs import JobView
from . import formats
from .batch import for_each
from .options import At, Json, Reason, connect, text_option
from .output import print_fields, print_json, print_table, say
from .values import read_at, read_list

app = typer.Typer()

JobIds = Annotated[list[int], typer.Argument(metavar="JOB", show_default=False)]


@app.command()
def jobs(
    job_id: Annotated[int | None, typer.Argument(metavar="JOB", help="Show this job in detail.")] = None,
    project: Annotated[str | None, text_option("--project", "NAME", "Only this project's.", "-p")] = None,
    user: Annotated[str | None, text_option("--user", "NAME", "Only this user's.", "-u")] = None,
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
        return print_json(job) if as_json else _print_job(job)
    states = read_list(state) or (None if everything else "live")
    order = "desc" if limit else "asc"
    listed = client.jobs.list(
        project=project, user=user, state=states, label=label or (), order=order, limit=limit, at=when
    )
    found = sorted(listed, key=lambda job: job.id)
    if project and not found and when is None:
        client.projects.get(project)  # A misspelt name is an error, not an idle project.
    if as_json:
        return print_json(found)
    now = client.status(at=when).time if isinstance(when, int) else when or datetime.now(UTC)
    return print_table(
        ["JOB", "STATE", "PROJECT", "USER", "NAME", "TIER", "RESOURCES", "TIME", "NODES OR REASON"],
        (_row(job, now) for job in found),
        "No jobs wait or run. --all shows finished ones too." if states == "live" else "No jobs.",
    )


@app.command()
def release(job_ids: JobIds, reason: Reason = None, as_json: Json = False) -> None:
    """Give leases back. One that still waits is cancelled."""
    client = connect()
    for_each(job_ids, lambda job_id: client.jobs.release(job_id, reason=reason), _describe_state, as_json)


@app.command()
def cancel(job_ids: JobIds, reason: Reason = None, as_json: Json = False) -> None:
    """Stop jobs, waiting or running."""
    client = connect()
    for_each(job_ids, lambda job_id: client.jobs.cancel(job_id, reason=reason), _describe_state, as_json)


@app.command()
def renew(job_ids: JobIds, as_json: Json = False) -> None:
    """Start the ttl of leases afresh."""
    for_each(job_ids, connect().jobs.renew, _describe_renewal, as_json)


def print_allocations(job: JobView) -> None:
    print_fields(
        (
            held.node,
            formats.resources(held.resources) + (f"  devices {formats.gpus(held.gpus)}" if held.gpus else ""),
        )
        for held in job.allocations
    )


def _describe_state(job: JobView) -> str:
    return f"Job {job.id} is {job.state}."


def _describe_renewal(job: JobView) -> str:
    if job.ttl is None:
        return f"Job {job.id} has no ttl, so it needs no renewal."
    return f"Job {job.id} is renewed for {formats.duration(job.ttl)}."


def _request(job: JobView) -> str:
    return (f"{job.count} x " if job.count > 1 else "") + formats.resources(job.resources)


def _row(job: JobView, now: datetime) -> list[object]:
    time = formats.elapsed(job.started_at or job.submitted_at, job.ended_at or now)
    cause = job.reason or (job.end_reason if job.state != "completed" else None)
    where = (
        cause.message if cause else formats.some(list(dict.fromkeys(held.node for held in job.allocations)))
    )
    return [job.id, job.state, job.project, job.user, job.name, job.tier, _request(job), time, where]


def _print_job(job: JobView) -> None:
    say(_describe_state(job))
    constraints = (" ".join(filter(None, (c.attribute, c.operator, c.value))) for c in job.constraints)
    print_fields(
        {
            "reason": job.reason and job.reason.message,
            "end reason": job.end_reason and job.end_reason.message,
            "name": job.name,
            "project": job.project,
            "user": job.user,
            "resources": _request(job),
            "constraints": "; ".join(constraints),
            "tier": job.tier,
            "priority": job.priority,
            "time limit": formats.duration(job.time_limit),
            "ttl": formats.duration(job.ttl),
            "labels": formats.pairs(job.labels),
            "command": shlex.join(job.command or ()),
            "external id": job.external_id,
            "submitted": formats.moment(job.submitted_at),
            "started": formats.moment(job.started_at),
            "stops by": formats.moment(None if job.ended_at else job.stop_by),
            "ended": formats.moment(job.ended_at),
            "exit code": job.exit_code,
        }.items()
    )
    if job.allocations:
        say("Allocations:")
        print_allocations(job)
