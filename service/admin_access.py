"""The way back in for whoever owns the database, when every admin token is lost or has expired."""

from contextlib import closing
from typing import NamedTuple

from ..domain.events import SYSTEM, Cause, Origin
from ..domain.token import Role
from .commands.tokens import issue_token, new_secret
from .errors import LogError, LogInUse
from .liveness import Liveness
from .log import Log
from .storage import Storage
from .store import DurableStore
from .transaction import Transaction


class Minted(NamedTuple):
    id: int
    user: str
    token: str


def mint_admin_token(
    storage: Storage, user: str, now: int, lifetime: int | None = None, reason: str | None = None
) -> Minted:
    """Appends that one event under the writer's lock. It meets no deadline and runs no pass."""
    with closing(Log(storage)) as log, storage.explaining_errors():
        log.check_readable()
    with closing(DurableStore(storage)) as store:
        try:
            state = store.recover()
        except LogInUse:
            raise LogError(f"A server is using the log at {storage}. Stop every server first.") from None
        if state.ledger is None:
            raise LogError(f"The log at {storage} is empty. `tenure serve` makes the first admin token.")
        now, secret = max(now, state.time), new_secret()
        transaction = Transaction(state, now, store, Liveness(), Origin(SYSTEM, Cause("recovery"), reason))
        token_id = issue_token(transaction, user, Role.ADMIN, secret, expires_at=lifetime and now + lifetime)
        store.append(transaction.records)
    return Minted(token_id, user, secret)
