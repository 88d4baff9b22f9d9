"""Whether this server leads or stands by. Several can share one PostgreSQL; on SQLite there is one."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum

from ..domain.errors import Unavailable
from ..domain.events import STARTUP
from .errors import LogError, LogInUse
from .store import DurableStore
from .writer import Command, Commit, Request, Writer

_logger = logging.getLogger(__name__)

_LOOK_FOR_A_VACANCY_SECONDS = 0.1


class Standing(StrEnum):
    LEADER = "leader"
    STANDBY = "standby"
    CUT_OFF = "cut_off"


class Leadership:
    """Three things keep a deposed leader harmless. Its next position is taken, since a new leader commits
    `take_over` first. It cannot reconnect, since the lock lived on its connection. And a turn that writes
    nothing asks that connection before anyone is answered, so it never passes old state off as current.
    """

    def __init__(self, writer: Writer, store: DurableStore, take_over: Command) -> None:
        self.writer, self.store, self._take_over = writer, store, Request(take_over, STARTUP)
        self.is_shared = store.log.storage.file is None
        self.standing = Standing.CUT_OFF
        self._looked_at = 0.0

    def begin(self) -> None:
        """The first turn, in which any fault is the operator's to see."""
        while self._is_to_stand_by():
            # Until the leader has opened the log, a standby would know no token and no leader's URL.
            if self.store.is_opened():
                self.writer.state, _ = self.store.follow()
                self._become(Standing.STANDBY)
                return
            time.sleep(_LOOK_FOR_A_VACANCY_SECONDS)
        self.writer.recover()
        (result,) = self.writer.process([self._take_over]).results
        if isinstance(result, LogError | OSError):
            raise result
        if isinstance(result, Exception):
            raise LogError(f"The log cannot be written: {result.__cause__ or result}")
        self._become(Standing.LEADER)

    def turn(self, requests: Sequence[Request]) -> Commit:
        """Afterwards the writer's state is current, unless the standing is `cut_off`."""
        try:
            if self.writer.is_sound:
                return self._lead(requests)
            if self._is_to_stand_by():
                self.writer.state, records = self.store.follow()
                self._become(Standing.STANDBY)
                refusal = Unavailable(
                    "not_leader", "This server does not lead. Retry with the same Idempotency-Key."
                )
                return Commit([refusal] * len(requests), records)
            commit = self._lead([self._take_over, *requests])
            if self.writer.is_sound and isinstance(commit.results[0], Exception):
                raise commit.results[0]
            return commit._replace(results=commit.results[1:])
        except Exception as error:
            self.writer.is_sound = False
            self._become(Standing.CUT_OFF, error)
            refusal = Unavailable(
                "log_unavailable", "The log cannot be reached now. Retry with the same Idempotency-Key."
            )
            return Commit([refusal] * len(requests), [])
        finally:
            # A server that cannot lead must not keep a sound one from it.
            if self.is_shared and self.standing is Standing.CUT_OFF:
                with suppress(LogError):
                    self.store.unlock()

    def _lead(self, requests: Sequence[Request]) -> Commit:
        commit = self.writer.process(requests)
        if self.writer.is_sound and not commit.records:
            self.store.confirm()
        self._become(Standing.LEADER if self.writer.is_sound else Standing.CUT_OFF)
        return commit

    def _is_to_stand_by(self) -> bool:
        """If not, it now holds the lock."""
        now = time.monotonic()
        if self.standing is Standing.STANDBY and now < self._looked_at + _LOOK_FOR_A_VACANCY_SECONDS:
            return True
        self._looked_at = now
        if self.standing is Standing.STANDBY and self.store.has_leader():
            return True
        try:
            self.store.lock()
        except LogInUse:
            if not self.is_shared:
                raise
            return True
        return False

    def _become(self, standing: Standing, cause: Exception | None = None) -> None:
        if standing is not self.standing:
            level = logging.WARNING if standing is Standing.CUT_OFF else logging.INFO
            _logger.log(
                level, "This server is now %s%s", standing.replace("_", " "), f": {cause}" if cause else "."
            )
            self.standing = standing
