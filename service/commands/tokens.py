"""Issuing and revoking tokens."""

import secrets

from ...domain.errors import Conflict, bad_value, not_found, unknown
from ...domain.times import format_instant
from ...domain.token import Role, Token, TokenIssued, digest_of
from ...projections.state import State
from ..transaction import Transaction


def new_secret() -> str:
    """The prefix lets secret scanners know it, and keeps it from starting with a dash."""
    return f"tenure_{secrets.token_urlsafe(32)}"


def find_token(state: State, token_id: int) -> Token:
    if token_id not in state.tokens:
        raise not_found("token", token_id)
    return state.tokens[token_id]


def issue_token(
    transaction: Transaction,
    user: str,
    role: Role,
    secret: str,
    projects: tuple[str, ...] | None = None,
    expires_at: int | None = None,
    node: str | None = None,
) -> int:
    state = transaction.state
    if projects is not None and role is not Role.MEMBER:
        raise bad_value(
            "projects", list(projects), f"narrows only a member's token. Leave it out for {role}."
        )
    if node is not None and role is not Role.NODE:
        raise bad_value("node", node, f"binds only a node token. Leave it out for {role}.")
    for project in projects or ():
        if project not in state.projects:
            raise unknown("project", project, state.projects)
    if expires_at is not None and expires_at <= transaction.now:
        raise bad_value("expires_at", format_instant(expires_at), "is in the past. Give a later time.")
    token_id = state.last_token_id + 1
    transaction.emit(TokenIssued(token_id, user, role, digest_of(secret), projects, expires_at, node))
    return token_id


def revoke_token(transaction: Transaction, token_id: int) -> None:
    token = find_token(transaction.state, token_id)
    admins = [
        other
        for other in transaction.state.tokens.values()
        if other.role is Role.ADMIN and other.revoked_at is None and not other.is_expired(transaction.now)
    ]
    if admins == [token]:
        raise Conflict("last_admin", f"Token {token_id} is the last admin token. Create another one first.")
    transaction.emit(token.revoke())
