"""`tenure events`: the audit trail."""

from itertools import takewhile
from typing import Annotated

import typer

from ..api.schemas.events import EventView
from . import formats
from .changes import describe_values, differences
from .options import At, Json, connect
from .output import note, print_json, print_table
from .values import read_at

app = typer.Typer()

_LATEST = 50


@app.command()
def events(
    after: Annotated[
        int | None,
        typer.Option(metavar="POSITION", min=0, help="All that follow this position; 0 is the start."),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Show at most N.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Show the latest 50 events, oldest first."""
    when = read_at(at)
    client = connect()
    last = None if when is None else client.status(at=when).position
    if after is None:
        beyond = None if last is None else last + 1
        found = list(client.events.list(after=beyond, order="desc", limit=limit or _LATEST))[::-1]
    else:
        following = client.events.list(after=after, limit=limit)
        found = list(takewhile(lambda event: last is None or event.position <= last, following))
    if as_json:
        print_json(found)
    else:
        print_table(
            ["POSITION", "TIME", "ACTOR", "TYPE", "STREAM", "DETAILS"], map(_row, found), "No events."
        )
    if after is None and limit is None and len(found) == _LATEST:
        note(f"These are the latest {_LATEST}. Use --limit for more, or --after 0 for all.")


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
