"""Tokens, and who the caller is."""

from functools import partial

from msgspec import structs

from ...domain.errors import Forbidden, bad_value
from ...domain.text import check_name, check_word
from ...domain.times import parse_instant
from ...domain.token import Role
from ...service.commands.tokens import find_token, issue_token, new_secret, revoke_token
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call
from ..decoding import convert
from ..parsers.values import duration_or_none
from ..routing import EVERYONE, SUBMITTERS, Routes
from ..schemas.common import Page
from ..schemas.queries import NumbersQuery, Query, ReadQuery, WriteQuery
from ..schemas.tokens import CallerView, IssuedTokenView, TokenBody, TokenView
from ..views.tokens import token_by_id, token_page, token_view

routes = Routes()


@routes.add("GET /v1/me", "Who this token is", CallerView, query=Query, roles=EVERYONE)
async def me(call: Call[Query]) -> object:
    token = call.token

    def view(moment: Moment) -> CallerView:
        projects = sorted(name for name, project in moment.state.projects.items() if token.acts_in(project))
        return CallerView(user=token.user, role=token.role.value, token_id=token.token_id, projects=projects)

    return await call.runtime.read(view)


@routes.add("POST /v1/tokens", "Issue a token", IssuedTokenView, body=TokenBody, status=201)
async def issue(call: Call[WriteQuery]) -> object:
    body, secret = convert(call.document, TokenBody), new_secret()
    if body.expires_in is not None and body.expires_at is not None:
        raise bad_value("expires_in", body.expires_in, "cannot go with expires_at. Give one of them.")
    user, lifetime = check_word(body.user, "user"), duration_or_none(body.expires_in, "expires_in")
    expires_at = None if body.expires_at is None else parse_instant(body.expires_at, "expires_at")
    projects = None if body.projects is None else tuple(dict.fromkeys(body.projects))
    node = None if body.node is None else check_name(body.node, "node")

    def command(transaction: Transaction) -> int:
        expiry = transaction.now + lifetime if lifetime else expires_at
        return issue_token(transaction, user, Role(body.role), secret, projects, expiry, node)

    def reply(moment: Moment, result: int | Repeat) -> IssuedTokenView:
        token_id, shown = (result.number, None) if isinstance(result, Repeat) else (result, secret)
        return IssuedTokenView(
            **structs.asdict(token_view(find_token(moment.state, token_id), moment)), token=shown
        )

    return await call.write(command, reply)


@routes.add(
    "GET /v1/tokens", "List tokens; a member sees only their own", Page[TokenView], query=NumbersQuery
)
async def list_tokens(call: Call[NumbersQuery]) -> object:
    return await call.read(partial(token_page, call.query), call.query.at)


@routes.add("GET /v1/tokens/{id}", "Read a token", TokenView)
async def read(call: Call[ReadQuery]) -> object:
    return await call.read(partial(token_by_id, call.number("token")), call.query.at)


@routes.add(
    "DELETE /v1/tokens/{id}", "Revoke a token; a member may revoke their own", TokenView, roles=SUBMITTERS
)
async def revoke(call: Call[WriteQuery]) -> object:
    token_id = call.number("token")

    def command(transaction: Transaction) -> None:
        token = transaction.state.tokens.get(token_id)
        if (
            call.token.role is not Role.ADMIN
            and token
            and (token.user, token.role) != (call.token.user, Role.MEMBER)
        ):
            raise Forbidden("forbidden", "A member may revoke only their own member tokens.")
        revoke_token(transaction, token_id)

    return await call.write(command, lambda moment, _: token_view(find_token(moment.state, token_id), moment))
