"""Booking, changing, deferring and releasing reservations."""

from msgspec import structs

from ...domain.calendar import Occurrence
from ...domain.errors import Conflict, bad_value, not_found
from ...domain.reservation import (
    Reservation,
    ReservationConfigured,
    ReservationEnded,
    ReservationSettings,
    ReservationState,
)
from ...domain.times import format_instant
from ...projections.state import State
from ...scheduler.booking import book
from ..deadlines import advance_reservation
from ..transaction import Transaction
from .jobs import project_of_job


def find_reservation(state: State, name: str) -> Reservation:
    if name not in state.reservations:
        raise not_found("reservation", name, state.reservations)
    return state.reservations[name]


def configure_reservation(transaction: Transaction, name: str, wanted: ReservationSettings) -> None:
    """Booking again under the name of one that is over makes a new reservation, with a new id."""
    state, now = transaction.state, transaction.now
    old = state.reservations.get(name)
    if wanted.count is not None:
        wanted = _with_nodes_of(old, wanted)
    is_past = wanted.calendar.first_ending_after(now) is None
    if old and old.settings == wanted and (is_past or old.state is not ReservationState.RELEASED):
        return
    if is_past:
        mend = "and its duration lie wholly in the past. Give a later start."
        raise bad_value("start", format_instant(wanted.calendar.start), mend)
    for project in wanted.projects:
        project_of_job(state, project)
    old = old if old and old.is_live else None
    settings = wanted if old and _only_adds_people(old.settings, wanted) else book(state, now, name, wanted)
    if old and old.settings.calendar != settings.calendar:
        transaction.emit(old.end_occurrence(now))
    reservation_id = old.reservation_id if old else state.last_reservation_id + 1
    transaction.emit(ReservationConfigured(name, reservation_id, old.settings if old else None, settings))
    advance_reservation(transaction, state.reservations[name])


def defer_occurrence(transaction: Transaction, name: str, occurrence_id: str | None = None) -> None:
    """Skips the named occurrence, or else the one that holds now, or else the next."""
    reservation, now = find_reservation(transaction.state, name), transaction.now
    occurrence = reservation.next_after(now)
    if occurrence is None:
        raise Conflict("reservation_ended", f"Reservation {name} has no occurrence left to defer.")
    if occurrence_id is not None:
        occurrence = _occurrence_by_id(reservation, occurrence_id, now)
    transaction.emit(reservation.defer(occurrence))
    if occurrence == reservation.current:
        transaction.emit(reservation.end_occurrence(now))
    advance_reservation(transaction, reservation)


def release_reservation(transaction: Transaction, name: str) -> None:
    """Ends it for good. Its running jobs go on to their limits."""
    reservation = find_reservation(transaction.state, name)
    if reservation.is_live:
        transaction.emit(reservation.end_occurrence(transaction.now))
        transaction.emit(ReservationEnded(name, released=True))
        advance_reservation(transaction, reservation)


def remove_reservation(transaction: Transaction, name: str) -> None:
    release_reservation(transaction, name)
    reservation = transaction.state.reservations[name]
    transaction.emit(ReservationConfigured(name, reservation.reservation_id, reservation.settings, None))


def _only_adds_people(old: ReservationSettings, wanted: ReservationSettings) -> bool:
    is_same_booking = old == structs.replace(wanted, projects=old.projects, users=old.users)
    return is_same_booking and {*old.projects} <= {*wanted.projects} and {*old.users} <= {*wanted.users}


def _with_nodes_of(old: Reservation | None, wanted: ReservationSettings) -> ReservationSettings:
    """`nodes` beside a `count` can only be the picked ones, read and sent back."""
    picked = old.settings.nodes if old else ()
    if wanted.nodes and set(wanted.nodes) != set(picked):
        raise bad_value("count", wanted.count, "cannot go with nodes. Give one, and null for the other.")
    return structs.replace(wanted, nodes=picked)


def _occurrence_by_id(reservation: Reservation, occurrence_id: str, now: int) -> Occurrence:
    last = occurrence_id.rpartition(".")[2]
    number = int(last) - 1 if last.isascii() and last.isdigit() and len(last) < 10 else -1
    occurrence = reservation.settings.calendar.occurrence(number)
    if not occurrence or reservation.occurrence_id(number) != occurrence_id or occurrence.end <= now:
        raise bad_value("occurrence", occurrence_id, f"is not a coming occurrence of {reservation.name}.")
    return occurrence
