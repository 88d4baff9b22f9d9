"""Which servers share this PostgreSQL now, so that a rented instance can be told of them all.

The table is no state of the cluster. Drop it, and the servers fill it again.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from datetime import timedelta

import sqlalchemy as sql
from sqlalchemy import exc
from sqlalchemy.dialects.postgresql import insert

from .storage import Storage

_logger = logging.getLogger(__name__)

_CALL_SECONDS = 5
# Long enough for a restart. After it, the address may be a stranger's, who must not be sent a token.
_LISTED_FOR = timedelta(minutes=5)

_SERVERS = sql.Table(
    "tenure_servers",
    sql.MetaData(),
    sql.Column("url", sql.Text, primary_key=True),
    sql.Column("seen_at", sql.DateTime(timezone=True), nullable=False),
)


class Roster:
    def __init__(self, storage: Storage, own_url: str) -> None:
        self._storage, self._own_url = storage, own_url
        self._others: list[str] = []
        self._has_table = False

    def urls(self) -> str:
        """As `TENURE_URL` takes them, with this server first."""
        return ",".join([self._own_url, *self._others])

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        calling = asyncio.create_task(self._call_for_ever())
        try:
            yield
        finally:
            calling.cancel()

    async def _call_for_ever(self) -> None:
        while self._storage.file is None:
            try:
                self._others = await asyncio.to_thread(self._call_roll)
            except exc.DBAPIError as error:
                # An outage is reported by the writer, and the last list is the best there is.
                _logger.debug("The other servers cannot be listed now: %s", error.orig)
                self._has_table = False
            await asyncio.sleep(_CALL_SECONDS)

    def _call_roll(self) -> list[str]:
        engine, now = self._storage.side_engine(), sql.func.now()
        try:
            # With no transaction, a server that is frozen here holds no lock.
            with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                if not self._has_table:
                    _SERVERS.create(connection, checkfirst=True)
                    self._has_table = True
                present = insert(_SERVERS).values(url=self._own_url, seen_at=now)
                connection.execute(
                    present.on_conflict_do_update(index_elements=["url"], set_={"seen_at": now})
                )
                connection.execute(_SERVERS.delete().where(_SERVERS.c.seen_at < now - _LISTED_FOR))
                others = sql.select(_SERVERS.c.url).where(_SERVERS.c.url != self._own_url)
                return sorted(connection.scalars(others))
        finally:
            engine.dispose()
