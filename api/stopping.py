"""SIGTERM and SIGINT: the server drains, but not for ever."""

import asyncio
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

_logger = logging.getLogger(__name__)

DRAIN_SECONDS = 20


def order_to_stop(before_leaving: Callable[[], None]) -> asyncio.Event:
    """The event is set by either signal. `DRAIN_SECONDS` later the process ends, whatever it waits for.

    A thread keeps that time, since the loop itself may be waiting: at start-up, or for a thread to end.
    """
    loop, stop, signals = asyncio.get_running_loop(), asyncio.Event(), SimpleQueue[int]()

    def keep_time() -> None:
        signals.get()
        # The loop may have closed already.
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(stop.set)
        time.sleep(DRAIN_SECONDS)
        try:
            _logger.error(
                "Still waiting for the database or a cloud %d s after the order to stop. "
                "Leaving now; nothing that was acknowledged is lost.",
                DRAIN_SECONDS,
            )
            before_leaving()
        finally:
            os._exit(1)

    threading.Thread(target=keep_time, name="stop", daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.put(number))
    return stop
