"""`tenure story` and `tenure diff`."""

import time
from typing import Annotated, get_args

import typer

from ..api.client import Client, NotFound
from ..api.schemas.audit import JobChangeView, JobStandingView, PointView, StoryView, Subject
from ..domain import limits
from ..domain.errors import not_found, suggest
from ..domain.text import plural
from . import formats
from .changes import MARKS, describe_values, differences
from .options import At, Json, connect
from .output import note, print_json, print_table, say
from .values import read_at

app = typer.Typer()

_KINDS: tuple[Subject, ...] = get_args(Subject)
# About a second's work for the server.
_FAR_BEHIND = 30_000
_POLL_SECONDS = 0.2

_Limit = Annotated[int, typer.Option(metavar="N", min=1, max=limits.PAGE_ITEMS, help="Show at most N.")]


def wait_for_history(client: Client) -> None:
    """Shows a bar while the server's audit tables are far behind its log."""
    progress = client.history.progress()
    if progress.head - progress.position >= _FAR_BEHIND:
        from .offline import progress_bar

        with progress_bar(task := "The server is catching up its audit tables") as show:
            while progress.head - progress.position >= _FAR_BEHIND:
                show(task, progress.position, progress.head)
                time.sleep(_POLL_SECONDS)
                progress = client.history.progress()


@app.command()
def story(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[KIND] NAME", help="A job's id, or the name of a node, project or reservation."
        ),
    ],
    limit: _Limit = 100,
    before: Annotated[int | None, typer.Option(metavar="POSITION", min=1, help="Go further back.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Tell what happened to a job, a node, a project or a reservation, and who did it."""
    kinds, name = _read_subject(words)
    when, client = read_at(at), connect()
    wait_for_history(client)
    found: list[StoryView] = []
    for kind in kinds:
        try:
            found.append(client.history.story(kind, name, limit=limit, before=before, at=when))
        except NotFound:
            if len(kinds) == 1:
                raise
    if not found:
        raise not_found("node, project or reservation", name)
    if len(found) > 1:
        choices = " or ".join(f"`tenure story {one.kind} {name}`" for one in found)
        raise typer.BadParameter(f"More than one thing has that name. Say {choices}.")
    (print_json if as_json else _print_story)(found[0])


@app.command()
def diff(
    since: Annotated[str, typer.Argument(metavar="T1", help="A log position, or a time such as '2h ago'.")],
    until: Annotated[str, typer.Argument(metavar="[T2]", help="A later one.")] = "now",
    limit: _Limit = 100,
    as_json: Json = False,
) -> None:
    """Show what differs between two moments: settings, use and jobs."""
    first, second, client = read_at(since, "T1"), read_at(until, "T2"), connect()
    wait_for_history(client)
    found = client.history.diff(client.status().position if first is None else first, second, limit=limit)
    if as_json:
        print_json(found)
        return
    say(f"From {_point(found.since)} to {_point(found.until)}:")
    for change in found.changes:
        mark, color = MARKS[change.action]
        say(f"{mark} {change.kind} {change.name}".rstrip(), color)
        if change.action == "update":
            for line in differences(change.before, change.after):
                say(f"    {line}")
        elif settings := describe_values({key: one for key, one in (change.after or {}).items() if one}):
            say(f"    {settings}")
    for job in found.jobs:
        mark, color = MARKS["create" if job.before is None else "update"]
        say(f"{mark} job {job.id} ({job.project}, {job.user}): {_job_change(job)}", color)
    if more := found.jobs_changed - len(found.jobs):
        say(f"  and {plural(more, 'more job')}")
    if found.jobs_passed:
        say(f"{plural(found.jobs_passed, 'job')} came and went in between.")
    elif not (found.changes or found.jobs):
        say("Nothing differs.")


def _read_subject(words: list[str]) -> tuple[tuple[Subject, ...], str]:
    """`job 17`, `job:17` and `17` are the same. A bare name may be of any other kind."""
    kind, _, name = words[0].rpartition(":") if len(words) == 1 else (words[0], "", words[1])
    if len(words) > 2 or (kind and kind not in _KINDS):
        hint = suggest(kind, _KINDS) if kind not in _KINDS else ""
        raise typer.BadParameter(f"Give a job's id, or one of {', '.join(_KINDS)} and a name.{hint}")
    if kind:
        return (kind,), name
    return (_KINDS[:1] if name.isdigit() else _KINDS[1:]), name


def _print_story(told: StoryView) -> None:
    say(formats.with_local_times(told.summary))
    rows = (
        (
            formats.moment(line.time),
            f"{formats.with_local_times(line.text)} [{line.by}{f': {line.reason}' if line.reason else ''}]",
        )
        for line in told.lines
    )
    print_table(["TIME", "WHAT HAPPENED [BY WHOM]"], rows, "Nothing happened before that.")
    if told.earlier:
        note(f"These are the latest {len(told.lines):,}. For earlier ones, add --before {told.earlier}.")


def _point(point: PointView) -> str:
    return f"{formats.moment(point.time)} (position {point.position})" if point.position else "the start"


def _job_change(job: JobChangeView) -> str:
    if job.before is None:
        return f"{_place(job.after)}, {formats.resources(job.after.resources)}"
    before, after = _facts(job.before), _facts(job.after)
    return ", ".join(
        f"{name}{before[name]} -> {after[name]}" for name in before if before[name] != after[name]
    )


def _place(standing: JobStandingView) -> str:
    return f"{standing.state} on {formats.some(standing.nodes)}" if standing.nodes else standing.state


def _facts(standing: JobStandingView) -> dict[str, object]:
    return {
        "": _place(standing),
        "attempt ": standing.attempt,
        "priority ": standing.priority,
        "time limit ": formats.duration(standing.time_limit) or "none",
        "resources ": formats.resources(standing.resources),
    }
