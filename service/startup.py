"""The first events of a new leader, which opens the log if it is empty."""

import os
import secrets
from pathlib import Path

from ..domain.ledger import LOG_FORMAT, LogOpened
from ..domain.token import Role
from .commands.tokens import issue_token, new_secret
from .errors import LogError
from .transaction import Transaction

ADMIN_TOKEN_FILE = "admin.token"


def take_over(transaction: Transaction, data: Path, admin_secret: str | None, url: str) -> None:
    """A log that never had an admin gets one: `admin_secret`, or a new secret that is written to a file."""
    state, secret = transaction.state, (admin_secret or "").strip()
    needs_admin = not any(token.role is Role.ADMIN for token in state.tokens.values())
    if needs_admin and not (secret.isascii() and secret.isprintable()):
        raise LogError("TENURE_ADMIN_TOKEN must be printable ASCII, since it travels in a header.")
    if needs_admin and not secret:
        # Written first: a token in the log that nobody knows would lock everyone out.
        secret = new_secret()
        write_secret(data / ADMIN_TOKEN_FILE, secret)
    if state.ledger is None:
        transaction.emit(LogOpened(secrets.token_hex(8), LOG_FORMAT))
    assert state.ledger is not None
    transaction.emit(state.ledger.start_writer(url))
    if needs_admin:
        issue_token(transaction, "admin", Role.ADMIN, secret)


def write_secret(file: Path, secret: str) -> None:
    file.unlink(missing_ok=True)
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as output:
        output.write(f"{secret}\n")
        output.flush()
        os.fsync(output.fileno())
