"""`tenure usage`: what was used, and what it cost."""

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from ..api.client.history import UsageOptions
from ..api.schemas.usage import UsageRowView, UsageView
from ..domain.amounts import in_bytes
from ..domain.calendar import check_zone
from ..domain.errors import Refusal, bad_value
from . import formats
from .history import wait_for_history
from .options import At, Constraints, Json, connect, text_option
from .output import note, print_json, print_table, say
from .values import read_at, read_list, read_time

app = typer.Typer()


_MONTH = re.compile(r"([0-9]{4})-(0[1-9]|1[0-2])")


@app.command()
def usage(
    by: Annotated[
        list[str] | None,
        text_option("--by", "WHAT", "project (the default), user, queue, tier, node, model, day or month."),
    ] = None,
    month: Annotated[str | None, text_option("--month", "YYYY-MM", "One whole month.")] = None,
    since: Annotated[str | None, text_option("--since", "TIME", "Such as 2027-03-01 or '7d ago'.")] = None,
    until: Annotated[str | None, text_option("--until", "TIME", "The end, which is left out.")] = None,
    zone: Annotated[
        str | None, text_option("--zone", "ZONE", "Such as Europe/Paris. Default: yours.")
    ] = None,
    project: Annotated[str | None, text_option("--project", "NAME", "Only this project.")] = None,
    user: Annotated[str | None, text_option("--user", "NAME", "Only this user.")] = None,
    queue: Annotated[str | None, text_option("--queue", "NAME", "Only this queue.")] = None,
    tier: Annotated[str | None, text_option("--tier", "TIER", "Only private, shared or reserved.")] = None,
    node: Annotated[str | None, text_option("--node", "NAME", "Only this node.")] = None,
    model: Annotated[str | None, text_option("--model", "MODEL", "Only work that held such GPUs.")] = None,
    constraint: Constraints = None,
    at: At = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, safe for a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Show resource-hours and cost. --constraint tests nodes as they were at the time."""
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    if month and (since or until):
        raise typer.BadParameter("--month takes the place of --since and --until.")
    local = ZoneInfo(_local_zone() if zone is None else check_zone(zone, "--zone"))
    if month:
        since, until = _edges_of(month)
    options = UsageOptions(
        since=_read_edge(since, "--since", local),
        until=_read_edge(until, "--until", local),
        zone=local.key,
        by=read_list(by),
        project=project,
        user=user,
        queue=queue,
        tier=tier,
        node=node,
        model=model,
        constraint=constraint,
        at=read_at(at),
    )
    client = connect()
    wait_for_history(client)
    if as_csv and sys.stdout.isatty():
        for line in client.history.usage_csv(**options).decode().splitlines():
            say(line)
    elif as_csv:
        typer.echo(client.history.usage_csv(**options), nl=False)
    elif as_json:
        print_json(client.history.usage(**options))
    else:
        found = client.history.usage(**options)
        for name, known in ((project, client.projects), (queue, client.queues), (node, client.nodes)):
            if name and not found.rows:
                known.get(name, at=options.get("at"))  # A misspelt name is an error, not an idle project.
        _print_usage(found)


def _local_zone() -> str:
    for name in (os.environ.get("TZ"), str(Path("/etc/localtime").resolve())):
        if name:
            with suppress(Refusal):
                return check_zone(name.removeprefix(":").rpartition("zoneinfo/")[2], "TZ")
            break
    if datetime.now().astimezone().utcoffset():
        note("Your time zone has no IANA name here, so this is in UTC. Choose one with --zone.")
    return "UTC"


def _edges_of(month: str) -> tuple[str, str]:
    match = _MONTH.fullmatch(month.strip())
    if not match:
        raise bad_value("--month", month, "is not a month. Write it like 2027-03.")
    year, number = int(match[1]), int(match[2])
    return match[0], f"{year + number // 12:04}-{number % 12 + 1:02}"


def _read_edge(text: str | None, flag: str, zone: ZoneInfo) -> datetime | str | None:
    if text is None:
        return None
    return text.strip() if _MONTH.fullmatch(text.strip()) else read_time(text, flag, zone)


def _print_usage(found: UsageView) -> None:
    zone, resources = ZoneInfo(found.zone), formats.resource_order(found.hours)
    since, until = (f"{time.astimezone(zone):%Y-%m-%d %H:%M}" for time in (found.since, found.until))
    if found.since < found.until:  # A range that lies ahead is cut to nothing.
        say(f"From {since} to {until}, {found.zone}")
    has_others = any(row.kind != "jobs" for row in found.rows)

    def numbers(hours: Mapping[str, float], cost: float) -> list[str]:
        return [*(_hours(hours.get(name, 0)) for name in resources), f"{cost:,.2f}"]

    rows = [[*row.group.values(), *numbers(row.hours, row.cost), _what(row)] for row in found.rows]
    if len(rows) > 1:
        rows.append(["total", *[" "] * (len(found.by) - 1), *numbers(found.hours, found.cost), " "])
    units = [f"{name.upper()}-{'GiB-' if in_bytes(name) else ''}HOURS" for name in resources]
    headings = [*map(str.upper, found.by), *units, "COST", *(["KIND"] if has_others else [])]
    print_table(headings, (row[: len(headings)] for row in rows), "Nothing was used.")


def _hours(hours: float) -> str:
    return "" if not hours else f"{hours:,.2f}" if hours >= 0.005 else "<0.01"


def _what(row: UsageRowView) -> str:
    return " ".join(filter(None, (row.kind.replace("_", " "), row.reservation)))
