"""Routes as data. The server and the OpenAPI document are both made from them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..domain import limits
from ..domain.token import Role
from .call import Call
from .schemas.queries import Query, ReadQuery, WriteQuery

Handler = TypeVar("Handler", bound=Callable[[Call[Any]], Awaitable[object]])

ADMINS = frozenset({Role.ADMIN})
SUBMITTERS = ADMINS | {Role.MEMBER}
READERS = SUBMITTERS | {Role.AUDITOR}
NODES = frozenset({Role.NODE})
EVERYONE = frozenset(Role)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    handler: Callable[[Call[Any]], Awaitable[object]]
    roles: frozenset[Role]
    query: type[Query]
    body: type | None
    reply: Any
    status: int
    body_bytes: int
    # A media type that it can also reply in.
    also: str | None = None


class Routes(list[Route]):
    def add(
        self,
        line: str,
        summary: str,
        reply: Any,
        *,
        body: type | None = None,
        query: type[Query] | None = None,
        roles: frozenset[Role] | None = None,
        status: int = 200,
        body_bytes: int = limits.BODY_BYTES,
        also: str | None = None,
    ) -> Callable[[Handler], Handler]:
        """Registers the decorated handler. By default all but nodes may read and only admins write."""
        method, path = line.split()
        roles = roles or (READERS if method == "GET" else ADMINS)
        query = query or (ReadQuery if method == "GET" else WriteQuery)

        def register(handler: Handler) -> Handler:
            self.append(
                Route(method, path, summary, handler, roles, query, body, reply, status, body_bytes, also)
            )
            return handler

        return register
