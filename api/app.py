"""The aiohttp application: authenticates, checks the role, reads the input, and calls a route's handler."""

import logging
from collections.abc import Awaitable, Callable
from functools import cache

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec import json

from ..domain.errors import Forbidden, NotFound, Refusal, Unauthenticated, Unavailable, quote, suggest
from ..domain.token import Role, Token, digest_of
from ..projections.state import State
from ..service.runtime import Runtime
from ..service.side_store import SideStore
from .call import Call
from .decoding import Malformed, TooLarge, convert_query, parse_json
from .metrics import METRICS_TYPE, Metrics
from .openapi import document
from .responses import json_response, problem_response
from .routes.catalog import ROUTES
from .routing import READERS, Route
from .web.site import Site

_logger = logging.getLogger(__name__)

_Endpoint = Callable[[web.Request], Awaitable[web.StreamResponse]]


def build_app(runtime: Runtime, side: SideStore) -> web.Application:
    async def healthy(_: web.Request) -> web.Response:
        return json_response({"status": "ok"})

    async def ready(_: web.Request) -> web.Response:
        if runtime.is_stopping or not await runtime.read(lambda _: runtime.is_leader):
            raise Unavailable("not_ready", "This server does not lead.")
        if runtime.is_starting:
            raise Unavailable("not_ready", "This server's own node has not joined yet.")
        return json_response({"status": "ready"})

    async def openapi(_: web.Request) -> web.Response:
        return json_response(_openapi_bytes())

    metrics = Metrics(runtime)

    async def measure(request: web.Request) -> web.Response:
        _check_role(await _authenticate(request, runtime), "GET /metrics", READERS)
        return web.Response(body=await metrics.render(), headers={"Content-Type": METRICS_TYPE})

    async def no_route(request: web.Request) -> web.Response:
        if request.path.startswith("/v1"):
            await _authenticate(request, runtime)
        allowed = sorted(
            {method for resource in resources for method in (await resource.resolve(request))[1]}
        )
        if not allowed:
            hint = suggest(request.path, (route.path for route in ROUTES))
            raise NotFound("route_not_found", f"There is no route {quote(request.path)}.{hint}")
        refusal = Refusal(
            "method_not_allowed", f"This route takes {', '.join(allowed)}, not {request.method}."
        )
        response = problem_response(refusal, 405)
        response.headers["Allow"] = ", ".join(allowed)
        return response

    async def new_link(request: web.Request) -> web.Response:
        return json_response({"path": site.door.new_link(await _authenticate(request, runtime))}, 201)

    app, site = web.Application(), Site(runtime, side)
    for method, path, endpoint in (*site.routes(), ("POST", "/sign-in/links", new_link)):
        app.router.add_route(method, path, _guarded(endpoint))
    for path, endpoint in (("/healthz", healthy), ("/readyz", ready), ("/openapi.json", openapi)):
        app.router.add_get(path, _guarded(endpoint))
    app.router.add_get("/metrics", _guarded(measure))
    for route in ROUTES:
        app.router.add_route(route.method, route.path, _guarded(_endpoint(route, runtime, side)))
    resources = list(app.router.resources())
    app.router.add_route("*", "/{path:(?s:.*)}", _guarded(no_route))
    return app


def _endpoint(route: Route, runtime: Runtime, side: SideStore) -> _Endpoint:
    line = f"{route.method} {route.path}"

    async def handle(request: web.Request) -> web.StreamResponse:
        token = await _authenticate(request, runtime)
        _check_role(token, line, route.roles)
        query = convert_query(request.query.items(), route.query)
        body = await _read_body(request, route.body_bytes) if request.body_exists else b""
        document = parse_json(body) if route.body or body.strip() else None
        if document and not route.body:
            raise Malformed("unexpected_body", "This route takes no body. Its options are query parameters.")
        reply = await route.handler(Call(request, runtime, side, token, query, document))
        return reply if isinstance(reply, web.StreamResponse) else json_response(reply, route.status)

    return handle


def _guarded(endpoint: _Endpoint) -> _Endpoint:
    async def guard(request: web.Request) -> web.StreamResponse:
        try:
            return await endpoint(request)
        except Refusal as refusal:
            return problem_response(refusal)
        except Exception:
            _logger.exception("%s %s failed", request.method, request.rel_url.raw_path)
            return problem_response(
                Refusal("internal_error", "Something went wrong. The server's log says what."), 500
            )

    return guard


async def _authenticate(request: web.Request, runtime: Runtime) -> Token:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated("token_missing", "Send a token in the header `Authorization: Bearer TOKEN`.")
    digest = digest_of(secret.strip())
    try:
        return _valid_token(digest, runtime.writer.state, runtime.writer.now())
    except Unauthenticated:
        # Live state runs ahead of the log during a commit, and a refusal must rest on what is durable.
        return await runtime.read(lambda moment: _valid_token(digest, moment.state, moment.now))


def _check_role(token: Token, line: str, roles: frozenset[Role]) -> None:
    if token.role not in roles:
        needed = " or ".join(sorted(roles))
        raise Forbidden("forbidden", f"{line} needs the role {needed}; this token is {token.role}.")


def _valid_token(digest: str, state: State, now: int) -> Token:
    token = state.token_by_digest.get(digest)
    if token is None:
        raise Unauthenticated("token_unknown", "This server does not know that token.")
    token.check_valid(now)
    return token


async def _read_body(request: web.Request, most: int) -> bytes:
    """Counts as it reads, since a body may be chunked or compressed."""
    body = bytearray()
    try:
        while max(len(body), request.content_length or 0) <= most:
            if not (chunk := await request.content.readany()):
                return bytes(body)
            body += chunk
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Malformed("malformed_body", "The body was cut short, or its encoding is broken.") from None
    raise TooLarge("body_too_large", f"The body is over the limit of {most >> 20} MiB.", {"limit": most})


@cache
def _openapi_bytes() -> bytes:
    return json.encode(document(ROUTES))
