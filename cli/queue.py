"""`tenure queue`: the queues."""

from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from ..api.client import NotFound, QueueBody
from ..api.schemas.queues import QueueOrder, QueueState, QueueView
from ..domain.errors import Conflict
from . import formats
from .batch import for_each
from .options import At, Constraints, Json, Name, Names, Reason, connect, noun, text_option
from .output import print_fields, print_json, print_table, report, say
from .values import (
    only_given,
    read_amounts,
    read_at,
    read_constraint,
    read_delay,
    read_duration,
    read_list,
    read_unset,
)

app = typer.Typer()
verbs = noun(app, "queue", "See and change queues.")


_STATES = {"pause": "paused", "close": "closed", "resume": "running"}
# The setting behind each option.
_FIELDS = {name.replace("_", "-"): name for name in QueueBody.__struct_fields__} | {
    "constraint": "constraints",
    "project": "projects",
    "default-time": "default_time_limit",
    "max-time": "max_time_limit",
    "default": "default_resources",
    "default-per-gpu": "default_resources_per_gpu",
}


@verbs.command("list")
def list_queues(at: At = None, as_json: Json = False) -> None:
    """List the queues, the first to be served at the top."""
    queues = list(connect().queues.list(at=read_at(at)))
    if as_json:
        print_json(queues)
        return
    queues.sort(key=lambda queue: (not queue.urgent, -queue.priority))
    headings = ["QUEUE", "STATE", "PRIORITY", "ORDER", "MAX TIME", "NODES", "PROJECTS", "JOBS"]
    print_table(headings, map(_row, queues), "No queues.")


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show a queue's settings."""
    queue = connect().queues.get(name, at=read_at(at))
    if as_json:
        print_json(queue)
        return
    say(_describe(queue))
    print_fields(
        {
            "jobs": formats.counts(queue.jobs),
            "priority": _priority(queue),
            "order": queue.order,
            "projects": "all" if queue.projects is None else ", ".join(queue.projects) or "none",
            "nodes": queue.nodes,
            "cloud": "rents instances" if queue.cloud else None,
            "constraints": formats.constraints(queue.constraints),
            "default time": formats.duration(queue.default_time_limit),
            "max time": formats.duration(queue.max_time_limit),
            "default": formats.resources(queue.default_resources),
            "default per GPU": formats.resources(queue.default_resources_per_gpu),
            "min size": formats.resources(queue.min_size),
            "max size": formats.resources(queue.max_size),
            "max running per user": queue.max_running_per_user,
            "min run": formats.duration(queue.min_run or None),
        }.items()
    )


@verbs.command("create", help="Create a queue.")
@verbs.command(
    "set", help="Change some of a queue's settings. --project and --constraint replace their lists."
)
def configure(
    context: typer.Context,
    name: Name,
    priority: Annotated[int | None, text_option("--priority", "N", "The higher goes first.")] = None,
    order: Annotated[
        QueueOrder | None, typer.Option(help="The order of its jobs.", show_default=False)
    ] = None,
    urgent: Annotated[
        bool | None, typer.Option("--urgent/--no-urgent", help="Serve it before all others.")
    ] = None,
    state: Annotated[QueueState | None, typer.Option(help="See pause and close.", show_default=False)] = None,
    cloud: Annotated[
        bool | None, typer.Option("--cloud/--no-cloud", help="Rent instances when owned nodes are full.")
    ] = None,
    constraint: Constraints = None,
    project: Annotated[
        list[str] | None, text_option("--project", "NAME", "Open it only to these.", "-p")
    ] = None,
    default_time: Annotated[
        str | None, text_option("--default-time", "DURATION", "For jobs with no limit.")
    ] = None,
    max_time: Annotated[str | None, text_option("--max-time", "DURATION", "The longest time limit.")] = None,
    default: Annotated[
        list[str] | None, text_option("--default", "NAME=N", "For jobs that omit it, such as memory=4GiB.")
    ] = None,
    default_per_gpu: Annotated[
        list[str] | None, text_option("--default-per-gpu", "NAME=N", "The same, for each GPU.")
    ] = None,
    min_size: Annotated[
        list[str] | None, text_option("--min-size", "NAME=N", "The least a job may total.")
    ] = None,
    max_size: Annotated[
        list[str] | None, text_option("--max-size", "NAME=N", "The most, such as gpu=8.")
    ] = None,
    max_running_per_user: Annotated[
        int | None, text_option("--max-running-per-user", "N", "The most jobs that a user may run in it.")
    ] = None,
    min_run: Annotated[
        str | None, text_option("--min-run", "DURATION", "How long its jobs are safe from eviction.")
    ] = None,
    unset: Annotated[
        list[str] | None,
        text_option("--unset", "OPTION", "Return a setting, such as max-time, to its default."),
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    given = {
        "priority": priority,
        "order": order,
        "urgent": urgent,
        "state": state,
        "cloud": cloud,
        "constraints": [msgspec.to_builtins(read_constraint(text)) for text in constraint or ()] or None,
        "projects": read_list(project) or None,
        "default_time_limit": read_duration(default_time, "--default-time"),
        "max_time_limit": read_duration(max_time, "--max-time"),
        "default_resources": read_amounts(default, "--default") or None,
        "default_resources_per_gpu": read_amounts(default_per_gpu, "--default-per-gpu") or None,
        "min_size": read_amounts(min_size, "--min-size") or None,
        "max_size": read_amounts(max_size, "--max-size") or None,
        "max_running_per_user": max_running_per_user,
        "min_run": read_delay(min_run, "--min-run"),
    }
    settings = only_given(given)
    changes = read_unset(unset, _FIELDS, "queue") | settings
    creating = context.info_name == "create"
    queues = connect().queues
    if creating:
        with suppress(NotFound):
            queues.get(name)
            raise Conflict("queue_exists", f"Queue {name} exists. Change it with `tenure queue set`.")
        queue = queues.put(name, msgspec.convert(settings, QueueBody), reason=reason)
    elif changes:
        queue = queues.patch(name, changes, reason=reason)
    else:
        raise typer.BadParameter("Name a setting to change, such as --max-time 12h.")
    report(queue, as_json, f"Queue {queue.name} is {'created' if creating else 'changed'}.")


@verbs.command("resume", help="Let paused or closed queues take and start jobs again.")
@verbs.command("close", help="Take no new jobs. Those that wait still start.")
@verbs.command("pause", help="Start no jobs. New ones are still taken.")
def change_state(context: typer.Context, names: Names, reason: Reason = None, as_json: Json = False) -> None:
    queues, changes = connect().queues, {"state": _STATES[str(context.info_name)]}
    for_each(names, lambda name: queues.patch(name, changes, reason=reason), _describe, as_json)


@verbs.command()
def remove(names: Names, reason: Reason = None, as_json: Json = False) -> None:
    """Remove queues that have no live jobs."""
    queues = connect().queues
    for_each(
        names,
        lambda name: queues.remove(name, reason=reason),
        lambda gone: f"Queue {gone.name} is removed.",
        as_json,
    )


def _describe(queue: QueueView) -> str:
    return f"Queue {queue.name} is {queue.state}."


def _priority(queue: QueueView) -> str:
    return f"{queue.priority}{',urgent' if queue.urgent else ''}"


def _row(queue: QueueView) -> list[object]:
    projects = "all" if queue.projects is None else formats.some(queue.projects) or "none"
    terms = [_priority(queue), queue.order, formats.duration(queue.max_time_limit), queue.nodes, projects]
    return [queue.name, queue.state, *terms, formats.counts(queue.jobs)]
