"""Callers take turns at something that serves few at a time: the reader, or the table of environments."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from .request_queue import Bounds, RequestQueue, overloaded

Result = TypeVar("Result")

_Waiter = tuple[Callable[[], Awaitable[Any]], asyncio.Future[Any], asyncio.TimerHandle]

_PATIENCE_SECONDS = 30


class Turns:
    """Work that has begun is finished even if its caller goes, so there is never more than `at_once`."""

    def __init__(self, bounds: Bounds, at_once: int = 1) -> None:
        self._waiting, self._at_once = RequestQueue[_Waiter](bounds), at_once
        self._serving: set[asyncio.Task[Any] | None] = set()

    def __len__(self) -> int:
        return len(self._waiting)

    async def take(
        self, party: str | None, user: str | None, work: Callable[[], Awaitable[Result]]
    ) -> Result:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Result] = loop.create_future()
        patience = loop.call_later(_PATIENCE_SECONDS, lambda: settle(answer, overloaded()))
        try:
            self._waiting.put(party, user, (work, answer, patience))
            if len(self._serving) < self._at_once:
                self._serving.add(asyncio.create_task(self._serve()))
            return await answer
        finally:
            patience.cancel()

    async def _serve(self) -> None:
        try:
            while self._waiting:
                ((work, answer, patience),) = self._waiting.take(1)
                patience.cancel()
                if not answer.done():
                    await pass_on(work(), answer)
        finally:
            self._serving.discard(asyncio.current_task())


async def pass_on(work: Awaitable[Result], answer: asyncio.Future[Result]) -> None:
    try:
        settle(answer, await work)
    except Exception as error:
        settle(answer, error)


def settle(answer: asyncio.Future[Result], outcome: Result | Exception) -> None:
    """Its caller may have gone."""
    if answer.done():
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)
