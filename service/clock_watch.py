"""Notices when time has passed in which the server could hear nobody."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from ..domain.times import SECOND, format_duration
from .writer import Writer

_logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
# NTP slews a clock by far less than this between two ticks.
_JUMP_SECONDS = 0.5
_FREEZE_SECONDS = 2


class ClockWatch:
    """A jump shows as the wall clock leaving the monotonic one, and a freeze as a missed tick.

    A suspended machine looks like a jump, since its monotonic clock stands still.
    """

    def __init__(
        self, wall: Callable[[], float] = time.time, monotonic: Callable[[], float] = time.monotonic
    ) -> None:
        self._wall, self._monotonic = wall, monotonic
        self._last = wall(), monotonic()
        self._was_interrupted = False
        self._lock = threading.RLock()

    def tick(self) -> None:
        with self._lock:
            (wall_then, monotonic_then), self._last = self._last, (self._wall(), self._monotonic())
            passed = self._last[1] - monotonic_then
            jump = self._last[0] - wall_then - passed
            if jump > _JUMP_SECONDS or passed > _FREEZE_SECONDS:
                self._was_interrupted = True
        if abs(jump) > _JUMP_SECONDS:
            _logger.warning("The clock jumped %s by %s.", "forward" if jump > 0 else "back", _span(jump))
        if passed > _FREEZE_SECONDS:
            _logger.warning("This server stood still for %s.", _span(passed))

    def note_commit(self, seconds: float) -> None:
        """Renewals wait behind a commit, so a slow database deafens a server as a freeze does."""
        if seconds > _FREEZE_SECONDS:
            with self._lock:
                self._was_interrupted = True
            _logger.warning("A commit took %s.", _span(seconds))

    def was_interrupted(self) -> bool:
        """Since it was last asked. It looks for itself, as the writer may wake before the next tick."""
        with self._lock:
            self.tick()
            answer, self._was_interrupted = self._was_interrupted, False
            return answer


@asynccontextmanager
async def watching_clock(writer: Writer) -> AsyncGenerator[None]:
    """For a server on the real clock."""
    watch, pass_on = ClockWatch(), writer.on_timed

    def on_timed(stage: str, seconds: float) -> None:
        pass_on(stage, seconds)
        if stage == "commit":
            watch.note_commit(seconds)

    writer.was_interrupted, writer.on_timed = watch.was_interrupted, on_timed
    if (behind := writer.state.time / SECOND - time.time()) > _JUMP_SECONDS:
        _logger.warning("The clock is %s behind the log. No time-out runs until it is level.", _span(behind))

    async def keep_ticking() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            watch.tick()

    ticking = asyncio.create_task(keep_ticking())
    try:
        yield
    finally:
        ticking.cancel()


def _span(seconds: float) -> str:
    return format_duration(round(abs(seconds)) * SECOND)
