"""Calls on queues, reservations, fair share and the scheduler's settings."""

from collections.abc import Iterator
from datetime import datetime
from typing import Unpack

from ..schemas.common import Page
from ..schemas.queues import QueueBody, QueueView, SchedulerBody, SchedulerView
from ..schemas.reservations import OccurrenceView, ReservationBody, ReservationView
from ..schemas.shares import ShareView
from .calls import Calls, OnlyObject, PlainObjects
from .transport import At, WriteOptions, route


class Scheduler(OnlyObject[SchedulerBody, SchedulerView]):
    _path = "/scheduler"
    _view = SchedulerView


class Queues(PlainObjects[QueueBody, QueueView]):
    _collection = "queues"
    _view = QueueView

    def list(self, *, at: At = None) -> Iterator[QueueView]:
        return self._transport.pages("/queues", Page[QueueView], {"at": at})


class Reservations(PlainObjects[ReservationBody, ReservationView]):
    _collection = "reservations"
    _view = ReservationView

    def list(self, *, at: At = None) -> Iterator[ReservationView]:
        return self._transport.pages("/reservations", Page[ReservationView], {"at": at})

    def occurrences(
        self, name: str, *, after: datetime | str | None = None, limit: int | None = None, at: At = None
    ) -> Iterator[OccurrenceView]:
        """Those that end after `after`, or after now. If it recurs, only `limit` brings them to an end."""
        path = route("reservations", name, "occurrences")
        return self._transport.pages(path, Page[OccurrenceView], {"after": after, "at": at}, limit)

    def defer(
        self, name: str, occurrence: str | None = None, **options: Unpack[WriteOptions]
    ) -> ReservationView:
        """Skips the occurrence with that id, or else the current one, or else the next."""
        path, query = route("reservations", name, "defer"), {"occurrence": occurrence}
        return self._transport.write("POST", path, ReservationView, None, query, **options)

    def release(self, name: str, **options: Unpack[WriteOptions]) -> ReservationView:
        """Ends it early, for good."""
        return self._transport.write(
            "POST", route("reservations", name, "release"), ReservationView, **options
        )


class Shares(Calls):
    def get(self, project: str, *, at: At = None) -> ShareView:
        return self._transport.read(route("shares", project), ShareView, {"at": at})

    def list(self, *, at: At = None) -> Iterator[ShareView]:
        return self._transport.pages("/shares", Page[ShareView], {"at": at})
