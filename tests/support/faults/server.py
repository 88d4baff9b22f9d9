"""One server's process: the production writer and reconcilers, in a shell that moves only when told to."""

import secrets
from contextlib import asynccontextmanager
from types import coroutine

from support.faults.database import Store
from tenure.domain.errors import Refusal, Unavailable
from tenure.service.cloud.driver import CloudError
from tenure.service.cloud.reconciler import Reconciler
from tenure.service.writer import Writer

NO_REPLY = Unavailable("no_reply", "The connection was lost.")


@coroutine
def _pause():
    yield


async def to_thread(function, *arguments):
    """Stands in for asyncio's. Anything may happen before a call reaches the cloud, and before its reply."""
    await _pause()
    try:
        result = function(*arguments)
    except CloudError:
        await _pause()
        raise
    await _pause()
    return result


class Server:
    """It is also what a reconciler takes for its runtime and its side store."""

    def __init__(self, database, checker, clouds):
        self._database, self._checker, self._clouds = database, checker, clouds
        self.store = Store(database)
        self.writer = Writer(self.store, database.dice.clock)
        self.queue, self.rounds = [], {}
        self._reconcilers = {}

    @property
    def has_work(self):
        wake_at = self.writer.wake_at()
        return self.queue or not self.writer.is_sound or (wake_at or float("inf")) <= self.writer.now()

    def send(self, request, hear, reply=lambda _, result: result):
        """`hear` is given the reply, or the refusal."""
        self.queue.append((request, reply, hear))

    def commit(self):
        group = list(self.queue)
        commit = self.writer.process([request for request, _, _ in group])
        del self.queue[: len(group)]
        self._checker.follow()
        # A deposed leader's lease has run out, so only an append can make it answer.
        is_heard = self.writer.is_sound and (self.store.holds_lock or commit.records)
        if is_heard:
            self._checker.check_commit(self.writer.state, commit.records)
        moment = self.writer.moment()
        for (_, reply, hear), result in zip(group, commit.results, strict=True):
            try:
                if isinstance(result, Exception) and not isinstance(result, Refusal):
                    raise result
                if is_heard and not isinstance(result, Refusal):
                    result = reply(moment, result)
            except Refusal as refusal:
                result = refusal
            hear(result if is_heard else NO_REPLY)

    def begin_rounds(self):
        for name in self.writer.state.providers:
            if name not in self._reconcilers:
                self._reconcilers[name] = Reconciler(
                    name, self._clouds[name], self, self, lambda: "http://tenure"
                )
            if name not in self.rounds:
                self.rounds[name] = self._reconcilers[name].run_round()

    def step_rounds(self):
        for name, work in list(self.rounds.items()):
            try:
                work.send(None)
            except (StopIteration, Unavailable):
                del self.rounds[name]

    def die(self):
        for _, _, hear in self.queue:
            hear(NO_REPLY)
        for work in self.rounds.values():
            work.close()

    async def read(self, question):
        if not self.writer.is_sound:
            raise NO_REPLY.with_traceback(None)
        return question(self.writer.moment())

    async def execute(self, request, reply):
        heard = []
        self.send(request, heard.append, reply)
        while not heard:
            await _pause()
        if isinstance(heard[0], Exception):
            raise heard[0].with_traceback(None)
        return heard[0]

    @asynccontextmanager
    async def environment_for_submission(self, variables):
        key = variables and secrets.token_hex(16)
        self._database.environments[key] = variables
        yield key

    async def environment(self, key):
        return self._database.environments.get(key)
