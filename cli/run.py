"""`tenure run`: queues a command, follows its output, and exits with its code."""

import sys
from contextlib import suppress
from typing import Annotated, TextIO

import typer

from ..api.client import ArrayBody, Client, ClientError, JobBody
from ..api.client.transport import new_key
from ..api.schemas.jobs import JobView
from .command import TAKES_A_COMMAND, CommandOptions, with_command
from .following import Follower
from .job_views import describe_array
from .option_groups import with_option_groups
from .options import Json, Reason, connect, unwind_on_signals
from .output import EXIT_ERROR, fail, note, print_json, warn
from .relay import leave_closed_pipe
from .request import Array, DryRun, JobOptions, array_body, job_body

app = typer.Typer()

# As in a shell.
_EXIT_CANNOT_START = 127


@app.command(context_settings=TAKES_A_COMMAND)
@with_option_groups
def run(
    options: JobOptions,
    how: CommandOptions,
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND", help="What to run.", show_default=False)
    ],
    array: Array = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Queue a command, follow its output, and exit with its code. Ctrl-C cancels it.

    An array's jobs are shown in order, and the first that fails gives the code.
    """
    client = connect()
    job = with_command(job_body(client, options), command, how)
    body = job if array is None else array_body(job, array)
    if dry_run:
        from .explanations import try_out

        try_out(client, job, as_json)
        return
    unwind_on_signals()
    work = _Work(client, body, reason, sys.stderr if as_json else sys.stdout)
    try:
        work.follow()
    except KeyboardInterrupt:
        if work.cancel("Its `tenure run` was interrupted."):
            note("Cancelled. Waiting for it to stop; another Ctrl-C leaves at once.")
            with suppress(BrokenPipeError):
                work.follow_current()
        raise
    except SystemExit:
        work.cancel("Its `tenure run` was told to stop.")
        raise
    except OSError as error:
        work.cancel("Its `tenure run` could not write its output.")
        if isinstance(error, BrokenPipeError):
            leave_closed_pipe()
        fail(f"Cannot write the output, so the job is cancelled: {error.strerror}.")
    if as_json:
        print_json(work.ended[0] if array is None else work.ended)
    raise typer.Exit(next((code for code in map(_exit_code, work.ended) if code), 0))


class _Work:
    """A job or an array, from before it is submitted."""

    def __init__(self, client: Client, body: JobBody | ArrayBody, reason: str | None, stdout: TextIO) -> None:
        self._client, self._body, self._reason, self._stdout = client, body, reason, stdout
        self._key = new_key()
        self._job_ids = range(0)
        self._follower: Follower | None = None
        self.ended: list[JobView] = []

    def follow(self) -> None:
        self._submit()
        is_array = isinstance(self._body, ArrayBody)
        for job_id in self._job_ids:
            self._follower = Follower(self._client, job_id, self._stdout)
            self.ended.append(job := self._follower.follow())
            # A command that exits with a code has said why itself, unless it is one of many.
            is_plain = job.end_reason and job.end_reason.code == "exit_code" and job.count == 1
            if job.state != "completed" and (is_array or not is_plain):
                note(_describe_end(job))

    def follow_current(self) -> None:
        if self._follower:
            self._follower.follow()

    def cancel(self, reason: str) -> bool:
        """Says whether the server has been told."""
        is_array = isinstance(self._body, ArrayBody)
        try:
            # If the reply has not come, repeating the request is the only way to learn the id.
            if not self._job_ids:
                self._submit()
            (self._client.arrays if is_array else self._client.jobs).cancel(self._job_ids[0], reason=reason)
        except ClientError as error:
            mend = (
                f"tenure cancel {'--array ' * is_array}{self._job_ids[0]}" if self._job_ids else "tenure jobs"
            )
            warn([f"{error} The job may go on: run `{mend}`."])
            return False
        return True

    def _submit(self) -> None:
        if isinstance(self._body, JobBody):
            job = self._client.jobs.submit(self._body, reason=self._reason, idempotency_key=self._key)
            self._job_ids = range(job.id, job.id + 1)
            return
        array = self._client.arrays.submit(self._body, reason=self._reason, idempotency_key=self._key)
        self._job_ids = range(array.id, array.id + array.size)
        note(describe_array(array))


def _describe_end(job: JobView) -> str:
    verb = "has" if job.state in ("failed", "expired") else "was"
    return f"Job {job.id} {verb} {job.state}. {job.end_reason.message if job.end_reason else ''}"


def _exit_code(job: JobView) -> int:
    """Never 0 for a job that was stopped, however gracefully it went."""
    if job.state == "completed":
        return 0
    if job.end_reason and job.end_reason.code == "cannot_start":
        return _EXIT_CANNOT_START
    return job.exit_code or EXIT_ERROR
