"""`tenure events`: the audit trail."""

import json
from collections.abc import Iterable
from itertools import chain
from typing import Annotated

import msgspec
import typer

from ..api.client.events import EventFilters
from ..api.schemas.events import EventView
from . import formats
from .changes import describe_values, differences
from .history import wait_for_history
from .options import At, Json, connect, text_option
from .output import note, print_json, print_table, say
from .values import read_at, read_time

app = typer.Typer()

_LATEST = 50
_HEADINGS = ["POSITION", "TIME", "ACTOR", "TYPE", "STREAM", "DETAILS"]
_LINE = "{:8}  {:19}  {:10}  {:20}  {:16}  {}"


@app.command()
def events(
    since: Annotated[
        str | None, text_option("--since", "TIME", "From this time on, such as '2h ago'.")
    ] = None,
    until: Annotated[str | None, text_option("--until", "TIME", "Before this time.")] = None,
    project: Annotated[str | None, text_option("--project", "NAME", "Of this project or its jobs.")] = None,
    user: Annotated[str | None, text_option("--user", "NAME", "Of this user's jobs and tokens.")] = None,
    actor: Annotated[
        str | None, text_option("--actor", "NAME", "Done by a user, scheduler or system.")
    ] = None,
    job: Annotated[int | None, text_option("--job", "ID", "Of this job.")] = None,
    node: Annotated[str | None, text_option("--node", "NAME", "Of this node, or of work on it.")] = None,
    reservation: Annotated[
        str | None, text_option("--reservation", "NAME", "Of this one or its jobs.")
    ] = None,
    types: Annotated[
        list[str] | None, text_option("--type", "TYPE", "Such as job.started, or job. Repeatable.")
    ] = None,
    after: Annotated[
        int | None,
        typer.Option(metavar="POSITION", min=0, help="All that follow this position; 0 is the start."),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Show at most N.")] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Then show new ones as they happen; --json is one a line.")
    ] = False,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Show the latest 50 events that match, oldest first, or all since a time or a position."""
    if follow and (at or until):
        raise typer.BadParameter("--follow goes on from the present, so it takes neither --at nor --until.")
    wanted = EventFilters(
        project=project, user=user, actor=actor, job=job, node=node, reservation=reservation, type=types
    )
    is_search = any(value is not None for value in wanted.values())
    wanted["since"] = None if since is None else read_time(since, "--since")
    wanted["until"] = None if until is None else read_time(until, "--until")
    when, client = read_at(at), connect()
    if is_search:
        wait_for_history(client)
    if follow:
        when = client.status().position
    is_latest = after is None and since is None
    if is_latest:
        found = list(client.events.list(order="desc", limit=limit or _LATEST, at=when, **wanted))[::-1]
    else:
        found = list(client.events.list(after=after, limit=limit, at=when, **wanted))
    if follow:
        assert isinstance(when, int)
        # A list that was cut short goes on from its last event, so that there is no gap.
        start = found[-1].position if found and not is_latest else when
        _print_each(chain(found, client.events.follow(after=start, **wanted)), as_json)
    elif as_json:
        print_json(found)
    else:
        named = (project, client.projects), (node, client.nodes), (reservation, client.reservations)
        for name, known in named:
            if name and not found:
                known.get(name, at=when)  # A misspelt name is an error, not a quiet history.
        print_table(_HEADINGS, map(_row, found), "No events.")
    if is_latest and limit is None and len(found) == _LATEST and not follow:
        note(f"These are the latest {_LATEST}. Use --limit for more, or --after 0 for all.")


def _print_each(events: Iterable[EventView], as_json: bool) -> None:
    if not as_json:
        say(_LINE.format(*_HEADINGS))
    for event in events:
        if as_json:
            # Escaping all but ASCII keeps control characters from the terminal.
            say(json.dumps(msgspec.to_builtins(event)))
        else:
            say(_LINE.format(*map(str, _row(event))).rstrip())


def _row(event: EventView) -> list[object]:
    # The stream already names the object.
    kind = event.stream.partition(":")[0]
    data = {key: value for key, value in event.data.items() if key not in (kind, f"{kind}_id")}
    data |= {key: value for key, value in data.pop("spec", {}).items() if value}
    changed = ""
    if "before" in data and all(isinstance(data.get(side), dict | None) for side in ("before", "after")):
        before, after = data.pop("before"), data.pop("after")
        if after is None:
            changed = "removed"
        else:
            changed = describe_values(after) if before is None else ", ".join(differences(before, after))
    details = " ".join(filter(None, (describe_values(data), changed, event.reason and f"({event.reason})")))
    actor = event.actor.user or event.actor.kind
    return [event.position, formats.moment(event.time), actor, event.type, event.stream, details]
