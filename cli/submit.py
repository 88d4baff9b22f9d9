"""`tenure submit`: queues a job, or an array, and returns at once."""

from typing import Annotated

import typer

from ..api.schemas.jobs import JobView
from ..domain.arrays import parse_indexes
from ..domain.text import plural
from . import formats
from .command import TAKES_A_COMMAND, CommandOptions, with_command
from .explanations import try_out
from .job_views import describe_array, describe_state, print_grant
from .option_groups import with_option_groups
from .options import Json, Reason, connect
from .output import note, print_json, report, say
from .request import Array, DryRun, JobOptions, array_body, job_body

app = typer.Typer()


@app.command(context_settings=TAKES_A_COMMAND)
@with_option_groups
def submit(
    options: JobOptions,
    how: CommandOptions,
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND]", help="What to run. With none, the job is a lease.", show_default=False
        ),
    ] = None,
    array: Array = None,
    hold: Annotated[
        bool, typer.Option("--hold", help="Keep it from starting until `tenure resume`.")
    ] = False,
    dry_run: DryRun = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Queue a command, or a lease, and return at once."""
    client = connect()
    job = with_command(job_body(client, options, hold=hold), command, how)
    many = None if array is None else array_body(job, array)
    if dry_run:
        if many:
            note(f"This is for the first of {plural(len(parse_indexes(many.indexes, '--array')), 'job')}.")
        if hold:
            note("This is as if it were not held.")
        try_out(client, job, as_json)
    elif many:
        submitted = client.arrays.submit(many, reason=reason)
        report(submitted, as_json, describe_array(submitted))
    else:
        (print_json if as_json else _print_submitted)(client.jobs.submit(job, reason=reason))


def _print_submitted(job: JobView) -> None:
    if job.state == "running":
        print_grant(job, "granted")
        return
    if job.state == "held":
        say(f"Job {job.id} is held until `tenure resume {job.id}`.")
        return
    cause = job.reason or job.end_reason
    say(f"{describe_state(job)} {formats.with_local_times(cause.message) if cause else ''}".strip())
    if job.state == "pending" and job.ttl:
        say(f"Keep it with `tenure renew {job.id}` at least every {formats.duration(job.ttl)}.")
