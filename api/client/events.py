"""Calls on the audit trail."""

from collections.abc import Iterator
from typing import Literal

from ..schemas.common import Page
from ..schemas.events import EventView
from .transport import Calls


class Events(Calls):
    def list(
        self, *, after: int | None = None, order: Literal["asc", "desc"] = "asc", limit: int | None = None
    ) -> Iterator[EventView]:
        """The events that follow the position `after` in the given order."""
        return self._transport.pages("/events", Page[EventView], {"after": after, "order": order}, limit)
