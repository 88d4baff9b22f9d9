"""Takes over a log, opening it first if it is empty."""

import os
import secrets
from pathlib import Path

from ..domain.errors import Refusal
from ..domain.events import STARTUP
from ..domain.ledger import LOG_FORMAT, LogOpened
from ..domain.token import Role
from .commands.tokens import issue_token, new_secret
from .errors import LogError
from .transaction import Transaction
from .writer import Request, Writer

ADMIN_TOKEN_FILE = "admin.token"


def take_over(writer: Writer, data: Path, admin_secret: str | None) -> None:
    """A log with no tokens gets an admin: `admin_secret`, or else a new secret that is written to a file."""
    writer.recover()
    needs_admin = not writer.state.tokens
    secret = (admin_secret or "").strip()
    if needs_admin and not (secret.isascii() and secret.isprintable()):
        raise LogError("TENURE_ADMIN_TOKEN must be printable ASCII, since it travels in a header.")
    if needs_admin and not secret:
        # Written first: a token in the log that nobody knows would lock everyone out.
        secret = new_secret()
        write_secret(data / ADMIN_TOKEN_FILE, secret)

    def begin(transaction: Transaction) -> None:
        if transaction.state.ledger is None:
            transaction.emit(LogOpened(secrets.token_hex(8), LOG_FORMAT))
        assert transaction.state.ledger is not None
        transaction.emit(transaction.state.ledger.start_writer())
        if needs_admin:
            issue_token(transaction, "admin", Role.ADMIN, secret)

    (result,) = writer.process([Request(begin, STARTUP)]).results
    if isinstance(result, Exception):
        raise LogError(
            f"The log cannot be written: {result.__cause__ if isinstance(result, Refusal) else result}"
        )


def write_secret(file: Path, secret: str) -> None:
    file.unlink(missing_ok=True)
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as output:
        output.write(f"{secret}\n")
        output.flush()
        os.fsync(output.fileno())
