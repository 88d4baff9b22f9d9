"""`tenure reservation`: nodes that are kept for some people at some times."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
import typer

from ..api.client import Conflict, NotFound, ReservationBody
from ..api.schemas.reservations import ReservationView
from ..domain import times
from ..domain.errors import bad_value
from . import formats
from .batch import for_each
from .calendars import read_repeat, zone_of
from .options import At, Constraints, Json, Name, Names, Reason, connect, noun, text_option
from .output import print_json
from .reservation_views import describe, print_occurrences, print_reservation, print_reservations
from .values import only_given, read_at, read_constraint, read_duration, read_list, read_time

app = typer.Typer()
verbs = noun(app, "reservation", "Book nodes ahead, once or on a schedule.")


@verbs.command("list")
def list_reservations(at: At = None, as_json: Json = False) -> None:
    """List the reservations, each with its current or next occurrence."""
    found = list(connect().reservations.list(at=read_at(at)))
    (print_json if as_json else print_reservations)(found)


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show one reservation."""
    (print_json if as_json else print_reservation)(connect().reservations.get(name, at=read_at(at)))


@verbs.command()
def occurrences(
    name: Name,
    after: Annotated[
        str | None, text_option("--after", "WHEN", "Those that end after this. Default: now.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Show at most N.")] = 10,
    at: At = None,
    as_json: Json = False,
) -> None:
    """List the coming occurrences."""
    since, when = None if after is None else read_time(after, "--after"), read_at(at)
    found = list(connect().reservations.occurrences(name, after=since, limit=limit, at=when))
    (print_json if as_json else print_occurrences)(found)


@verbs.command("create", help="Book nodes. With no --project or --user it is a maintenance window.")
@verbs.command("set", help="Change a reservation. An option that is a list replaces that list.")
def configure(
    context: typer.Context,
    name: Name,
    nodes: Annotated[
        list[str] | None, text_option("--nodes", "NAMES", "Names, or ranges like 'gpu-[01-04]'.", "--node")
    ] = None,
    count: Annotated[int | None, text_option("--count", "N", "Any N nodes that meet --constraint.")] = None,
    constraint: Constraints = None,
    start: Annotated[
        str | None, text_option("--start", "WHEN", "Such as '2027-03-01 09:00', now or +2h.")
    ] = None,
    duration: Annotated[
        str | None, text_option("--duration", "DURATION", "How long it holds each time.")
    ] = None,
    end: Annotated[str | None, text_option("--end", "WHEN", "In place of --duration.")] = None,
    every: Annotated[str | None, text_option("--every", "PERIOD", "day, week, a duration, or never.")] = None,
    zone: Annotated[
        str | None,
        text_option("--zone", "ZONE", "Whose clocks to follow, such as Europe/Paris. Default: yours."),
    ] = None,
    project: Annotated[list[str] | None, text_option("--project", "NAME", "Whom it is for.", "-p")] = None,
    user: Annotated[list[str] | None, text_option("--user", "NAME", "The same, by user.", "-u")] = None,
    force: Annotated[bool, typer.Option("--force", help="Book over running work.")] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    creating = context.info_name == "create"
    if nodes and (count is not None or constraint):
        raise typer.BadParameter("Give --nodes, or --count with any --constraint, not both.")
    if duration is not None and end is not None:
        raise typer.BadParameter("Give --duration or --end, not both.")
    if creating and not ((nodes or count is not None) and start and (duration or end)):
        raise typer.BadParameter("A booking needs --nodes or --count, --start, and --duration or --end.")
    reservations = connect().reservations
    old = None if creating else reservations.get(name)
    changes = _read_nodes(nodes, count, constraint) | _read_calendar(old, start, duration, end, every, zone)
    if changes or force:
        # Each booking is forced, or not, afresh.
        changes["force"] = force
    people = {"projects": project, "users": user}
    changes |= {key: read_list(names) for key, names in people.items() if names}
    if not changes:
        raise typer.BadParameter("Name a setting to change, such as --duration 4h.")
    with _conflicts_reworded():
        if creating:
            with suppress(NotFound):
                if reservations.get(name).occurrence:
                    mend = "Change it with `tenure reservation set`."
                    raise Conflict("reservation_exists", f"Reservation {name} exists. {mend}")
            body = msgspec.convert(only_given(changes), ReservationBody)
            booked = reservations.put(name, body, reason=reason)
        else:
            booked = reservations.patch(name, changes, reason=reason)
    (print_json if as_json else print_reservation)(booked)


@verbs.command()
def defer(
    name: Name,
    occurrence: Annotated[
        str | None,
        typer.Argument(metavar="[OCCURRENCE]", help="Its id. Default: the current or else the next."),
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Skip one occurrence of a recurring reservation."""
    (print_json if as_json else print_reservation)(
        connect().reservations.defer(name, occurrence, reason=reason)
    )


@verbs.command("remove", help="Release reservations, and take them off the list.")
@verbs.command("release", help="End reservations early, for good. Their running jobs go on.")
def finish(context: typer.Context, names: Names, reason: Reason = None, as_json: Json = False) -> None:
    reservations = connect().reservations
    act = reservations.release if context.info_name == "release" else reservations.remove
    for_each(names, lambda name: act(name, reason=reason), describe, as_json)


def _read_nodes(
    patterns: list[str] | None, count: int | None, constraints: list[str] | None
) -> dict[str, Any]:
    if patterns:
        from ..api.cluster_file.ranges import expand_ranges

        return {"nodes": expand_ranges(",".join(patterns), "--nodes"), "count": None, "constraints": None}
    changes: dict[str, Any] = {} if count is None else {"count": count, "nodes": None}
    if constraints:
        changes["constraints"] = [msgspec.to_builtins(read_constraint(text)) for text in constraints]
    return changes


def _read_calendar(
    old: ReservationView | None,
    start: str | None,
    duration: str | None,
    end: str | None,
    every: str | None,
    zone: str | None,
) -> dict[str, Any]:
    """A time with no offset is read in --zone, or else is local."""
    changes: dict[str, Any] = {}
    clocks = None if zone is None else zone_of(zone)
    old_repeat = old and old.repeat
    if every is not None:
        changes["repeat"] = read_repeat(every, zone, old_repeat and old_repeat.zone)
    elif zone is not None and old_repeat:
        changes["repeat"] = {"zone": zone}
    first = old and old.start
    if start is not None:
        first = read_time(start, "--start", clocks).replace(microsecond=0)
        changes["start"] = first.isoformat()
    if duration is not None:
        changes["duration"] = read_duration(duration, "--duration")
    elif end is not None and first:
        if old_repeat and start is None:
            raise typer.BadParameter("--end needs --start where a reservation recurs. Or give --duration.")
        length = read_time(end, "--end", clocks).replace(microsecond=0) - first
        if length <= timedelta():
            raise bad_value("--end", end, f"is not after the start, {formats.moment(first)}.")
        changes["duration"] = length.total_seconds()
    return changes


@contextmanager
def _conflicts_reworded() -> Generator[None]:
    try:
        yield
    except Conflict as conflict:
        detail = conflict.detail.replace("`force`", "--force")
        if earliest := conflict.facts.get("earliest_start"):
            # Rounded up to the second, so that it does fit if it is given as --start.
            instant = times.from_datetime(datetime.fromisoformat(earliest))
            fitting = times.format_instant(instant + -instant % times.SECOND)
            detail = detail.replace(f"fits is {times.format_instant(instant)}", f"fits is {fitting}")
        raise Conflict(conflict.code, detail, conflict.status) from None
