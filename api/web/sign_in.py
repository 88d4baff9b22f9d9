"""Signing a browser in and out."""

from urllib.parse import parse_qsl, urlsplit

from aiohttp import web

from ...domain.errors import Forbidden, Unauthenticated
from ...domain.times import SECOND
from ...domain.token import Token, digest_of
from ...service.moment import Moment
from ...service.runtime import Runtime
from ..routing import READERS
from .rendering import html_response, render
from .sessions import LINK_LIFETIME, SESSION_LIFETIME, Tickets

SIGN_IN = "/sign-in"

_FORM_BYTES = 16_384


class Door:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._links, self._sessions = Tickets(LINK_LIFETIME), Tickets(SESSION_LIFETIME)
        # Browsers share cookies among the ports of a host, and each port may serve another cluster.
        ledger = runtime.writer.state.ledger
        self._cookie = f"tenure_session_{ledger.cluster_id if ledger else ''}"

    def new_link(self, token: Token) -> str:
        """The secret is in the fragment, which link previews and the logs of proxies never see."""
        _check_reads(token)
        return f"{SIGN_IN}#{self._links.issue(token.token_id, self._runtime.writer.now())}"

    async def token_of(self, request: web.Request) -> Token:
        def find(live: Moment) -> Token:
            token_id = self._sessions.token_id(request.cookies.get(self._cookie, ""), live.now)
            return _admitted(live.state.tokens.get(token_id or 0), live, "Sign in to see this page.")

        return await self._runtime.read(find)

    async def form(self, request: web.Request) -> web.Response:
        return _form(request.query.get("next", ""))

    async def sign_in(self, request: web.Request) -> web.Response:
        _check_own_site(request)
        is_small = (request.content_length or _FORM_BYTES) < _FORM_BYTES
        fields = dict(parse_qsl((await request.read()).decode(errors="replace"))) if is_small else {}

        def find(live: Moment) -> Token:
            if code := fields.get("code"):
                token = live.state.tokens.get(self._links.take(code, live.now) or 0)
                return _admitted(token, live, "That link has been used or is too old. Run `tenure ui` again.")
            token = live.state.token_by_digest.get(digest_of(fields.get("token", "").strip()))
            return _admitted(token, live, "This server does not know that token.")

        try:
            token = await self._runtime.read(find)
        except (Unauthenticated, Forbidden) as refusal:
            return _form(fields.get("next", ""), refusal.detail, 403)
        now, response = self._runtime.writer.now(), redirect(_own_page(fields.get("next", "")))
        self._sessions.take(request.cookies.get(self._cookie, ""), now)
        response.set_cookie(
            self._cookie,
            self._sessions.issue(token.token_id, now),
            max_age=SESSION_LIFETIME // SECOND,
            httponly=True,
            samesite="Lax",
            # Behind a proxy, only the browser knows whether it uses TLS.
            secure=request.secure or request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    async def sign_out(self, request: web.Request) -> web.Response:
        _check_own_site(request)
        self._sessions.take(request.cookies.get(self._cookie, ""), self._runtime.writer.now())
        response = redirect(SIGN_IN)
        response.del_cookie(self._cookie)
        return response


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location, "Cache-Control": "no-store"})


def _form(following: str, complaint: str | None = None, status: int = 200) -> web.Response:
    return html_response(render("sign_in.html", next=_own_page(following), complaint=complaint), status)


def _admitted(token: Token | None, live: Moment, if_unknown: str) -> Token:
    if token is None:
        raise Unauthenticated("token_unknown", if_unknown)
    token.check_valid(live.now)
    _check_reads(token)
    return token


def _check_reads(token: Token) -> None:
    if token.role not in READERS:
        raise Forbidden("forbidden", f"A {token.role} token cannot open the web pages.")


def _check_own_site(request: web.Request) -> None:
    """Browsers say where a form came from in one header or the other."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site != "same-origin" if site else origin and origin.partition("://")[2] != request.host:
        raise Forbidden("cross_site", "This form was sent from another site.")


def _own_page(path: str) -> str:
    """Where to go after signing in, which must not be another site."""
    is_plain = path.isascii() and path.isprintable() and "\\" not in path
    is_own = is_plain and path.startswith("/") and not path.startswith("//")
    return path if is_own and urlsplit(path).path != SIGN_IN else "/"
