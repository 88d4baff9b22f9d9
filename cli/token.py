"""`tenure token`: who may call the server."""

import time
from typing import Annotated

import typer

from ..api.client import TokenBody
from ..api.schemas.tokens import Role, TokenView
from ..domain.text import check_text, check_word
from ..domain.times import parse_positive_duration
from . import formats
from .batch import for_each
from .options import At, Data, Db, Json, Reason, connect, noun, text_option
from .output import fail, note, print_json, print_table, report
from .values import read_at, read_duration, read_list, read_time

app = typer.Typer()
verbs = noun(app, "token", "See, create and revoke tokens.")


@verbs.command("list")
def list_tokens(at: At = None, as_json: Json = False) -> None:
    """List the tokens. Their secrets are not kept."""
    (print_json if as_json else _print_tokens)(list(connect().tokens.list(at=read_at(at))))


@verbs.command()
def show(
    token_id: Annotated[int, typer.Argument(metavar="ID")], at: At = None, as_json: Json = False
) -> None:
    """Show one token."""
    token = connect().tokens.get(token_id, at=read_at(at))
    if as_json:
        print_json(token)
    else:
        _print_tokens([token])


@verbs.command()
def create(
    user: Annotated[str, typer.Argument(metavar="USER")],
    role: Annotated[
        Role | None, typer.Option(help="What the token may do. Default: member.", show_default=False)
    ] = None,
    project: Annotated[
        list[str] | None, text_option("--project", "NAME", "Narrow a member's token. Repeatable.", "-p")
    ] = None,
    node: Annotated[
        str | None, text_option("--node", "NAME", "The one node that it speaks for. Implies --role node.")
    ] = None,
    expires_in: Annotated[str | None, text_option("--expires-in", "DURATION", "Such as 90d.")] = None,
    expires_at: Annotated[str | None, text_option("--expires-at", "WHEN", "Such as 2027-03-01.")] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Create a token and print its secret, which is shown only this once."""
    body = TokenBody(
        user=user,
        role=role or ("member" if node is None else "node"),
        node=node,
        projects=None if project is None else read_list(project),
        expires_in=read_duration(expires_in, "--expires-in"),
        expires_at=None if expires_at is None else read_time(expires_at, "--expires-at").isoformat(),
    )
    issued = connect().tokens.create(body, reason=reason)
    if issued.token is None:
        fail(
            f"The reply with the secret was lost. Run `tenure token revoke {issued.id}`, and create another."
        )
    if not as_json:
        note(f"Token {issued.id} is for {issued.user}, as {issued.role}. Copy it now: it is not shown again.")
    report(issued, as_json, issued.token)


@verbs.command()
def revoke(
    token_ids: Annotated[list[int], typer.Argument(metavar="ID")],
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Revoke tokens, at once and for good."""
    tokens = connect().tokens
    for_each(
        token_ids,
        lambda token_id: tokens.revoke(token_id, reason=reason),
        lambda token: f"Token {token.id} of {token.user} is {token.state}.",
        as_json,
    )


@verbs.command()
def recover(
    user: Annotated[str, typer.Argument(metavar="USER")] = "admin",
    expires_in: Annotated[str | None, text_option("--expires-in", "DURATION", "Such as 1h.")] = None,
    data: Data = None,
    db: Db = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Write a new admin token straight into the log. It needs no token. Stop every server first."""
    from ..service.admin_access import mint_admin_token
    from .offline import failing_plainly, locate_log

    user, reason = check_word(user, "USER"), reason and check_text(reason, "--reason")
    lifetime = None if expires_in is None else parse_positive_duration(expires_in, "--expires-in")
    with failing_plainly():
        storage = locate_log(data, db)
        minted = mint_admin_token(storage, user, time.time_ns() // 1000, lifetime, reason)
    if not as_json:
        note(f"Token {minted.id} is for {minted.user}, as admin. Copy it now: it is not shown again.")
    report(minted._asdict(), as_json, minted.token)


def _print_tokens(tokens: list[TokenView]) -> None:
    print_table(
        ["ID", "USER", "ROLE", "STATE", "CREATED", "EXPIRES", "PROJECTS OR NODE"],
        map(_row, tokens),
        "No tokens.",
    )


def _row(token: TokenView) -> list[object]:
    dates = [formats.moment(token.created_at), formats.moment(token.expires_at)]
    return [
        token.id,
        token.user,
        token.role,
        token.state,
        *dates,
        token.node or ",".join(token.projects or ()),
    ]
