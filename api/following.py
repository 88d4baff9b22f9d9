"""Events as they happen, as server-sent events.

A follower is only a position. It is handed the next page once it has taken the last, so a slow one costs no
memory, and one that comes back with `Last-Event-ID` misses nothing.
"""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from aiohttp import web
from msgspec import json, structs

from ..domain import limits
from ..domain.errors import Refusal, bad_value
from ..service.moment import Moment
from ..service.reader import At, Reader
from .call import Call
from .parsers.history import parse_range
from .schemas.audit import EventsQuery
from .views.events import event_filter, event_page
from .views.viewer import Viewer

EVENT_STREAM = "text/event-stream"

# Commits within one pause go out together, which bounds what followers cost the reader.
_PAUSE_SECONDS = 0.1
# Proxies drop a connection that says nothing.
_PAUSES_TO_A_HEARTBEAT = 150
_STALLED_SECONDS = 60


class _Batch(NamedTuple):
    text: bytes
    reached: int


async def follow_events(call: Call[EventsQuery]) -> web.StreamResponse:
    """Ends when the token is no longer valid, the server stops, or the follower stalls for a minute."""
    runtime, response = call.runtime, web.StreamResponse()
    after = await runtime.read(partial(_starting_point, call))
    response.content_type = EVENT_STREAM
    response.headers.update({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
    await response.prepare(call.request)
    # An id with no data is no event, but is remembered: a follower that has seen none still resumes here.
    text, pauses = f"retry: 1000\nid: {after}\n\n".encode(), 0
    with suppress(Refusal, ConnectionError):
        while not runtime.is_stopping:
            head, viewer = await runtime.read(partial(_standing, call))
            if after < head:
                query = structs.replace(call.query, after=after, limit=limits.PAGE_ITEMS)
                events, after = await call.ask_reader(viewer, partial(_next_batch, query, head, viewer))
                text += events
            if text and not await _send(call, response, text):
                break
            if after == head:
                await asyncio.sleep(_PAUSE_SECONDS)
                pauses += 1
            text = b": still here\n\n" if pauses and not pauses % _PAUSES_TO_A_HEARTBEAT else b""
    return response


def _starting_point(call: Call[EventsQuery], live: Moment) -> int:
    query, head = call.query, live.state.position
    if query.at is not None or query.order == "desc":
        field, value = ("at", query.at) if query.at is not None else ("order", query.order)
        raise bad_value(field, value, "does not go with following. Leave it out.")
    # Bad filters must be refused before the reply begins.
    event_filter(query, call.viewer(live))
    parse_range(query.since, query.until)
    field, text = "Last-Event-ID", call.request.headers.get("Last-Event-ID", "").strip()
    if not text:
        default = head if query.since is None else 0
        field, text = "after", str(default if query.after is None else query.after)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= head):
        raise bad_value(field, text, f"is not a position in this log, which ends at {head}.")
    return int(text)


def _standing(call: Call[EventsQuery], live: Moment) -> tuple[int, Viewer]:
    live.state.tokens.get(call.token.token_id, call.token).check_valid(live.now)
    return live.state.position, call.viewer(live)


def _next_batch(query: EventsQuery, head: int, viewer: Viewer, reader: Reader) -> _Batch:
    found = event_page(query, reader, At(head), viewer)
    text = b"".join(b"id: %d\ndata: %b\n\n" % (event.position, json.encode(event)) for event in found.items)
    return _Batch(text, head if found.next is None else int(found.next))


async def _send(call: Call[EventsQuery], response: web.StreamResponse, text: bytes) -> bool:
    writing = asyncio.create_task(response.write(text))
    try:
        for _ in range(round(_STALLED_SECONDS / _PAUSE_SECONDS)):
            if (await asyncio.wait([writing], timeout=_PAUSE_SECONDS))[0]:
                writing.result()
                return True
            if call.runtime.is_stopping:
                break
    finally:
        writing.cancel()
    # A graceful close would wait for the same full buffer.
    if transport := call.request.transport:
        transport.abort()
    return False
