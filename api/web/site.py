"""The routes of the web interface. They are all outside /v1, which takes no cookies."""

from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from aiohttp import web

from ...domain.calendar import check_zone
from ...domain.errors import Refusal, Unauthenticated
from ...service.reader import At, Reader
from ...service.runtime import Runtime
from ...service.side_store import SideStore
from ..call import Call
from ..responses import json_response, status_of
from ..schemas.queries import Query
from ..views.viewer import Viewer
from .events import events_page
from .frame import Frame, Page, Visit, with_offset
from .jobs import job_page, jobs_page
from .output import latest_output
from .overview import overview_page
from .rendering import ASSET_TYPES, asset_response, html_response, render
from .schedule import schedule_page
from .sign_in import SIGN_IN, Door, redirect
from .usage import usage_page

Endpoint = Callable[[web.Request], Awaitable[web.StreamResponse]]

_PAGES: dict[str, Page] = {
    "/": overview_page,
    "/jobs": jobs_page,
    "/schedule": schedule_page,
    "/usage": usage_page,
    "/events": events_page,
}


class Site:
    def __init__(self, runtime: Runtime, side: SideStore) -> None:
        self._runtime, self._side = runtime, side
        self.door = Door(runtime)

    def routes(self) -> list[tuple[str, str, Endpoint]]:
        return [
            *(("GET", path, partial(self._show, page)) for path, page in _PAGES.items()),
            *(("GET", f"/assets/{name}", partial(_asset, name)) for name in ASSET_TYPES),
            ("GET", "/jobs/{id}", partial(self._show, None)),
            ("GET", "/position", self._position),
            ("GET", SIGN_IN, self.door.form),
            ("POST", SIGN_IN, self.door.sign_in),
            ("POST", "/sign-out", self.door.sign_out),
        ]

    async def _position(self, request: web.Request) -> web.Response:
        """Open pages ask for this, and are drawn again only when it has moved."""
        await self.door.token_of(request)
        return json_response(self._runtime.position)

    async def _show(self, page: Page | None, request: web.Request) -> web.Response:
        """With no `page`, it is that of the job in the path."""
        try:
            token = await self.door.token_of(request)
        except Unauthenticated:
            return redirect(f"{SIGN_IN}?{urlencode({'next': request.raw_path})}")
        call, zone = Call(request, self._runtime, self._side, token, Query(), None), _zone_of(request)
        query = {name: text.strip() for name, text in request.query.items() if text.strip()}
        at = with_offset(query.pop("at"), zone) if "at" in query else None
        visit = Visit(request.path, query, at, zone, token.user, token.role, self._runtime.writer.now())
        try:
            page = page or partial(job_page, call.number("job"), await latest_output(call))
            return html_response(await call.read_log(partial(_draw, page, visit), at))
        except Refusal as refusal:
            # The time control stays, since the page may well exist at another time.
            visit = visit._replace(at=None) if refusal.facts.get("field") == "at" else visit
            sorry = partial(_draw, partial(_refusal_page, refusal.detail), visit)
            return html_response(await call.read_log(sorry, visit.at), status_of(refusal))


def _draw(page: Page, visit: Visit, reader: Reader, at: At, viewer: Viewer) -> bytes:
    frame = Frame(visit, reader, at, viewer)
    template, context = page(frame)
    return render(template, frame=frame, **context)


def _refusal_page(detail: str, frame: Frame) -> tuple[str, dict[str, object]]:
    return "refusal.html", {"detail": detail}


async def _asset(name: str, request: web.Request) -> web.Response:
    return asset_response(name)


def _zone_of(request: web.Request) -> ZoneInfo:
    """The script keeps the browser's zone in a cookie."""
    try:
        return ZoneInfo(check_zone(request.cookies.get("tenure_zone", "UTC"), "zone"))
    except Refusal:
        return ZoneInfo("UTC")
