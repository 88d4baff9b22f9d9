"""Calls on the audit trail."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from ..schemas.common import Page
from ..schemas.events import EventView
from .calls import Calls
from .transport import At


class EventFilters(TypedDict, total=False):
    """An event must meet them all. A `type` is such as `job.started`, or `job` for all of a job's."""

    since: datetime | str | None
    until: datetime | str | None
    project: str | None
    user: str | None
    actor: str | None
    job: int | None
    node: str | None
    reservation: str | None
    type: str | list[str] | None


class Events(Calls):
    def list(
        self,
        *,
        after: int | None = None,
        order: Literal["asc", "desc"] = "asc",
        limit: int | None = None,
        at: At = None,
        **filters: Unpack[EventFilters],
    ) -> Iterator[EventView]:
        """The events that follow the position `after` in the given order."""
        query: dict[str, Any] = {"after": after, "order": order, "at": at, **filters}
        return self._transport.pages("/events", Page[EventView], query, limit)

    def follow(self, *, after: int | None = None, **filters: Unpack[EventFilters]) -> Iterator[EventView]:
        """Each event once, as it happens, from `after` or from the first `next`. It outlasts restarts."""
        query: dict[str, Any] = {"after": after, **filters}
        return self._transport.follow("/events", EventView, query)
