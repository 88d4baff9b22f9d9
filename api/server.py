"""Wires storage, writer, reader and HTTP together, and serves until told to stop."""

import asyncio
import gc
import signal
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import uvloop
from aiohttp import web

from ..service.cloud.drivers import load_driver
from ..service.cloud.runner import CloudRunner, LoadDriver
from ..service.reader_process import ReaderLink, ReaderProcess
from ..service.runtime import Runtime
from ..service.side_store import SideStore
from ..service.startup import ADMIN_TOKEN_FILE, take_over
from ..service.storage import Storage
from ..service.store import DurableStore
from ..service.writer import Clock, Writer
from .app import build_app
from .routes.agents import wake_agents

_SHUTDOWN_SECONDS = 5
# Live state is many long-lived objects with no cycles, which the default thresholds would scan over and over.
_COLLECTOR_THRESHOLDS = (20_000, 20, 100)


class Serving(NamedTuple):
    url: str
    position: int
    admin_token_file: Path | None
    runtime: Runtime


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
) -> AsyncGenerator[Serving]:
    with closing(DurableStore(storage)) as store:
        writer = Writer(store, clock)
        take_over(writer, storage.data, admin_token)
        runtime = Runtime(writer, reader, store.has_lost_audit)
        runtime.observers.append(partial(wake_agents, runtime))
        side = SideStore(storage, runtime)
        runner = web.AppRunner(
            build_app(runtime, side),
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=_SHUTDOWN_SECONDS,
        )
        await runner.setup()
        async with runtime.running(), side.running():
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
                url = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
                token_file = storage.data / ADMIN_TOKEN_FILE
                async with CloudRunner(runtime, side, storage.data / "providers", load_driver).running(url):
                    yield Serving(
                        url, writer.state.position, token_file if token_file.exists() else None, runtime
                    )
            finally:
                runtime.stop()
                await runner.cleanup()


def serve(
    storage: Storage,
    *,
    host: str,
    port: int,
    admin_token: str | None,
    while_serving: Callable[[Serving], AbstractAsyncContextManager[None]],
) -> None:
    async def run() -> None:
        stop = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        reader = ReaderProcess(storage)
        async with (
            serving(storage, reader, wall_clock, host=host, port=port, admin_token=admin_token) as server,
            while_serving(server),
        ):
            await stop.wait()

    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    uvloop.run(run())
