"""Tokens, and who the caller is."""

from datetime import datetime
from typing import Literal

from .common import Body, Duration, Time, View

Role = Literal["admin", "member", "auditor", "node"]


class TokenBody(Body, kw_only=True):
    """`projects` narrows a member's token. Give at most one of `expires_in` and `expires_at`.

    A node token speaks for `node` alone; with none, for the node as which it first joins.
    """

    user: str
    role: Role
    projects: list[str] | None = None
    node: str | None = None
    expires_in: Duration | None = None
    expires_at: Time | None = None


class TokenView(View):
    id: int
    user: str
    role: Role
    projects: list[str] | None
    node: str | None
    state: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class IssuedTokenView(TokenView):
    """`token` is the secret. It is shown once, so it is null in the reply to a repeated request."""

    token: str | None


class CallerView(View):
    """`projects` are those in which this token may submit jobs."""

    user: str
    role: Role
    token_id: int
    projects: list[str]
