"""Callers' questions for the reader, which answers one at a time."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from .reader import Reader
from .reader_process import ReaderLink
from .request_queue import Bounds, RequestQueue

Result = TypeVar("Result")

BOUNDS = Bounds(in_all=2000, for_a_user=250)


class ReaderQueue:
    """The server's own calls go straight to the reader, so they are never shed and wait for one at most."""

    def __init__(self, reader: ReaderLink) -> None:
        self._reader = reader
        self._waiting = RequestQueue[tuple[Callable[[Reader], Any], asyncio.Future[Any]]](BOUNDS)
        self._serving: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    async def ask(self, party: str, user: str, function: Callable[[Reader], Result]) -> Result:
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.put(party, user, (function, answer))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await answer

    async def _serve(self) -> None:
        while self._waiting:
            ((function, answer),) = self._waiting.take(1)
            # Its caller has gone.
            if answer.done():
                continue
            try:
                result = await self._reader.call(function)
            except Exception as error:
                if not answer.done():
                    answer.set_exception(error)
            else:
                if not answer.done():
                    answer.set_result(result)
