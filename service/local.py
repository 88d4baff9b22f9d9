"""What a server needs in its log to run jobs on its own machine: a node's token, and a project."""

from contextlib import suppress
from pathlib import Path

from ..domain.events import STARTUP
from ..domain.project import ProjectSettings
from ..domain.token import Role, digest_of
from .commands.projects import configure_project
from .commands.tokens import issue_token, new_secret
from .moment import Moment
from .runtime import Runtime
from .startup import write_secret
from .transaction import Transaction
from .writer import Request

# Not the host's name, which changes with each container and may be another agent's.
LOCAL_NODE = "local"
DEFAULT_PROJECT = "default"


async def prepare_local_node(runtime: Runtime, token_file: Path) -> None:
    """The token in `token_file` is kept for as long as it is good."""
    secret = ""
    with suppress(FileNotFoundError):
        secret = token_file.read_text(errors="replace").strip()
    if needs_token := not await runtime.read(lambda moment: _is_good(secret, moment)):
        write_secret(token_file, secret := new_secret())

    def prepare(transaction: Transaction) -> None:
        if needs_token:
            issue_token(transaction, LOCAL_NODE, Role.NODE, secret, node=LOCAL_NODE)
        if DEFAULT_PROJECT not in transaction.state.projects:
            configure_project(transaction, DEFAULT_PROJECT, ProjectSettings())

    await runtime.execute(Request(prepare, STARTUP), lambda _moment, _result: None)


def _is_good(secret: str, moment: Moment) -> bool:
    digest = digest_of(secret)
    return any(
        (token.digest, token.node, token.revoked_at) == (digest, LOCAL_NODE, None)
        and not token.is_expired(moment.now)
        for token in moment.state.tokens.values()
    )
