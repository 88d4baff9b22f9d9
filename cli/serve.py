"""`tenure serve`: runs the server in this process."""

import asyncio
import logging
import os
import re
import signal
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..api.client.discovery import ServerRecord, advertise
from ..api.client.trust import CA_VARIABLE, trusting
from ..domain.errors import bad_value
from .options import Ca, Data, Db, Json, data_folder, text_option, trust
from .output import fail, print_fields, print_json, say
from .server_log import LogFormat, log_changes, start_logging
from .tls import Certificate, is_loopback, read_advertised

if TYPE_CHECKING:
    from ..api.server import Serving

app = typer.Typer()

_logger = logging.getLogger(__name__)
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
    tls_cert: Annotated[
        Path | None, text_option("--tls-cert", "FILE", "Serve HTTPS with this PEM chain. SIGHUP rereads it.")
    ] = None,
    tls_key: Annotated[
        Path | None, text_option("--tls-key", "FILE", "The certificate's key, if it is not in the same file.")
    ] = None,
    ca: Ca = None,
    advertised: Annotated[
        str | None, text_option("--advertise", "URL", "How other servers and rented instances call this one.")
    ] = None,
    log_format: Annotated[LogFormat, typer.Option(help="The form of what goes to standard error.")] = "text",
    as_json: Json = False,
) -> None:
    """Run the server until it is stopped.

    On an empty log the first admin token is TENURE_ADMIN_TOKEN, or a new one written to DIR/admin.token.
    """
    host, port = _read_listen(listen)
    if tls_key and not tls_cert:
        fail("--tls-key needs --tls-cert, the certificate that it belongs to.")
    certificate = tls_cert and Certificate(tls_cert, tls_key)
    advertised = None if advertised is None else read_advertised(advertised, bool(certificate))
    trust(ca)
    # As it loads, numpy would start a spinning thread for each core, here and in the reader, to no use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from ..api import server
    from ..service.clock_watch import watching_clock
    from ..service.errors import LogError
    from ..service.storage import Storage

    folder = data_folder(data)
    admin_token = os.environ.get("TENURE_ADMIN_TOKEN", "").strip() or None
    # aiohttp has loaded the system's authorities already, which takes a while.
    authorities = trusting() if os.environ.get(CA_VARIABLE) else None
    reach = server.Reach(advertised, certificate and certificate.context, authorities)
    start_logging(log_format, [admin_token])
    if local:
        from .local import check_exposure

        check_exposure(host)
    if not (certificate or is_loopback(host)):
        _logger.warning(
            "Listening on %s without TLS: tokens and environments cross the network in the clear. "
            "Give --tls-cert and --tls-key, or listen on loopback behind a TLS proxy.",
            host,
        )

    @asynccontextmanager
    async def while_serving(serving: "Serving") -> AsyncGenerator[None]:
        # A certificate names the host that others call, which is seldom the address that is listened on.
        record = _record(serving, admin_token, advertised if certificate else None)
        if certificate:
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, certificate.reload)
        async with watching_clock(serving.runtime.writer), AsyncExitStack() as beside:

            def on_ready() -> None:
                try:
                    beside.enter_context(advertise(record))
                except OSError as error:
                    _logger.warning(
                        "Commands will need TENURE_URL and TENURE_TOKEN to find this server: %s.", error
                    )
                log_changes()
                _announce(serving, folder, local, as_json)

            if local:
                from .local import local_agent

                if not serving.runtime.is_leader:
                    raise LogError("Another server leads this database. --local is for a server on its own.")
                await beside.enter_async_context(local_agent(serving.runtime, record.url, folder, on_ready))
            else:
                on_ready()
            yield

    try:
        storage = Storage.locate(folder, db)
        server.serve(
            storage, host=host, port=port, admin_token=admin_token, while_serving=while_serving, reach=reach
        )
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
    ledger, standing = serving.runtime.writer.state.ledger, serving.runtime.standing.value
    leader = ledger.url if ledger and not serving.runtime.is_leader else None
    try:
        if as_json:
            facts = {"url": serving.url, "position": position, "data": str(folder)}
            facts |= {"standing": standing, "leader": leader}
            print_json(facts | {"admin_token_file": token_file, "node": node, "account": account})
        else:
            say(f"Tenure {'is' if serving.runtime.is_leader else 'stands by,'} serving at {serving.url}")
            fields = {"leader": leader, "data": folder, "position": position, "admin token": token_file}
            print_fields((fields | {"node": node, "jobs run as": account}).items())
    except OSError as error:
        # Nobody reads the greeting, which is no reason to stop. Python would retry it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _logger.warning(
            "Cannot write to standard output: %s. Still serving at %s", error.strerror, serving.url
        )


def _read_listen(text: str) -> tuple[str, int]:
    match = _LISTEN.fullmatch(text.strip())
    if not match or int(match["port"]) > 65535:
        raise bad_value("--listen", text, "is not an address. Write it like 127.0.0.1:7460 or [::1]:7460.")
    return match["ipv6"] or match["host"] or "127.0.0.1", int(match["port"])


def _record(serving: "Serving", admin_token: str | None, url: str | None) -> ServerRecord:
    url = url or serving.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    # The file is there only if the log began with its token, and then the variable was never used.
    token = serving.admin_token_file.read_text().strip() if serving.admin_token_file else admin_token
    return ServerRecord(url, token)
