"""Asks a second source when the first is slow."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..domain.errors import NotFound

Answer = TypeVar("Answer")


async def first_answer(
    usual: Awaitable[Answer], spare: Callable[[], Awaitable[Answer]], patience_seconds: float
) -> Answer:
    """`spare` is asked once patience runs out, and counts only if it is first, with a result or a 404."""
    first = asyncio.ensure_future(usual)
    asked = [first]
    try:
        await asyncio.wait(asked, timeout=patience_seconds)
        if not first.done():
            asked.append(second := asyncio.ensure_future(spare()))
            await asyncio.wait(asked, return_when=asyncio.FIRST_COMPLETED)
            if second.done() and isinstance(second.exception(), NotFound | None) and not first.done():
                return second.result()
        return await first
    finally:
        for task in asked:
            task.cancel()
