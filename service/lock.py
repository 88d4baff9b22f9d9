"""The right to write the log, which one process holds at a time."""

import fcntl
import time
from collections.abc import Callable
from contextlib import ExitStack

import sqlalchemy as sql

from .errors import LogInUse
from .storage import Storage

_ADVISORY_KEY = int.from_bytes(b"tenure")
# A writer that was just killed may hold its lock a moment longer.
_PATIENCE_SECONDS = 1.0


class WriterLock:
    """Holds the lock together with the one connection that may write.

    On PostgreSQL the lock lives on that connection, so losing either is losing both.
    """

    def __init__(self, storage: Storage, engine: sql.Engine) -> None:
        with ExitStack() as held:
            if storage.file:
                file = held.enter_context(storage.file.with_name(f"{storage.file.name}.lock").open("a"))
                _acquire(storage, lambda: _lock_file(file.fileno()))
            self.connection = held.enter_context(engine.connect())
            # Closes the connection for good: back in the pool it would keep the lock.
            held.callback(self.connection.invalidate)
            if not storage.file:
                _acquire(storage, self._lock_database)
            self._held = held.pop_all()

    def release(self) -> None:
        self._held.close()

    def _lock_database(self) -> bool:
        with self.connection.begin():
            if self.connection.scalar(sql.text("SHOW synchronous_commit")) == "off":
                self.connection.execute(sql.text("SET synchronous_commit = on"))
            return bool(self.connection.scalar(sql.select(sql.func.pg_try_advisory_lock(_ADVISORY_KEY))))


def _lock_file(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _acquire(storage: Storage, attempt: Callable[[], bool]) -> None:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not attempt():
        if time.monotonic() > give_up:
            raise LogInUse(
                f"Another Tenure server is writing the log at {storage}. Stop it, or use other storage."
            )
        time.sleep(0.05)
