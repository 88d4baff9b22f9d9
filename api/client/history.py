"""Calls for stories, differences, usage and rates."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict, Unpack

from ..schemas.audit import AuditView, DiffView, IntervalsView, StoryView, Subject
from ..schemas.common import Page
from ..schemas.usage import RateBody, RateView, UsageView
from .calls import Calls, PlainObjects
from .transport import At, route


class UsageOptions(TypedDict, total=False):
    """As text, `since` and `until` may be a month or a day in `zone`."""

    since: datetime | str | None
    until: datetime | str | None
    zone: str | None
    by: list[str] | None
    project: str | None
    user: str | None
    queue: str | None
    tier: str | None
    node: str | None
    model: str | None
    constraint: list[str] | None
    at: At


class History(Calls):
    def story(
        self,
        kind: Subject,
        name: str | int,
        *,
        limit: int | None = None,
        before: int | None = None,
        at: At = None,
    ) -> StoryView:
        query = {"limit": limit, "before": before, "at": at}
        return self._transport.read(route(f"{kind}s", name, "story"), StoryView, query)

    def diff(self, since: At, until: At = None, *, limit: int | None = None) -> DiffView:
        return self._transport.read("/diff", DiffView, {"since": since, "until": until, "limit": limit})

    def usage(self, **options: Unpack[UsageOptions]) -> UsageView:
        query: dict[str, Any] = {**options}
        return self._transport.read("/usage", UsageView, query)

    def usage_csv(self, **options: Unpack[UsageOptions]) -> bytes:
        query: dict[str, Any] = {**options, "format": "csv"}
        return self._transport.download("/usage", query)

    def intervals(
        self,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        *,
        nodes: list[str] | None = None,
        project: str | None = None,
        limit: int | None = None,
        at: At = None,
    ) -> IntervalsView:
        query = {"since": since, "until": until, "node": nodes, "project": project, "limit": limit, "at": at}
        return self._transport.read("/intervals", IntervalsView, query)

    def progress(self) -> AuditView:
        return self._transport.read("/audit", AuditView, {})


class Rates(PlainObjects[RateBody, RateView]):
    _collection = "rates"
    _view = RateView

    def list(self, *, at: At = None) -> Iterator[RateView]:
        return self._transport.pages("/rates", Page[RateView], {"at": at})
