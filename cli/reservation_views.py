"""Reservations and their occurrences, printed for people."""

from ..api.schemas.reservations import OccurrenceView, ReservationView
from ..domain.text import plural
from . import formats
from .output import print_fields, print_table, say, warn


def describe(reservation: ReservationView) -> str:
    verb = "has" if reservation.state == "ended" else "is"
    return f"Reservation {reservation.name} {verb} {reservation.state}."


def print_reservations(reservations: list[ReservationView]) -> None:
    headings = ["RESERVATION", "STATE", "START", "DURATION", "REPEATS", "NODES", "FOR"]
    if_empty = "No reservations. Book one with `tenure reservation create`."
    print_table(headings, map(_row, reservations), if_empty)


def print_occurrences(occurrences: list[OccurrenceView]) -> None:
    rows = ([one.id, one.state, formats.moment(one.start), formats.moment(one.end)] for one in occurrences)
    print_table(["OCCURRENCE", "STATE", "START", "END"], rows, "No occurrence is still to come.")


def print_reservation(reservation: ReservationView) -> None:
    say(describe(reservation))
    following, count = reservation.occurrence, reservation.count
    meeting = formats.constraints(reservation.constraints)
    print_fields(
        {
            "now" if reservation.state == "active" else "next": following and _describe_occurrence(following),
            "start": None if following else formats.moment(reservation.start),
            "duration": formats.duration(reservation.duration),
            "repeats": _repeats(reservation),
            "nodes": ", ".join(reservation.nodes),
            "picked as": count and f"any {plural(count, 'node')}{f' with {meeting}' if meeting else ''}",
            "for": _people(reservation),
            "forced": "yes" if reservation.force else None,
        }.items()
    )
    warn(map(formats.with_local_times, reservation.warnings))


def _describe_occurrence(occurrence: OccurrenceView) -> str:
    return (
        f"{formats.moment(occurrence.start)} to {formats.moment(occurrence.end)} (occurrence {occurrence.id})"
    )


def _repeats(reservation: ReservationView) -> str:
    if (repeat := reservation.repeat) is None:
        return ""
    every = repeat.every if isinstance(repeat.every, str) else formats.duration(repeat.every)
    return f"every {every}" + (f" ({repeat.zone})" if repeat.zone else "")


def _people(reservation: ReservationView) -> str:
    names = [*reservation.projects, *(f"user {user}" for user in reservation.users)]
    return ", ".join(names) or "nobody (maintenance)"


def _row(reservation: ReservationView) -> list[object]:
    start = formats.moment((reservation.occurrence or reservation).start)
    when = [start, formats.duration(reservation.duration), _repeats(reservation)]
    return [reservation.name, reservation.state, *when, formats.some(reservation.nodes), _people(reservation)]
