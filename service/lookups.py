"""Finished jobs for questions that are asked on the event loop, which must never wait for the database."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..domain.arrays import ArrayMember
from ..domain.errors import Unavailable
from ..domain.job import Job
from ..domain.job_events import JobState
from .moment import Moment
from .request_queue import overloaded
from .turns import pass_on

Question = Callable[[Moment], Any]
_Key = tuple[str, int]

_THREADS = 2
_UNDER_WAY = 2000
_PATIENCE_SECONDS = 10


class NotInMemory(Exception):
    """`fetch` gets it from the archive, on any thread. `found` is what the question has been given so far."""

    def __init__(self, key: _Key, fetch: Callable[[], object], found: Mapping[_Key, Any]) -> None:
        self.key, self.fetch, self.found = key, fetch, found


@dataclass
class LoopMoment(Moment):
    """Raises `NotInMemory` where another moment would ask its archive for a job or an array."""

    found: Mapping[_Key, Any]

    @classmethod
    def of(cls, moment: Moment, found: Mapping[_Key, Any] | None = None) -> "LoopMoment":
        return cls(moment.state, moment.now, moment.archive, found or {})

    def stored_job(self, job_id: int) -> Job | None:
        return self._look_up(("job", job_id), partial(self.archive.job, job_id, self.state.position))

    def with_stored_states(self, array: ArrayMember, in_memory: Counter[JobState]) -> Counter[JobState]:
        # The sum is kept, not the stored part, since more jobs may have left memory by the next try.
        stored = partial(self.archive.array_states, array.array_id, self.state.forgotten)
        return self._look_up(("array", array.array_id), lambda: in_memory + Counter(stored()))

    def _look_up(self, key: _Key, fetch: Callable[[], object]) -> Any:
        if key not in self.found:
            raise NotInMemory(key, fetch, self.found)
        return self.found[key]


class Lookups:
    """Fetches in a thread what a question lacked, and asks it again through `read`."""

    def __init__(self, read: Callable[[Question], Awaitable[Any]]) -> None:
        self._read = read
        self._threads = ThreadPoolExecutor(_THREADS, "lookup")
        self._under_way: set[asyncio.Task[None]] = set()

    def answer_later(self, missing: NotInMemory, question: Question, answer: asyncio.Future[Any]) -> None:
        if len(self._under_way) >= _UNDER_WAY:
            answer.set_exception(overloaded())
            return
        task = asyncio.create_task(pass_on(self._answer(missing, question), answer))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)

    async def _answer(self, missing: NotInMemory, question: Question) -> Any:
        found = {**missing.found, missing.key: await self._fetch(missing)}
        return await self._read(partial(_knowing, found, question))

    async def _fetch(self, missing: NotInMemory) -> object:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, missing.fetch)
        except TimeoutError:
            detail = "Finished jobs cannot be read now. Retry shortly."
            raise Unavailable("history_unavailable", detail) from None


def _knowing(found: Mapping[_Key, Any], question: Question, moment: Moment) -> Any:
    # A question that lacked two things is wrapped twice.
    later: Mapping[_Key, Any] = moment.found if isinstance(moment, LoopMoment) else {}
    return question(LoopMoment.of(moment, {**found, **later}))
