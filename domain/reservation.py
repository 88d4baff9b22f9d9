"""A reservation: nodes that are kept for some people at some times."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .calendar import Calendar, Occurrence
from .constraints import Constraint
from .errors import Conflict
from .events import Event
from .times import Instant


class ReservationState(StrEnum):
    UPCOMING = "upcoming"
    ACTIVE = "active"
    ENDED = "ended"
    RELEASED = "released"
    REMOVED = "removed"


class ReservationSettings(Struct, frozen=True):
    """With a `count`, `nodes` are those that were picked at booking. One for nobody is for maintenance."""

    nodes: tuple[str, ...]
    calendar: Calendar
    count: int | None = None
    constraints: tuple[Constraint, ...] = ()
    projects: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    force: bool = False

    def admits(self, project: str, user: str) -> bool:
        return project in self.projects or user in self.users


class ReservationEvent(Event, frozen=True):
    reservation: str

    @property
    def stream(self) -> str:
        return f"reservation:{self.reservation}"


class ReservationConfigured(ReservationEvent, frozen=True):
    """`before` is None for a new booking, which has a new id. `after` is None when it is removed."""

    TOPIC = "reservation.configured.v1"
    reservation_id: int
    before: ReservationSettings | None
    after: ReservationSettings | None


class OccurrenceEvent(ReservationEvent, frozen=True):
    """`index` is its place in the calendar, from 0."""

    occurrence_id: str
    index: int
    start: Instant
    end: Instant


class OccurrenceStarted(OccurrenceEvent, frozen=True):
    TOPIC = "reservation.occurrence_started.v1"


class OccurrenceEnded(OccurrenceEvent, frozen=True):
    """`end` is when it really ended, which is early if it was deferred or released."""

    TOPIC = "reservation.occurrence_ended.v1"


class OccurrenceDeferred(OccurrenceEvent, frozen=True):
    TOPIC = "reservation.occurrence_deferred.v1"


class ReservationEnded(ReservationEvent, frozen=True):
    TOPIC = "reservation.ended.v1"
    released: bool = False


@dataclass(eq=False)
class Reservation(Aggregate):
    """Occurrences that end by `since` are behind it. `edition` counts its calendars."""

    name: str
    reservation_id: int
    settings: ReservationSettings
    since: int
    state: ReservationState = ReservationState.UPCOMING
    edition: int = 1
    current: Occurrence | None = None
    deferred: tuple[int, ...] = ()

    @classmethod
    def begin(cls, event: ReservationConfigured, time: int) -> Self:
        assert event.after is not None
        return cls(event.reservation, event.reservation_id, event.after, time)

    @property
    def removed(self) -> bool:
        return self.state is ReservationState.REMOVED

    @property
    def is_live(self) -> bool:
        return self.state in (ReservationState.UPCOMING, ReservationState.ACTIVE)

    @property
    def deadline(self) -> int:
        """When `meet_deadline` has something to do."""
        if self.current:
            return self.current.end
        following = self.next_after(self.since)
        return following.start if following else self.since

    def admits(self, project: str, user: str) -> bool:
        return self.settings.admits(project, user)

    def occurrence_id(self, number: int) -> str:
        return f"{self.reservation_id}.{self.edition}.{number + 1}"

    def next_after(self, instant: int) -> Occurrence | None:
        """The occurrence that holds at `instant`, or else the next."""
        return next(self.occurrences(instant), None)

    def occurrences(self, after: int) -> Iterator[Occurrence]:
        if self.is_live:
            for occurrence in self.settings.calendar.occurrences(max(after, self.since)):
                if occurrence.number not in self.deferred:
                    yield occurrence

    def always_interrupts(self, duration: int) -> bool:
        """Whether it recurs with no gap that long."""
        gap = self.settings.calendar.longest_gap()
        return gap is not None and (gap < duration and not self.deferred)

    def meet_deadline(self, now: int) -> ReservationEvent | None:
        """The next step that is due. Of occurrences that passed with no server, only the first is told."""
        if self.current:
            return self.end_occurrence(now) if self.current.end <= now else None
        following = self.next_after(self.since)
        if following is None:
            return ReservationEnded(self.name) if self.is_live else None
        if following.start > now:
            return None
        return OccurrenceStarted(self.name, self.occurrence_id(following.number), *following)

    def end_occurrence(self, now: int) -> OccurrenceEnded | None:
        if self.current is None:
            return None
        number, start, end = self.current
        return OccurrenceEnded(self.name, self.occurrence_id(number), number, start, min(end, now))

    def defer(self, occurrence: Occurrence) -> OccurrenceDeferred | None:
        if self.settings.calendar.repeat is None:
            raise Conflict("not_recurring", f"Reservation {self.name} does not recur. Change its start.")
        if occurrence.number in self.deferred:
            return None
        return OccurrenceDeferred(self.name, self.occurrence_id(occurrence.number), *occurrence)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, OccurrenceStarted):
            self.state = ReservationState.ACTIVE
            self.current = Occurrence(event.index, event.start, event.end)
        elif isinstance(event, OccurrenceEnded):
            self.state, self.current, self.since = ReservationState.UPCOMING, None, time
            self.deferred = tuple(number for number in self.deferred if number >= event.index)
        elif isinstance(event, OccurrenceDeferred):
            self.deferred += (event.index,)
        elif isinstance(event, ReservationEnded):
            self.state = ReservationState.RELEASED if event.released else ReservationState.ENDED
        elif isinstance(event, ReservationConfigured):
            self._configure(event, time)

    def _configure(self, event: ReservationConfigured, time: int) -> None:
        if event.after is None:
            self.state = ReservationState.REMOVED
            return
        if event.before is None or event.before.calendar != event.after.calendar:
            self.edition = 1 if event.before is None else self.edition + 1
            self.state, self.since, self.deferred = ReservationState.UPCOMING, time, ()
        self.reservation_id, self.settings = event.reservation_id, event.after
