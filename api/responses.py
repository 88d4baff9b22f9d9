"""JSON replies and problem documents."""

from http import HTTPStatus

from aiohttp import web
from msgspec import json

from ..domain.errors import Conflict, Forbidden, Invalid, NotFound, Refusal, Unauthenticated, Unavailable
from .decoding import Malformed, TooLarge

PROBLEM_TYPE = "application/problem+json"

_STATUSES: dict[type[Refusal], int] = {
    Malformed: 400,
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    TooLarge: 413,
    Invalid: 422,
    Unavailable: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def json_response(view: object, status: int = 200) -> web.Response:
    """Bytes are taken to be JSON already."""
    body = view if isinstance(view, bytes) else json.encode(view)
    return web.Response(body=body, status=status, content_type="application/json")


def status_of(refusal: Refusal) -> int:
    return _STATUSES[type(refusal)]


def problem_response(refusal: Refusal, status: int | None = None) -> web.Response:
    status = status or status_of(refusal)
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    # A detail may quote a name from the URL that is not valid Unicode.
    detail = refusal.detail.encode(errors="replace").decode()
    body = json.encode({**refusal.facts, **problem, "code": refusal.code, "detail": detail})
    return web.Response(body=body, status=status, headers=_HEADERS.get(status), content_type=PROBLEM_TYPE)
