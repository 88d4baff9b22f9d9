"""Keeps a reconciler going for each provider."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ...domain.errors import Unavailable
from ...domain.events import Record
from ...domain.instance import InstanceRequested, InstanceTerminating
from ...domain.ledger import WriterStarted
from ...domain.provider import VIRTUAL, ProviderConfigured
from ...projections.state import State
from ..runtime import Runtime
from ..side_store import SideStore
from .driver import Account, Driver
from .reconciler import Reconciler

_logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_AFTER_A_FAULT_SECONDS = 5

LoadDriver = Callable[[str, Account], Driver]

_NEWS = (WriterStarted, ProviderConfigured, InstanceRequested, InstanceTerminating)


class CloudRunner:
    """Each provider has a task of its own, so a slow cloud holds up no other."""

    def __init__(self, runtime: Runtime, side: SideStore, folder: Path, load: LoadDriver) -> None:
        self._load = load
        self._runtime, self._side, self._folder = runtime, side, folder
        self._urls: Callable[[], str] = str
        # Each with the driver's name and the account that it was made for.
        self._reconcilers: dict[str, tuple[tuple[str, Account], Reconciler]] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._news: dict[str, asyncio.Event] = {}

    @asynccontextmanager
    async def running(self, server_urls: Callable[[], str]) -> AsyncGenerator[None]:
        self._urls = server_urls
        self._runtime.observers.append(self._observe)
        for name in await self._runtime.read(lambda moment: list(moment.state.providers)):
            self._start(name)
        try:
            yield
        finally:
            self._runtime.observers.remove(self._observe)
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _observe(self, state: State, records: Sequence[Record]) -> None:
        if state.providers and any(isinstance(record.event, _NEWS) for record in records):
            for name in state.providers:
                self._start(name)
                self._news[name].set()

    def _start(self, name: str) -> None:
        if name not in self._tasks or self._tasks[name].done():
            self._news[name] = asyncio.Event()
            self._tasks[name] = asyncio.create_task(self._tend(name))

    async def run_round(self, name: str) -> bool | None:
        """Returns whether there is more to do at once, or None if the provider has no cloud to tend."""
        found = await self._runtime.read(lambda moment: self._account(moment.state, name))
        if found is None:
            self._reconcilers.pop(name, None)
            return None
        if name not in self._reconcilers or self._reconcilers[name][0] != found:
            driver = await asyncio.to_thread(self._load, *found)
            self._reconcilers[name] = found, Reconciler(name, driver, self._runtime, self._side, self._urls)
        return await self._reconcilers[name][1].run_round()

    async def _tend(self, name: str) -> None:
        while True:
            self._news[name].clear()
            try:
                if (has_more := await self.run_round(name)) is None:
                    return
                if has_more:
                    continue
            except Unavailable:
                pass
            except Exception:
                _logger.exception("Provider %s cannot be tended.", name)
                await asyncio.sleep(_AFTER_A_FAULT_SECONDS)
            with suppress(TimeoutError):
                # Before Python 3.12, `wait_for` loses a cancellation that comes together with the news.
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._news[name].wait()

    def _account(self, state: State, name: str) -> tuple[str, Account] | None:
        provider = state.providers.get(name)
        if (
            provider is None
            or state.ledger is None
            or not self._runtime.is_leader
            or provider.settings.driver == VIRTUAL
        ):
            return None
        settings = provider.settings
        return settings.driver, Account(state.ledger.cluster_id, name, settings.options, self._folder / name)
