"""`tenure scheduler`: the scheduler's own settings."""

from collections.abc import Mapping
from typing import Annotated

import typer

from ..api.schemas.queues import Backfill, Placement, SchedulerView
from ..domain.amounts import MEMORY, parse_amount
from . import formats
from .options import At, Json, Reason, connect, noun, text_option
from .output import print_fields, print_json, say
from .values import only_given, read_at, read_delay, read_duration

app = typer.Typer()
verbs = noun(app, "scheduler", "See and change how jobs are scheduled.")

DISABLED = "Scheduling is disabled: no job starts until `tenure scheduler enable`. Running ones go on."


@verbs.command()
def show(at: At = None, as_json: Json = False) -> None:
    """Show the settings."""
    (print_json if as_json else _print)(connect().scheduler.get(at=read_at(at)))


@verbs.command("disable", help="Start no job. Running ones go on, and new ones queue.")
@verbs.command("enable", help="Let jobs start.")
def switch(context: typer.Context, reason: Reason = None, as_json: Json = False) -> None:
    _change({"enabled": context.info_name == "enable"}, reason, as_json)


@verbs.command("set")
def change(
    backfill: Annotated[
        Backfill | None, typer.Option(help="Which blocked jobs are promised a start.", show_default=False)
    ] = None,
    backfill_depth: Annotated[
        int | None, text_option("--backfill-depth", "N", "How many jobs `conservative` plans.")
    ] = None,
    placement: Annotated[
        Placement | None, typer.Option(help="How nodes are scored.", show_default=False)
    ] = None,
    half_life: Annotated[
        str | None, text_option("--half-life", "DURATION", "How fast past use fades.")
    ] = None,
    reservation_margin: Annotated[
        str | None, text_option("--reservation-margin", "DURATION", "Idle time before a reservation's edges.")
    ] = None,
    max_grace: Annotated[
        str | None, text_option("--max-grace", "DURATION", "The longest --grace of a job.")
    ] = None,
    max_min_run: Annotated[
        str | None, text_option("--max-min-run", "DURATION", "The longest --min-run of a job.")
    ] = None,
    node_timeout: Annotated[
        str | None, text_option("--node-timeout", "DURATION", "How long an agent may be silent.")
    ] = None,
    output_limit: Annotated[
        str | None, text_option("--output-limit", "SIZE", "The most that is kept of each stream of a member.")
    ] = None,
    output_retention: Annotated[
        str | None, text_option("--output-retention", "DURATION", "How long output outlives its job.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Change some settings."""
    given = {
        "backfill": backfill,
        "backfill_depth": backfill_depth,
        "placement": placement,
        "half_life": read_duration(half_life, "--half-life"),
        "reservation_margin": read_delay(reservation_margin, "--reservation-margin"),
        "max_grace": read_delay(max_grace, "--max-grace"),
        "max_min_run": read_delay(max_min_run, "--max-min-run"),
        "node_timeout": read_duration(node_timeout, "--node-timeout"),
        "output_limit": None
        if output_limit is None
        else parse_amount(MEMORY, output_limit, "--output-limit"),
        "output_retention": read_duration(output_retention, "--output-retention"),
    }
    changes = only_given(given)
    if not changes:
        raise typer.BadParameter("Name a setting to change, such as --backfill conservative.")
    _change(changes, reason, as_json)


def _change(changes: Mapping[str, object], reason: str | None, as_json: bool) -> None:
    (print_json if as_json else _print)(connect().scheduler.patch(changes, reason=reason))


def _print(scheduler: SchedulerView) -> None:
    say("Scheduling is enabled." if scheduler.enabled else DISABLED)
    print_fields(
        {
            "backfill": scheduler.backfill,
            "backfill depth": scheduler.backfill_depth,
            "placement": scheduler.placement,
            "half-life": formats.duration(scheduler.half_life),
            "reservation margin": formats.duration(scheduler.reservation_margin),
            "max grace": formats.duration(scheduler.max_grace),
            "max min-run": formats.duration(scheduler.max_min_run),
            "node time-out": formats.duration(scheduler.node_timeout),
            "output limit": formats.amount(MEMORY, scheduler.output_limit),
            "output retention": formats.duration(scheduler.output_retention),
        }.items()
    )
