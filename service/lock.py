"""The right to write the log, which one process holds at a time."""

import fcntl
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import sqlalchemy as sql

from .errors import LogError, LogInUse
from .storage import Storage

_ADVISORY_KEY = int.from_bytes(b"tenure")
# A writer that was just killed may hold its lock a moment longer.
_PATIENCE_SECONDS = 1.0
_PING_SECONDS = 0.5
_IDLE_TIMEOUT = "3s"
_MIGRATION_IDLE_TIMEOUT = "60s"

_HOLDER = f"""
    SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND (classid::bigint << 32 | objid::bigint) = {_ADVISORY_KEY}"""
# The idle time-outs miss a server that stopped halfway through sending a statement. Nor do they cover its
# other connections, whose row locks would hold up the audit tables and output for ever.
_END_STUCK_SESSIONS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
    AND application_name = current_setting('application_name')
    AND wait_event_type = 'Client' AND state <> 'idle' AND state_change < now() - interval '{_IDLE_TIMEOUT}'
    AND CASE WHEN pid IN ({_HOLDER}) THEN state = 'active' ELSE pid IN (
        SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE wait_event_type = 'Lock'
    ) END"""


class WriterLock:
    """Holds the lock together with the one connection that may write. Take `in_use` to use that.

    On PostgreSQL the lock lives on that connection, so losing either is losing both.
    """

    def __init__(self, storage: Storage, engine: sql.Engine) -> None:
        self.in_use = threading.Lock()
        self._released = threading.Event()
        self._is_shared = storage.file is None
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

    def keep_alive(self) -> None:
        """From now on the database takes the lock away if this process is frozen or cut off."""
        if self._is_shared:
            with self.connection.begin():
                self._time_out_after(_IDLE_TIMEOUT)
            threading.Thread(target=self._ping_until_released, name="ping", daemon=True).start()

    def confirm(self) -> None:
        """An answer on the lock's own connection proves that nobody else had written before it was asked."""
        if self._is_shared:
            self._ask("SELECT 1")

    def release(self) -> None:
        self._released.set()
        with self.in_use:
            self._held.close()

    def _ask(self, query: str) -> None:
        from psycopg import Error, pq

        with self.in_use, suppress(Error):
            if not (self._released.is_set() or self.connection.invalidated):
                # Below SQLAlchemy and the driver's transactions, which would make three round trips of one.
                driver: Any = self.connection.connection.driver_connection
                if driver.pgconn.exec_(query.encode()).status == pq.ExecStatus.TUPLES_OK:
                    return
        raise LogError("The connection that holds the writer's lock is lost.")

    def _ping_until_released(self) -> None:
        while not self._released.wait(_PING_SECONDS):
            with suppress(LogError):
                self._ask(_END_STUCK_SESSIONS)

    def _time_out_after(self, idle: str) -> None:
        for setting in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
            self.connection.execute(sql.select(sql.func.set_config(setting, idle, False)))

    def _lock_database(self) -> bool:
        with self.connection.begin():
            if (self.connection.dialect.server_version_info or ()) < (14,):
                raise LogError("Tenure needs PostgreSQL 14 or later, which can time out a frozen leader.")
            self._time_out_after(_MIGRATION_IDLE_TIMEOUT)
            if self.connection.scalar(sql.text("SHOW synchronous_commit")) == "off":
                self.connection.execute(sql.text("SET synchronous_commit = on"))
            return bool(self.connection.scalar(sql.select(sql.func.pg_try_advisory_lock(_ADVISORY_KEY))))


def is_locked(engine: sql.Engine) -> bool:
    """On PostgreSQL, whether some server leads. One that is stuck is first relieved of the lock."""
    with engine.connect() as connection:
        connection.exec_driver_sql(_END_STUCK_SESSIONS)
        return connection.exec_driver_sql(_HOLDER).first() is not None


def _lock_file(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _acquire(storage: Storage, attempt: Callable[[], bool]) -> None:
    give_up = time.monotonic() + (_PATIENCE_SECONDS if storage.file else 0)
    while not attempt():
        if time.monotonic() >= give_up:
            raise LogInUse(
                f"Another Tenure server is writing the log at {storage}. Stop it, or use other storage."
            )
        time.sleep(0.05)
