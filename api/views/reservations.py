"""Reservations and their occurrences."""

from collections.abc import Iterator
from itertools import islice

from ...domain.amounts import add, describe_amounts, is_model
from ...domain.calendar import Occurrence, Repeat
from ...domain.node import NodeState
from ...domain.reservation import Reservation
from ...domain.times import DAY, format_instant, parse_instant, to_datetime, to_seconds
from ...projections.state import State
from ...service.commands.reservations import find_reservation
from ...service.moment import Moment
from ..schemas.common import Page
from ..schemas.queries import NamesQuery
from ..schemas.reservations import OccurrenceView, RepeatBody, ReservationView
from .common import constraint_views, page
from .viewer import Viewer


def reservation_view(moment: Moment, reservation: Reservation) -> ReservationView:
    settings, following = reservation.settings, reservation.next_after(moment.now)
    calendar = settings.calendar
    return ReservationView(
        name=reservation.name,
        id=reservation.reservation_id,
        nodes=list(settings.nodes),
        count=settings.count,
        constraints=constraint_views(settings.constraints),
        start=to_datetime(calendar.start),
        duration=to_seconds(calendar.duration),
        repeat=calendar.repeat and _repeat_view(calendar.repeat),
        projects=list(settings.projects),
        users=list(settings.users),
        force=settings.force,
        state=reservation.state.value,
        occurrence=following and _occurrence_view(reservation, following),
        warnings=list(warnings_about_reservation(moment.state, reservation, moment.now)),
    )


def occurrence_page(name: str, query: NamesQuery, moment: Moment, viewer: Viewer) -> Page[OccurrenceView]:
    """Those still to end. The cursor is a time, so `after` can also look at any later date."""
    reservation = find_reservation(moment.state, name)
    after = max(moment.now, 0 if query.after is None else parse_instant(query.after, "after"))
    coming = reservation.settings.calendar.occurrences(after) if reservation.is_live else ()
    return page(
        list(islice(coming, query.limit + 1)),
        query.limit,
        lambda occurrence: _occurrence_view(reservation, occurrence),
        lambda occurrence: to_datetime(occurrence.end).isoformat().replace("+00:00", "Z"),
    )


def warnings_about_reservation(state: State, reservation: Reservation, now: int) -> Iterator[str]:
    if (following := reservation.next_after(now)) is None:
        return
    nodes = reservation.settings.nodes
    if away := [
        name for name in nodes if name not in state.nodes or state.nodes[name].state is not NodeState.READY
    ]:
        yield f"Reservation {reservation.name} holds nodes that are not ready: {', '.join(away[:10])}."
    if not state.pool.guaranteed:
        return
    # The most is reserved at the start of some occurrence.
    start = max(following.start, now)
    others = [(other, one) for other in state.reservations.values() if (one := other.next_after(start))]
    for instant in sorted({max(one.start, start) for _, one in others if one.start < following.end}):
        taken = {
            name for other, one in others if one.start <= instant < one.end for name in other.settings.nodes
        }
        if short := _short_of_quotas(state, taken, nodes):
            yield (
                f"Reservation {reservation.name} cuts into private quotas: at {format_instant(instant)} "
                f"the other nodes lack {describe_amounts(short)} of what is promised."
            )
            return


def _short_of_quotas(state: State, taken: set[str], own: tuple[str, ...]) -> dict[str, int]:
    left, pool = dict(state.pool.ready), state.pool
    for name in taken:
        if (node := state.nodes.get(name)) and node.state is NodeState.READY:
            add(left, node.capacity, -1)
    held = {resource for name in own if name in state.nodes for resource in state.nodes[name].capacity}
    short = {
        name: most - pool.settings.stretch(name, left.get(name, 0)) for name, most in pool.guaranteed.items()
    }
    short = {name: amount for name, amount in short.items() if amount > 0 and name in held}
    return {name: amount for name, amount in short.items() if not (is_model(name) and "gpu" in short)}


def _repeat_view(repeat: Repeat) -> RepeatBody:
    if repeat.zone is None:
        return RepeatBody(every=to_seconds(repeat.every))
    return RepeatBody(every="day" if repeat.every == DAY else "week", zone=repeat.zone)


def _occurrence_view(reservation: Reservation, occurrence: Occurrence) -> OccurrenceView:
    is_deferred, is_active = occurrence.number in reservation.deferred, occurrence == reservation.current
    return OccurrenceView(
        id=reservation.occurrence_id(occurrence.number),
        start=to_datetime(occurrence.start),
        end=to_datetime(occurrence.end),
        state="deferred" if is_deferred else "active" if is_active else "upcoming",
    )
