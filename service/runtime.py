"""The asyncio shell around the writer: it groups requests, keeps time, and tells waiters what is durable."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from ..domain.errors import Unavailable
from ..domain.events import DEADLINE, Record
from ..domain.times import SECOND
from ..projections.state import State
from .moment import Moment
from .reader import Reader
from .reader_process import ReaderLink
from .writer import Request, Writer

Answer = TypeVar("Answer")

_logger = logging.getLogger(__name__)

_REQUESTS_IN_A_GROUP = 512
_QUEUED_REQUESTS = 20_000
# The clock may be set, or the machine suspended, during a sleep.
_LONGEST_SLEEP_SECONDS = 1.0
_RETRY_SECONDS = 0.5
_FOLLOW_SECONDS = 0.2

_Reply = tuple[Callable[[Moment, Any], Any], asyncio.Future[Any]]


class Runtime:
    """The writer works in a thread. State is read only between commits, so all that is read is durable."""

    def __init__(self, writer: Writer, reader: ReaderLink, has_lost_audit: Callable[[], bool]) -> None:
        self.writer = writer
        self.reader = reader
        self.position = writer.state.position
        self.is_starting = self.is_stopping = False
        # Each hears of every commit once it is durable, with the state just after it.
        self.observers: list[Callable[[State, Sequence[Record]], None]] = []
        self._requests: deque[tuple[Request, _Reply]] = deque()
        self._reads: list[_Reply] = []
        self._watchers: dict[str, set[asyncio.Future[None]]] = {}
        self._work = asyncio.Event()
        self._committed = asyncio.Event()
        self._is_writing = False
        self._stored = 0
        self._recoveries = 0
        self._has_lost_audit = has_lost_audit
        self._must_recover = False

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        with ThreadPoolExecutor(1, "writer") as thread:
            writing, following = asyncio.create_task(self._write(thread)), asyncio.create_task(self._follow())
            try:
                yield
            finally:
                self.stop()
                await writing
                following.cancel()
                await self.reader.close()

    def stop(self) -> None:
        """Takes no more requests, finishes those it has, and sends waiters home."""
        self.is_stopping = True
        self._work.set()
        for stream in list(self._watchers):
            self.notify(stream)

    async def execute(self, request: Request, reply: Callable[[Moment, Any], Answer]) -> Answer:
        """Runs a command and, once that is durable, builds the reply from its result."""
        if self.is_stopping:
            raise Unavailable("stopping", "The server is stopping. Retry shortly.")
        if len(self._requests) >= _QUEUED_REQUESTS:
            raise Unavailable("overloaded", "Too many requests are queued. Retry shortly.")
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._requests.append((request, (reply, future)))
        self._work.set()
        return await future

    async def read(self, question: Callable[[Moment], Answer]) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        reply: _Reply = lambda moment, _: question(moment), future
        if self._is_writing:
            self._reads.append(reply)
        else:
            self._resolve(reply, self.writer.moment(), None)
        return await future

    async def read_after_queue(self, question: Callable[[Moment], Answer]) -> Answer:
        """Reads once every request that is queued now has been committed."""
        return await self.execute(Request(_do_nothing, DEADLINE), lambda moment, _: question(moment))

    async def wait_until(self, stream: str, is_done: Callable[[Moment], bool], seconds: float) -> None:
        """Returns when `is_done` holds, which is asked after each event of the stream, or time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.is_stopping:
                    with self.watching(stream) as changed:
                        if await self.read(is_done):
                            return
                        await changed

    @contextmanager
    def watching(self, stream: str) -> Generator[asyncio.Future[None]]:
        """The future is done at the stream's next durable event, or `notify`. Look only after taking it."""
        changed = asyncio.get_running_loop().create_future()
        watchers = self._watchers.setdefault(stream, set())
        watchers.add(changed)
        try:
            yield changed
        finally:
            watchers.discard(changed)
            if not watchers and self._watchers.get(stream) is watchers:
                del self._watchers[stream]

    async def _write(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while self._requests or not self.is_stopping:
            if not self._requests and not await self._sleep():
                continue
            if self._must_recover:
                self.writer.is_sound = self._must_recover = False
            if self._stored:
                self.writer.state.forget(self._stored)
                self._stored = 0
            group = [self._requests.popleft() for _ in range(min(len(self._requests), _REQUESTS_IN_A_GROUP))]
            was_sound, self._is_writing = self.writer.is_sound, True
            commit = await loop.run_in_executor(
                thread, self.writer.process, [request for request, _ in group]
            )
            if self.writer.is_sound and not was_sound:
                await self._restart_reader()
            self._is_writing = False
            moment, reads, self._reads = self.writer.moment(), self._reads, []
            for (_, reply), result in zip(group, commit.results, strict=True):
                self._resolve(reply, moment, result)
            for reply in reads:
                self._resolve(reply, moment, None)
            if self.writer.is_sound and self.writer.state.position != self.position:
                self.position = self.writer.state.position
                self._committed.set()
            for observer in self.observers if commit.records else ():
                observer(self.writer.state, commit.records)
            if self._watchers:
                # A commit that seemed to fail may have been stored, so after a recovery everyone looks again.
                for stream in (
                    [record.originator_id for record in commit.records] if was_sound else list(self._watchers)
                ):
                    self.notify(stream)

    async def _restart_reader(self) -> None:
        """A recovery may have emptied the audit tables, so what the reader said it had stored is void."""
        await self.reader.close()
        self._stored = 0
        self._recoveries += 1
        self._committed.set()

    async def _sleep(self) -> bool:
        """Sleeps until there may be work, and says whether there is."""
        wake_at = self.writer.wake_at()
        seconds = _LONGEST_SLEEP_SECONDS if wake_at is None else (wake_at - self.writer.now()) / SECOND
        seconds = min(seconds, _LONGEST_SLEEP_SECONDS) if self.writer.is_sound else _RETRY_SECONDS
        self._work.clear()
        timer = asyncio.get_running_loop().call_later(max(seconds, 0), self._work.set)
        await self._work.wait()
        timer.cancel()
        is_due = wake_at is not None and wake_at <= self.writer.now()
        return bool(
            self._requests or self._stored or is_due or self._must_recover or not self.writer.is_sound
        )

    def _resolve(self, reply: _Reply, moment: Moment, result: Any) -> None:
        build, future = reply
        if future.done():
            return
        try:
            if isinstance(result, Exception):
                raise result
            if not self.writer.is_sound:
                raise Unavailable("log_unavailable", "The log cannot be read now. Retry shortly.")
            future.set_result(build(moment, result))
        except Exception as error:
            future.set_exception(error)

    def notify(self, stream: str) -> None:
        for changed in self._watchers.pop(stream, ()):
            if not changed.done():
                changed.set_result(None)

    async def _follow(self) -> None:
        """Keeps the reader moving, and lets the writer forget what it has stored."""
        while True:
            self._committed.clear()
            recoveries = self._recoveries
            try:
                stored, more = await self.reader.call(Reader.step)
            except Exception as error:
                _logger.warning("The reader is behind: %s", error)
                # Only the writer may make the tables again, and it does so as it recovers.
                if await asyncio.to_thread(self._has_lost_audit):
                    self._must_recover = True
                    self._work.set()
                await asyncio.sleep(_RETRY_SECONDS * 4)
                continue
            if recoveries == self._recoveries:
                self._stored = stored
            if not more:
                await asyncio.sleep(_FOLLOW_SECONDS)
                await self._committed.wait()


def _do_nothing(_: object) -> None:
    pass
