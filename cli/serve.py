"""`tenure serve`: runs the server in this process."""

import os
import re
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..api.client.discovery import ServerRecord, advertise
from ..domain.errors import bad_value
from .options import Data, Db, Json, data_folder
from .output import fail, print_fields, print_json, say, warn

if TYPE_CHECKING:
    from ..api.server import Serving

app = typer.Typer()

_LISTEN = re.compile(r"(?:(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


@app.command()
def serve(
    data: Data = None,
    db: Db = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to listen. Port 0 picks a free one.")
    ] = "127.0.0.1:7460",
    local: Annotated[
        bool,
        typer.Option("--local", help="Also run jobs on this machine, as you, and make a project `default`."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Run the server until it is stopped.

    On an empty log the first admin token is TENURE_ADMIN_TOKEN, or a new one written to DIR/admin.token.
    """
    host, port = _read_listen(listen)
    if local:
        from .local import check_exposure

        check_exposure(host)

    from ..api import server
    from ..service.errors import LogError
    from ..service.storage import Storage

    folder = data_folder(data)
    admin_token = os.environ.get("TENURE_ADMIN_TOKEN", "").strip() or None

    @asynccontextmanager
    async def while_serving(serving: "Serving") -> AsyncGenerator[None]:
        record = _record(serving, admin_token)
        async with AsyncExitStack() as beside:

            def on_ready() -> None:
                try:
                    beside.enter_context(advertise(record))
                except OSError as error:
                    warn([f"Commands will need TENURE_URL and TENURE_TOKEN to find this server: {error}."])
                _announce(serving, folder, local, as_json)

            if local:
                from .local import local_agent

                await beside.enter_async_context(local_agent(serving.runtime, record.url, folder, on_ready))
            else:
                on_ready()
            yield

    try:
        storage = Storage.locate(folder, db)
        server.serve(storage, host=host, port=port, admin_token=admin_token, while_serving=while_serving)
    except LogError as error:
        fail(str(error))
    except OSError as error:
        if error.filename:
            fail(f"Cannot use {error.filename}: {error.strerror}. Choose another folder with --data.")
        fail(f"Cannot listen on {listen}: {error.strerror or error}. Choose another address with --listen.")


def _announce(serving: "Serving", folder: Path, local: bool, as_json: bool) -> None:
    from ..agent.accounts import own_account
    from ..service.local import LOCAL_NODE

    token_file = serving.admin_token_file and str(serving.admin_token_file)
    position = serving.runtime.position
    node, account = (LOCAL_NODE, own_account().name) if local else (None, None)
    try:
        if as_json:
            facts = {"url": serving.url, "position": position, "data": str(folder)}
            print_json(facts | {"admin_token_file": token_file, "node": node, "account": account})
        else:
            say(f"Tenure is serving at {serving.url}")
            fields = {"data": folder, "position": position, "admin token": token_file}
            print_fields((fields | {"node": node, "jobs run as": account}).items())
    except OSError as error:
        # Nobody reads the greeting, which is no reason to stop. Python would retry it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        with suppress(OSError):
            warn([f"Cannot write to standard output: {error.strerror}. Still serving at {serving.url}"])


def _read_listen(text: str) -> tuple[str, int]:
    match = _LISTEN.fullmatch(text.strip())
    if not match or int(match["port"]) > 65535:
        raise bad_value("--listen", text, "is not an address. Write it like 127.0.0.1:7460 or [::1]:7460.")
    return match["ipv6"] or match["host"] or "127.0.0.1", int(match["port"])


def _record(serving: "Serving", admin_token: str | None) -> ServerRecord:
    url = serving.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    # The file is there only if the log began with its token, and then the variable was never used.
    token = serving.admin_token_file.read_text().strip() if serving.admin_token_file else admin_token
    return ServerRecord(url, token)
