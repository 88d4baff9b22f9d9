"""Events, stories, differences, usage and rates."""

from functools import partial

from aiohttp import web

from ...projections.event_index import EventFilter
from ...service.reader import At, Reader
from ..call import Call
from ..following import EVENT_STREAM, follow_events
from ..kinds import RATE
from ..parsers.history import parse_at
from ..routing import Routes
from ..schemas.audit import (
    AuditView,
    DiffQuery,
    DiffView,
    EventsQuery,
    IntervalsQuery,
    IntervalsView,
    StoryQuery,
    StoryView,
    Subject,
)
from ..schemas.common import Page
from ..schemas.events import EventView
from ..schemas.queries import Query
from ..schemas.usage import UsageQuery, UsageView
from ..views.differences import diff_view
from ..views.events import event_filter, event_page
from ..views.intervals import intervals_view
from ..views.stories import story_view
from ..views.usage import usage_csv, usage_view
from ..views.viewer import Viewer
from .settings import add_collection_routes

routes = Routes()
add_collection_routes(routes, RATE)


@routes.add(
    "GET /v1/events",
    f"Search events; the cursor is the position. With `Accept: {EVENT_STREAM}`, follow them",
    Page[EventView],
    query=EventsQuery,
    also=EVENT_STREAM,
)
async def list_events(call: Call[EventsQuery]) -> object:
    if EVENT_STREAM in call.request.headers.get("Accept", "").lower():
        return await follow_events(call)
    is_search = event_filter(call.query, Viewer(call.token.user, None)) != EventFilter()
    return await call.read_log(partial(event_page, call.query), call.query.at, needs_tables=is_search)


def _add_story_route(kind: Subject) -> None:
    path = "/v1/jobs/{id}/story" if kind == "job" else f"/v1/{kind}s/{{name}}/story"

    @routes.add(f"GET {path}", f"What happened to a {kind}, in sentences", StoryView, query=StoryQuery)
    async def _(call: Call[StoryQuery]) -> object:
        name = str(call.number(kind)) if kind == "job" else call.name
        return await call.read_log(partial(story_view, kind, name, call.query), call.query.at)


for _kind in ("job", "node", "project", "reservation"):
    _add_story_route(_kind)


@routes.add("GET /v1/diff", "What differs between two moments", DiffView, query=DiffQuery)
async def diff(call: Call[DiffQuery]) -> object:
    query = call.query
    since, _ = await call.runtime.read(
        lambda live: (parse_at(query.since, live, "since"), parse_at(query.until, live, "until"))
    )
    return await call.read_log(partial(diff_view, since, query.limit), query.until)


@routes.add("GET /v1/usage", "Resource-hours and cost", UsageView, query=UsageQuery, also="text/csv")
async def usage(call: Call[UsageQuery]) -> object:
    if call.query.format == "json":
        return await call.read_log(partial(usage_view, call.query), call.query.at)
    body = await call.read_log(partial(usage_csv, call.query), call.query.at)
    headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
    return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)


@routes.add("GET /v1/intervals", "Which jobs held which nodes when", IntervalsView, query=IntervalsQuery)
async def intervals(call: Call[IntervalsQuery]) -> object:
    return await call.read_log(partial(intervals_view, call.query), call.query.at)


@routes.add("GET /v1/audit", "How far the audit tables have followed the log", AuditView, query=Query)
async def progress(call: Call[Query]) -> object:
    return await call.read_log(_progress, None, needs_tables=False)


def _progress(reader: Reader, at: At, viewer: Viewer) -> AuditView:
    return AuditView(position=reader.stored, head=max(at.position, reader.stored))
