"""The reader in a process of its own, so that history never competes with the writer for the GIL.

Calls and their results cross a pipe as pickles. The child ends when the pipe closes, however its parent went.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from ..domain.errors import Refusal, Unavailable
from .reader import Reader
from .reader_progress import CatchingUp
from .storage import Storage

Result = TypeVar("Result")

_logger = logging.getLogger(__name__)
_LENGTH = struct.Struct("!Q")
_ATTEMPTS = 2
_NICENESS = 10
# A replay makes many objects and no cycles.
_COLLECTOR_THRESHOLDS = (100_000, 20, 100)


class ReaderLink(Protocol):
    async def call(self, function: Callable[[Reader], Result]) -> Result: ...

    async def close(self) -> None: ...


class ReaderProcess:
    """Starts the child when it is first needed, and again whenever it has died."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._child: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()

    async def call(self, function: Callable[[Reader], Result]) -> Result:
        # Shielded, because a call abandoned halfway would leave its result in the pipe.
        result = await asyncio.shield(self._exchange(pickle.dumps((self._storage, function))))
        if isinstance(result, Refusal):
            raise result
        if isinstance(result, RuntimeError):
            _logger.error("The reader failed.", exc_info=result)
            raise _UNAVAILABLE
        return result

    async def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    def abandon(self) -> None:
        """Kills the child, from any thread. One that waits for the database would not see its pipe close."""
        if (child := self._child) and child.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGKILL)

    async def _exchange(self, message: bytes) -> Any:
        async with self._turn:
            for _ in range(_ATTEMPTS):
                pipe = asyncio.subprocess.PIPE
                child = self._child = self._child or await asyncio.create_subprocess_exec(
                    sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe
                )
                assert child.stdin is not None
                assert child.stdout is not None
                try:
                    child.stdin.write(_LENGTH.pack(len(message)) + message)
                    (length,) = _LENGTH.unpack(await child.stdout.readexactly(_LENGTH.size))
                    return pickle.loads(await child.stdout.readexactly(length))
                except (asyncio.IncompleteReadError, ConnectionError, RuntimeError):
                    if self._child is not child:
                        break
                    _logger.warning("The reader has died, and is started again.")
                    await self.close()
        return _UNAVAILABLE


_UNAVAILABLE = Unavailable("history_unavailable", "History cannot be read now. The server's log says why.")


def _serve() -> None:
    # Ctrl-C reaches the whole process group, and stopping is the parent's to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Where cores are short, allocation comes before history.
    os.nice(_NICENESS)
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    catching_up = CatchingUp()
    calls, results = sys.stdin.buffer, sys.stdout.buffer
    reader: Reader | None = None
    while header := calls.read(_LENGTH.size):
        storage, function = pickle.loads(calls.read(_LENGTH.unpack(header)[0]))
        try:
            reader = reader or Reader(storage)
            result = function(reader)
            # Nobody may be reading the server's standard error.
            with suppress(OSError):
                catching_up.look_at(reader)
        except Refusal as refusal:
            result = refusal
        except Exception:
            # Its state may be half changed, so the next call starts from the tables again.
            if reader:
                reader.close()
            reader, result = None, RuntimeError(traceback.format_exc())
        message = pickle.dumps(result)
        results.write(_LENGTH.pack(len(message)) + message)
        results.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
