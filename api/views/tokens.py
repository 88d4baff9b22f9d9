"""Tokens, never with their secrets or hashes."""

from ...domain.errors import not_found
from ...domain.times import to_datetime
from ...domain.token import Token
from ...service.commands.tokens import find_token
from ...service.moment import Moment
from ..schemas.common import Page
from ..schemas.queries import NumbersQuery
from ..schemas.tokens import TokenView
from .common import page_of_numbers, time_or_none
from .viewer import Viewer


def token_page(query: NumbersQuery, moment: Moment, viewer: Viewer) -> Page[TokenView]:
    tokens = moment.state.tokens
    visible = (number for number, token in tokens.items() if viewer.sees_token_of(token.user))
    return page_of_numbers(visible, query, lambda number: token_view(tokens[number], moment))


def token_by_id(token_id: int, moment: Moment, viewer: Viewer) -> TokenView:
    token = find_token(moment.state, token_id)
    if not viewer.sees_token_of(token.user):
        raise not_found("token", token_id)
    return token_view(token, moment)


def token_view(token: Token, moment: Moment) -> TokenView:
    return TokenView(
        id=token.token_id,
        user=token.user,
        role=token.role.value,
        projects=None if token.projects is None else list(token.projects),
        node=token.node,
        state="revoked"
        if token.revoked_at is not None
        else "expired"
        if token.is_expired(moment.now)
        else "active",
        created_at=to_datetime(token.created_at),
        expires_at=time_or_none(token.expires_at),
        revoked_at=time_or_none(token.revoked_at),
    )
