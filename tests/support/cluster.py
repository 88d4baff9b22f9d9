"""The real server, on a real database and a fake clock, behind synchronous calls."""

import asyncio
import threading
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

from support.calls import ADMIN_TOKEN, Api
from support.in_process_reader import InProcessReader
from tenure.api.server import serving
from tenure.domain.events import DEADLINE
from tenure.domain.times import SECOND
from tenure.service.reader import SNAPSHOT_EVERY, Reader
from tenure.service.storage import Storage
from tenure.service.verification import verify
from tenure.service.writer import Request

# A Monday.
START = datetime(2027, 3, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400

_COMMITS_AT_ONE_TIME = 1000


def at(seconds):
    """The time so many seconds after START, as the API writes it."""
    return (START + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


class Cluster(Api):
    """The server has a thread of its own, so calls may come from several threads, or from a client at `url`.

    Time starts at START and moves only when a test moves it. Only `wait=` counts real seconds.
    """

    def __init__(self, data, db=None, *, snapshot_every=SNAPSHOT_EVERY, load_driver=None):
        self._drivers = {"load_driver": load_driver} if load_driver else {}
        self.storage = Storage.locate(data, db)
        self.snapshot_every = snapshot_every
        self.runtime = None
        self._microseconds = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def now(self):
        """Seconds since START."""
        return self._microseconds / SECOND

    def start(self):
        self._loop, self._serving = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        reader = InProcessReader(lambda: Reader(self.storage, self.snapshot_every))
        listening = {"host": "127.0.0.1", "port": 0, "admin_token": ADMIN_TOKEN}
        server = serving(self.storage, reader, self._clock, **listening, **self._drivers)
        try:
            self.url, _, self.runtime = self._run(self._serving.enter_async_context(server))
        except BaseException:
            self._end_thread()
            raise

    def stop(self):
        if self.runtime:
            self.runtime = None
            self._run(self._serving.aclose())
            self._end_thread()

    def restart(self, *, down_for=0):
        self.stop()
        self.jump(down_for)
        self.start()

    def advance(self, seconds):
        """Moves the clock through each deadline in turn, and lets the writer work at each."""
        self._run(self._advance(self._microseconds + round(seconds * SECOND)))

    def advance_to(self, seconds):
        self.advance(seconds - self.now)

    def jump(self, seconds):
        """Sets the clock, forward or back, as an operator or a suspended machine might."""
        self._microseconds += round(seconds * SECOND)

    def catch_up(self):
        """Has the reader store the whole log and the writer forget what it may, as they soon would."""
        self.inspect(lambda _: None)
        stored = self._run(self.runtime.reader.call(Reader.catch_up))
        self.inspect(lambda state: state.forget(stored))

    def stop_reader(self):
        """As if it had died. It starts again when it is next needed."""
        self._run(self.runtime.reader.close())

    def inspect(self, question):
        """Asks a function of the writer's live state, between commits."""
        return self._run(self.runtime.read(lambda moment: question(moment.state)))

    def verify(self, **options):
        return verify(self.storage, **options)

    def _clock(self):
        return int(START.timestamp()) * SECOND + self._microseconds

    async def _advance(self, end):
        commits = 0
        while (wake_at := await self.runtime.read(lambda _: self.runtime.writer.wake_at())) is not None:
            ahead = max(wake_at - self._clock(), 0)
            if self._microseconds + ahead > end:
                break
            commits = 0 if ahead else commits + 1
            assert commits < _COMMITS_AT_ONE_TIME, "the writer never comes to rest"
            self._microseconds += ahead
            await self.runtime.execute(Request(lambda _: None, DEADLINE), lambda *_: None)
        self._microseconds = end

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _end_thread(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
