"""`tenure logs`: what a job has printed."""

import sys
from typing import Annotated

import typer

from ..api.client.waiting import LIVE_STATES, WAITING_STATES
from ..api.schemas.jobs import JobView
from ..domain.text import check_range
from .following import Follower
from .options import Json, connect, text_option
from .output import fail, note, print_json
from .relay import Relay, leave_closed_pipe

app = typer.Typer()


@app.command()
def logs(
    job_id: Annotated[int, typer.Argument(metavar="JOB", show_default=False)],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    attempt: Annotated[int | None, text_option("--attempt", "N", "Only this attempt's, from 1.")] = None,
    rank: Annotated[int | None, text_option("--rank", "N", "Only this member's, from 0.")] = None,
    as_json: Json = False,
) -> None:
    """Print a job's output and errors, each to the matching stream."""
    if follow and as_json:
        raise typer.BadParameter("Give --follow or --json, not both.")
    client = connect()
    job = client.jobs.get(job_id)
    _check(job, attempt, rank, may_come=follow and job.state in LIVE_STATES)
    chunks = client.jobs.output(job_id, attempt=attempt, rank=rank)
    try:
        if follow:
            Follower(client, job_id, sys.stdout, attempt, rank).follow()
        elif as_json:
            print_json(list(chunks))
        else:
            relay = Relay(job_id, sys.stdout, by_line=job.count > 1 and rank is None)
            for chunk in chunks:
                relay.add(chunk)
            relay.finish()
            if job.state in WAITING_STATES:
                note(f"Job {job_id} is waiting. `tenure logs -f {job_id}` waits for its output.")
    except BrokenPipeError:
        leave_closed_pipe()
    except OSError as error:
        fail(f"Cannot write the output: {error.strerror}.")


def _check(job: JobView, attempt: int | None, rank: int | None, *, may_come: bool) -> None:
    if job.command is None:
        fail(f"Job {job.id} is a lease, so Tenure has none of its output.")
    if attempt is not None and not may_come:
        check_range(attempt, "--attempt", 1, job.attempt)
    if rank is not None:
        check_range(rank, "--rank", 0, job.count - 1)
