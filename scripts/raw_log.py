"""Reaches a log in its database, behind the server's back."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sql

from tenure.service.storage import Storage


def is_empty(storage: Storage) -> bool:
    if storage.file:
        return not storage.file.exists()
    with storage.explaining_errors(), _connect(storage.url) as connection:
        return not sql.inspect(connection).has_table("tenure_events")


@contextmanager
def just_after_a_commit(storage: Storage) -> Iterator[None]:
    """Enters the moment that the log grows, or after a second if it does not."""
    query, give_up = "SELECT max(position) FROM tenure_events", time.monotonic() + 1
    with _connect(storage.url) as connection:
        head = connection.exec_driver_sql(query).scalar()
        while connection.exec_driver_sql(query).scalar() == head and time.monotonic() < give_up:
            pass
        yield


@contextmanager
def copy_of(storage: Storage) -> Iterator[sql.URL]:
    """One that is safe to damage: a second file on SQLite, a scratch schema on PostgreSQL."""
    with _connect(storage.url) as connection:
        if storage.file:
            file = str(storage.data / "copy.db")
            connection.execute(sql.text("VACUUM INTO :file"), {"file": file})
            yield storage.url.set(database=file)
            return
        schema = f"tenure_copy_{secrets.token_hex(4)}"
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        try:
            for table in ("tenure_events", "tenure_schema"):
                connection.exec_driver_sql(f"CREATE TABLE {schema}.{table} AS TABLE {table}")
            yield storage.url.update_query_dict({"options": f"-csearch_path={schema}"})
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


def change_one_byte(url: sql.URL, position: int) -> None:
    """Changes the last digit of the event's time, so that it still parses and only its hash can tell."""
    events = sql.table("tenure_events", sql.column("position"), sql.column("state", sql.LargeBinary))
    is_target = events.c.position == position
    with _connect(url) as connection:
        state = bytearray(connection.scalar(sql.select(events.c.state).where(is_target)))
        state[state.index(b",") - 1] ^= 1
        connection.execute(sql.update(events).where(is_target).values(state=bytes(state)))


def _connect(url: sql.URL) -> sql.Connection:
    return sql.create_engine(url, poolclass=sql.NullPool, isolation_level="AUTOCOMMIT").connect()
