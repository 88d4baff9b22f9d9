"""Stores environments and output for the server, off its loop, and erases them when their time comes."""

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import exc

from ..domain.errors import Unavailable
from ..domain.events import Record
from ..domain.instance import InstanceState
from ..domain.job_events import JobEnded, job_stream
from ..domain.times import MINUTE
from ..projections.state import State
from .moment import Moment
from .request_queue import FOR_THE_WRITER
from .runtime import Runtime
from .side_tables import Chunk, SideTables, StoredChunk
from .storage import Storage
from .turns import Turns

Result = TypeVar("Result")

_logger = logging.getLogger(__name__)

_SWEEP_EVERY = MINUTE
_LOOK_SECONDS = 1.0
_ERASE_SECONDS = 0.05
_PATIENCE_SECONDS = 15
# Enough to keep the thread busy, and few enough that output and launches do not wait long behind them.
_STORED_AT_ONCE = 32


class SideStore:
    """An environment is stored before the job that names it, so whatever no live job names can be erased."""

    def __init__(self, storage: Storage, runtime: Runtime) -> None:
        self._storage, self._runtime = storage, runtime
        self._tables = SideTables(storage.side_engine())
        self._thread = ThreadPoolExecutor(1, "side")
        self._turns = Turns(FOR_THE_WRITER, _STORED_AT_ONCE)
        self._in_submission: set[str] = set()
        self._to_check: set[str] = set()
        self._has_work = asyncio.Event()
        runtime.observers.append(self._note_ends)

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        with self._thread:
            with self._storage.explaining_errors():
                if self._runtime.is_leader:
                    self._tables.create()
            erasing = asyncio.create_task(self._erase_for_ever())
            try:
                yield
            finally:
                erasing.cancel()
                await asyncio.wait([erasing])
                self._thread.submit(self._tables.engine.dispose)

    @asynccontextmanager
    async def environment_for_submission(
        self, variables: dict[str, str], party: str | None = None, user: str | None = None
    ) -> AsyncGenerator[str]:
        """Yields its key. It is erased afterwards unless a job has come to name it."""
        key = secrets.token_hex(16)
        self._in_submission.add(key)
        try:
            put = partial(self._tables.put_environment, key, variables)
            await self._turns.take(party, user, partial(self._call, put))
            yield key
        finally:
            self._in_submission.remove(key)
            self._to_check.add(key)
            self._has_work.set()

    async def environment(self, key: str | None) -> dict[str, str] | None:
        return None if key is None else await self._call(partial(self._tables.environment, key))

    async def add_output(self, chunks: Sequence[Chunk]) -> None:
        writer = self._runtime.writer
        await self._call(
            partial(self._tables.add_output, chunks, writer.state.policy.output_limit, writer.now())
        )
        for job_id in {chunk.job_id for chunk in chunks}:
            self._runtime.watchers.notify(job_stream(job_id))

    async def output(
        self, job_id: int, after: int, limit: int, wanted: dict[str, int]
    ) -> tuple[list[StoredChunk], bool]:
        return await self._call(partial(self._tables.output, job_id, after, limit, wanted))

    async def start_of_tail(self, job_id: int, chunks: int, size: int) -> int:
        return await self._call(partial(self._tables.start_of_tail, job_id, chunks, size))

    async def sweep(self) -> None:
        """Erases the environments that a crash left behind, and output that is past its retention."""
        await self._call(self._tables.create)
        self._to_check.update(await self._call(self._tables.environment_keys))
        await self._erase_environments()
        cutoff = await self._runtime.read(lambda moment: moment.now - moment.state.policy.output_retention)
        candidates = await self._call(partial(self._tables.jobs_with_output, cutoff))
        expired = [
            job_id for job_id in candidates if await self._runtime.read(partial(_ended_by, job_id, cutoff))
        ]
        await self._call(partial(self._tables.erase_output, expired))

    def _note_ends(self, state: State, records: Sequence[Record]) -> None:
        for record in records:
            if type(event := record.event) is JobEnded and (
                key := state.jobs[event.job_id].spec.environment_key
            ):
                self._to_check.add(key)
                self._has_work.set()

    async def _erase_for_ever(self) -> None:
        swept_at: int | None = None
        while True:
            self._has_work.clear()
            try:
                now = self._runtime.writer.now()
                if not self._runtime.is_leader:
                    # Only the leader knows which environments are on their way to a job.
                    swept_at, self._to_check = None, set[str]()
                elif swept_at is None or abs(now - swept_at) >= _SWEEP_EVERY:
                    await self.sweep()
                    swept_at = now
                else:
                    await self._erase_environments()
            except Unavailable as error:
                _logger.warning("Environments and output cannot be erased now: %s", error)
            await asyncio.sleep(_ERASE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self._has_work.wait()

    async def _erase_environments(self) -> None:
        keys, self._to_check = self._to_check - self._in_submission, set()
        if keys:
            # A submission whose caller has gone may still be queued, and must be committed first.
            unused = await self._runtime.read_after_queue(lambda now: keys - _keys_in_use(now.state))
            await self._call(partial(self._tables.erase_environments, unused))

    async def _call(self, function: Callable[[], Result]) -> Result:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._thread, function)
        except (exc.DBAPIError, TimeoutError) as error:
            cause = getattr(error, "orig", "the database is not answering")
            _logger.warning("The tables of environments and output cannot be used: %s", cause)
            detail = "Environments and output cannot be stored or read now. Retry shortly."
            raise Unavailable("database_unavailable", detail) from None


def _keys_in_use(state: State) -> set[str]:
    """An instance's launch is kept until the cloud has answered, in case the call must be repeated."""
    launches = (one.launch for one in state.instances.values() if one.state is InstanceState.REQUESTED)
    return {*state.index.with_environment, *(launch.launch_key for launch in launches if launch)}


def _ended_by(job_id: int, cutoff: int, moment: Moment) -> bool:
    if job_id > moment.state.last_job_id:
        return True
    ended_at = moment.job(job_id).ended_at
    return ended_at is not None and ended_at <= cutoff
