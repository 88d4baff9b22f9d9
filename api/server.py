"""Wires storage, writer, reader and HTTP together, and serves until told to stop."""

import gc
import re
import socket
import ssl
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvloop
from aiohttp import web

from ..domain.errors import Unavailable
from ..service.cloud.drivers import load_driver
from ..service.cloud.runner import CloudRunner, LoadDriver
from ..service.errors import LogError
from ..service.leadership import Leadership
from ..service.reader_process import ReaderLink, ReaderProcess
from ..service.roster import Roster
from ..service.runtime import Runtime
from ..service.side_store import SideStore
from ..service.startup import ADMIN_TOKEN_FILE, take_over
from ..service.storage import Storage
from ..service.store import DurableStore
from ..service.writer import Clock, Writer
from .app import build_app
from .forwarding import Forwarding
from .routes.agents import wake_agents
from .stopping import order_to_stop

_SHUTDOWN_SECONDS = 5
_BACKLOG = 1024
# Live state is many long-lived objects with no cycles, which the default thresholds would scan over and over.
_COLLECTOR_THRESHOLDS = (20_000, 20, 100)


class Serving(NamedTuple):
    url: str
    admin_token_file: Path | None
    runtime: Runtime


class Reach(NamedTuple):
    """`url` is how other servers and rented instances call this one, and `trust` how it checks a leader."""

    url: str | None = None
    tls: ssl.SSLContext | None = None
    trust: ssl.SSLContext | None = None


def wall_clock() -> int:
    return time.time_ns() // 1000


@asynccontextmanager
async def serving(
    storage: Storage,
    reader: ReaderLink,
    clock: Clock,
    *,
    host: str,
    port: int,
    admin_token: str | None,
    load_driver: LoadDriver = load_driver,
    reach: Reach | None = None,
) -> AsyncGenerator[Serving]:
    reach = reach or Reach()
    with closing(DurableStore(storage)) as store, _listen(host, port) as listener:
        scheme, name = "https" if reach.tls else "http", f"[{host}]" if ":" in host else host
        url = f"{scheme}://{name}:{listener.getsockname()[1]}"
        advertised = reach.url or re.sub(r"//(0\.0\.0\.0|\[::\]):", f"//{socket.gethostname()}:", url)
        writer = Writer(store, clock)
        first_command = partial(take_over, data=storage.data, admin_secret=admin_token, url=advertised)
        leadership = Leadership(writer, store, first_command)
        leadership.begin()
        runtime = Runtime(leadership, reader)
        forwarding = Forwarding(runtime, reach.trust)
        runtime.observers.append(partial(wake_agents, runtime))
        side = SideStore(storage, runtime)
        roster = Roster(storage, advertised)
        app = build_app(runtime, side)
        if leadership.is_shared:
            app.middlewares.append(forwarding.middleware)
        runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        await runner.setup()
        async with runtime.running(), side.running(), forwarding.running(), roster.running():
            try:
                await web.SockSite(runner, listener, ssl_context=reach.tls, backlog=_BACKLOG).start()
                token_file = storage.data / ADMIN_TOKEN_FILE
                async with CloudRunner(runtime, side, storage.data / "providers", load_driver).running(
                    roster.urls
                ):
                    yield Serving(url, token_file if token_file.exists() else None, runtime)
            finally:
                runtime.stop()
                forwarding.stop()
                await runner.cleanup()


def _listen(host: str, port: int) -> socket.socket:
    """Before the log is opened, since its first event names the port. Calls are refused until it serves."""
    family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    listener = socket.socket(family, kind)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener


def serve(
    storage: Storage,
    *,
    host: str,
    port: int,
    admin_token: str | None,
    while_serving: Callable[[Serving], AbstractAsyncContextManager[None]],
    reach: Reach | None = None,
) -> None:
    async def run() -> None:
        reader = ReaderProcess(storage)
        stop = order_to_stop(reader.abandon)
        async with (
            serving(
                storage, reader, wall_clock, host=host, port=port, admin_token=admin_token, reach=reach
            ) as server,
            while_serving(server),
        ):
            await stop.wait()

    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    try:
        uvloop.run(run())
    except Unavailable:
        raise LogError(f"The database at {storage} failed as the server started.") from None
