"""Where the log and the audit tables live, and how to connect to them."""

import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import sqlalchemy as sql
from sqlalchemy import event, exc

from .errors import LogError

_BUSY_SECONDS = 10


@dataclass(frozen=True)
class Storage:
    """On SQLite the audit tables have a file of their own, so the reader never takes the writer's lock."""

    data: Path
    url: sql.URL

    @classmethod
    def locate(cls, data: Path, db: str | None = None) -> Self:
        data = data.expanduser().resolve()
        if not db:
            return cls(data, sql.URL.create("sqlite", database=str(data / "log.db")))
        try:
            url = sql.make_url(db)
        except (exc.ArgumentError, ValueError):
            raise LogError(
                "--db is not a database URL. Write it like postgresql://user@host/tenure."
            ) from None
        if url.get_backend_name() in ("postgresql", "postgres"):
            return cls(data, url.set(drivername="postgresql+psycopg"))
        if url.get_backend_name() != "sqlite":
            raise LogError(f"--db names {url.get_backend_name()}, but Tenure runs on sqlite or postgresql.")
        if url.database in (None, "", ":memory:"):
            raise LogError("--db names no file, so nothing would be durable. Write it like sqlite:///log.db.")
        return cls(data, sql.URL.create("sqlite", database=str(Path(url.database).expanduser().resolve())))

    @property
    def file(self) -> Path | None:
        """The log's file, on SQLite."""
        return Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    def __str__(self) -> str:
        return str(self.file or self.url.render_as_string(hide_password=True))

    def create(self) -> None:
        """Makes the folders and files, for their owner's eyes only: the log holds every command."""
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.file:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            for file in (self.file, self.audit_files()[0], self.side_files()[0]):
                file.touch(mode=0o600)

    def audit_files(self) -> list[Path]:
        return self._files_beside_log("audit")

    def side_files(self) -> list[Path]:
        """Environments and output, which must be erasable and must not wait for the writer's lock."""
        return self._files_beside_log("side")

    def log_engine(self) -> sql.Engine:
        return _sqlite(self.file, synchronous="FULL") if self.file else _postgresql(self.url)

    def audit_engine(self) -> sql.Engine:
        # A power cut may take the audit file back a little, never tear it. The reader then catches up.
        return _sqlite(self.audit_files()[0], synchronous="NORMAL") if self.file else _postgresql(self.url)

    def side_engine(self) -> sql.Engine:
        return (
            _sqlite(self.side_files()[0], synchronous="FULL", erases=True)
            if self.file
            else _postgresql(self.url)
        )

    @contextmanager
    def explaining_errors(self) -> Generator[None]:
        try:
            yield
        except exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise LogError(f"Cannot use the database at {self}: {cause}") from error

    def _files_beside_log(self, name: str) -> list[Path]:
        if self.file is None:
            return []
        stem = name if self.file.name == "log.db" else f"{self.file.stem}.{name}"
        return [self.file.with_name(f"{stem}.db{suffix}") for suffix in ("", "-wal", "-shm")]


def _sqlite(file: Path, synchronous: str, *, erases: bool = False) -> sql.Engine:
    url = sql.URL.create("sqlite", database=str(file))
    engine = sql.create_engine(url, connect_args={"timeout": _BUSY_SECONDS, "isolation_level": "IMMEDIATE"})

    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {synchronous}")
        connection.execute(f"PRAGMA secure_delete = {int(erases)}")
        # On macOS a plain fsync stops at the drive's cache. Elsewhere this does nothing.
        connection.execute(f"PRAGMA fullfsync = {int(synchronous == 'FULL')}")

    event.listen(engine, "connect", configure)
    return engine


def _postgresql(url: sql.URL) -> sql.Engine:
    defaults = {"connect_timeout": "5", "application_name": "tenure"}
    # The kernel's own time-outs would keep a server that is cut off waiting for minutes.
    defaults |= {"tcp_user_timeout": "10000", "keepalives_idle": "5"}
    return sql.create_engine(
        url, connect_args={key: value for key, value in defaults.items() if key not in url.query}
    )
