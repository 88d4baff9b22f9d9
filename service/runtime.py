"""The asyncio shell around the writer: it groups requests, keeps time, and tells waiters what is durable."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from ..domain.errors import Unavailable
from ..domain.events import DEADLINE, Record
from ..domain.times import SECOND
from ..projections.state import State
from .leadership import Leadership, Standing
from .lookups import Lookups, LoopMoment, NotInMemory
from .moment import Moment
from .reader import Reader
from .reader_process import ReaderLink
from .request_queue import FOR_THE_READER, RequestQueue
from .turns import Turns
from .watchers import Watchers
from .writer import Commit, Request

Answer = TypeVar("Answer")

_logger = logging.getLogger(__name__)

_REQUESTS_IN_A_GROUP = 512
_REQUESTS_WORTH_GATHERING = 64
_LOOP_TURNS_FOR_A_REQUEST = 3
# The clock may be set, or the machine suspended, during a sleep.
_LONGEST_SLEEP_SECONDS = 1.0
_RETRY_SECONDS = 0.5
_FOLLOW_SECONDS = 0.2
_STANDBY_SECONDS = 0.1
_WATCH_SECONDS = 0.5

_Reply = tuple[Callable[[Moment, Any], Any], asyncio.Future[Any]]


class Runtime:
    """The writer works in a thread. State is read only between commits, so all that is read is durable."""

    def __init__(self, leadership: Leadership, reader: ReaderLink) -> None:
        self._leadership = leadership
        self.standing = leadership.standing
        self.writer = writer = leadership.writer
        self.reader = reader
        # For callers. The server's own calls go straight to the reader, and are never shed.
        self.reader_turns = Turns(FOR_THE_READER)
        self._lookups = Lookups(self.read)
        self.position = writer.state.position
        self.is_starting = self.is_stopping = False
        # Each hears of every commit once it is durable, with the state just after it.
        self.observers: list[Callable[[State, Sequence[Record]], None]] = []
        self._requests = RequestQueue[tuple[Request, _Reply]]()
        self._reads: list[_Reply] = []
        self.watchers = Watchers()
        self._work = asyncio.Event()
        self._committed = asyncio.Event()
        self.is_writing = self._is_stalled = False
        self._has_stopped = False
        self._stored = 0
        self._recoveries = 0
        self._must_recover = False

    @property
    def is_leader(self) -> bool:
        return self.standing is Standing.LEADER

    @property
    def queued(self) -> int:
        return len(self._requests)

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        with ThreadPoolExecutor(1, "writer") as thread:
            writing, following = asyncio.create_task(self._write(thread)), asyncio.create_task(self._follow())
            try:
                yield
            finally:
                self.stop()
                self._has_stopped = True
                self._work.set()
                await writing
                following.cancel()
                await self.reader.close()

    def stop(self) -> None:
        """Takes no more requests, finishes those it has, and sends waiters home."""
        self.is_stopping = True
        self._work.set()
        self.watchers.notify_all()

    async def execute(
        self, request: Request, reply: Callable[[Moment, Any], Answer], party: str | None = None
    ) -> Answer:
        """Runs a command and, once that is durable, builds the reply from its result."""
        if self.is_stopping:
            raise Unavailable("stopping", "The server is stopping. Retry shortly.")
        if self._is_stalled:
            raise _too_slow()
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._requests.put(party, request.origin.actor.user, (request, (reply, future)))
        self._work.set()
        return await future

    async def read(self, question: Callable[[Moment], Answer]) -> Answer:
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        reply: _Reply = lambda moment, _: question(moment), future
        if self._is_stalled:
            raise _too_slow()
        if self._leadership.is_shared and self._has_stopped:
            raise Unavailable("stopping", "The server is stopping. Retry shortly.")
        if self.is_writing or self._leadership.is_shared:
            self._reads.append(reply)
            self._work.set()
        else:
            self._resolve(reply, LoopMoment.of(self.writer.moment()), None)
        return await future

    async def read_after_queue(self, question: Callable[[Moment], Answer]) -> Answer:
        """Reads once every request whose caller has gone is committed, or is sure never to be."""
        return await self.execute(Request(_do_nothing, DEADLINE), lambda moment, _: question(moment))

    async def wait_until(self, stream: str, is_done: Callable[[Moment], bool], seconds: float) -> None:
        """Returns when `is_done` holds, which is asked after each event of the stream, or time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.is_stopping:
                    with self.watchers.watching(stream) as changed:
                        if await self.read(is_done):
                            return
                        await changed

    async def _write(self, thread: ThreadPoolExecutor) -> None:
        group: list[tuple[Request, _Reply]] = []
        while self._requests or self._reads or not self._has_stopped:
            if not (self._requests or self._reads) and not await self._sleep():
                continue
            if len(group) > 1 or len(self._requests) > 1:
                await self._gather()
            if self._must_recover:
                self.writer.is_sound = self._must_recover = False
            if self._stored:
                self.writer.state.forget(self._stored)
                self._stored = 0
            group = [pair for pair in self._requests.take(_REQUESTS_IN_A_GROUP) if not pair[1][1].done()]
            # Where another server could lead, only a turn that began after a read can vouch for it.
            reads, self._reads = self._reads, []
            was_sound, self.is_writing = self.writer.is_sound, True
            commit = await self._turn(
                thread, [request for request, _ in group], [reply for _, reply in group] + reads
            )
            if self.writer.is_sound and not was_sound:
                await self._restart_reader()
            was, self.standing, self.is_writing = self.standing, self._leadership.standing, False
            # Reads that came to a leader which turns out deposed were let in by tokens that may be stale.
            if not self._leadership.is_shared or self.standing is Standing.CUT_OFF:
                reads, self._reads = reads + self._reads, []
            moment = LoopMoment.of(self.writer.moment())
            for (_, reply), result in zip(group, commit.results, strict=True):
                self._resolve(reply, moment, result)
            for reply in reads:
                self._resolve(reply, moment, None)
            self._announce(
                commit.records, is_seamless=was is self.standing and was_sound == self.writer.is_sound
            )

    async def _gather(self) -> None:
        """Lets in the requests that are already on their way, since a turn costs less for each of many.

        It never idles: it stops as soon as the loop has nothing more to bring.
        """
        seen = -1
        while seen < len(self._requests) < _REQUESTS_WORTH_GATHERING:
            seen = len(self._requests)
            for _ in range(_LOOP_TURNS_FOR_A_REQUEST):
                await asyncio.sleep(0)

    async def _turn(
        self, thread: ThreadPoolExecutor, requests: list[Request], waiting: list[_Reply]
    ) -> Commit:
        """If the database stalls, everyone is sent away with a refusal that leaves the outcome open."""
        loop = asyncio.get_running_loop()

        def watch() -> None:
            nonlocal timer
            timer = loop.call_later(_WATCH_SECONDS, watch)
            self._is_stalled = self._leadership.store.is_stalled
            if self._is_stalled:
                queued = [reply for _, reply in self._requests.take(len(self._requests))]
                for _, future in (*waiting, *queued, *self._reads):
                    if not future.done():
                        future.set_exception(_too_slow())
                self.watchers.notify_all()

        timer = loop.call_later(_WATCH_SECONDS, watch)
        try:
            return await loop.run_in_executor(thread, self._leadership.turn, requests)
        finally:
            timer.cancel()
            self._is_stalled = False

    def _announce(self, records: Sequence[Record], *, is_seamless: bool) -> None:
        """A commit that seemed to fail may have been stored, so after any break everyone looks again."""
        if self.standing is not Standing.CUT_OFF and self.writer.state.position != self.position:
            self.position = self.writer.state.position
            self._committed.set()
        for observer in self.observers if records else ():
            try:
                observer(self.writer.state, records)
            except Exception:
                _logger.exception("An observer failed. The commit stands, and the writer goes on.")
        if not is_seamless:
            self.watchers.notify_all()
        elif self.watchers:
            for record in records:
                self.watchers.notify(record.originator_id)

    async def _restart_reader(self) -> None:
        """A recovery may have emptied the audit tables, so what the reader said it had stored is void."""
        await self.reader.close()
        self._stored = 0
        self._recoveries += 1
        self._committed.set()

    async def _sleep(self) -> bool:
        """Sleeps until there may be work, and says whether there is."""
        wake_at = self.writer.wake_at() if self.is_leader else None
        seconds = _LONGEST_SLEEP_SECONDS if wake_at is None else (wake_at - self.writer.now()) / SECOND
        longest = {Standing.LEADER: _LONGEST_SLEEP_SECONDS, Standing.STANDBY: _STANDBY_SECONDS}
        self._work.clear()
        seconds = max(0, min(seconds, longest.get(self.standing, _RETRY_SECONDS)))
        timer = asyncio.get_running_loop().call_later(seconds, self._work.set)
        await self._work.wait()
        timer.cancel()
        is_due = wake_at is not None and wake_at <= self.writer.now()
        # On a shared database even an idle turn is of use: it finds out who leads.
        must_look = (self._leadership.is_shared or not self.is_leader) and not self._has_stopped
        return bool(
            self._requests or self._reads or self._stored or is_due or self._must_recover or must_look
        )

    def _resolve(self, reply: _Reply, moment: Moment, result: Any) -> None:
        build, future = reply
        if future.done():
            return
        try:
            if isinstance(result, Exception):
                raise result
            if self.standing is Standing.CUT_OFF:
                raise Unavailable("log_unavailable", "The log cannot be read now. Retry shortly.")
            future.set_result(build(moment, result))
        except NotInMemory as missing:
            self._lookups.answer_later(missing, lambda later: build(later, result), future)
        except Exception as error:
            future.set_exception(error)

    async def _follow(self) -> None:
        """Keeps the reader moving, and lets the writer forget what it has stored."""
        while True:
            self._committed.clear()
            if not self.is_leader:
                await self._committed.wait()
                continue
            recoveries = self._recoveries
            try:
                stored, more = await self.reader.call(Reader.step)
            except Exception as error:
                _logger.warning("The reader is behind: %s", error)
                # Only the writer may make the tables again, and it does so as it recovers.
                if await asyncio.to_thread(self._leadership.store.has_lost_audit):
                    self._must_recover = True
                    self._work.set()
                await asyncio.sleep(_RETRY_SECONDS * 4)
                continue
            if recoveries == self._recoveries:
                self._stored = stored
            if not more:
                await asyncio.sleep(_FOLLOW_SECONDS)
                await self._committed.wait()


def _too_slow() -> Unavailable:
    return Unavailable("database_slow", "The database is not answering. Retry with the same Idempotency-Key.")


def _do_nothing(_: object) -> None:
    pass
