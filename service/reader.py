"""The one reader: follows the committed log, keeps the audit tables, and answers questions about the past."""

from typing import NamedTuple

from ..projections import snapshot
from ..projections.audit import START, Audit, CursorMoved, Mark
from ..projections.state import State
from .errors import LogDamaged
from .log import Log
from .moment import Moment
from .recovery import load_snapshot, replay
from .storage import Storage

SNAPSHOT_EVERY = 50_000
_EVENTS_IN_A_STEP = 10_000


class At(NamedTuple):
    """A moment to read at: `time` if it is given, but no later than just after `position`.

    The present may be read later than that, which spares a replay when the reader has moved on.
    """

    position: int
    time: int | None = None
    is_present: bool = False


class Reader:
    def __init__(self, storage: Storage, snapshot_every: int = SNAPSHOT_EVERY) -> None:
        self.log = Log(storage)
        self.audit = Audit(storage.audit_engine())
        self._snapshot_every = snapshot_every
        self._past: tuple[State, Mark] | None = None
        self._resume()

    def step(self) -> tuple[int, bool]:
        """Follows the log a little further. Returns how far it has stored, and whether more is waiting."""
        up_to = self._mark.position + min(_EVENTS_IN_A_STEP, self._snapshot_every)
        try:
            self._mark = replay(self.log, self.state, self._mark, up_to)
            if self._mark.position > self._stored:
                self.audit.store(self.state, self._stored, self._mark)
                self._stored = self._mark.position
        except CursorMoved:
            self._resume()
            return self._stored, True
        self.state.forget(self._stored)
        if self._mark.position - self._snapshot_at >= self._snapshot_every:
            self.audit.store_snapshot(self._mark, snapshot.dump(self.state))
            self._snapshot_at = self._mark.position
        return self._stored, self._mark.position == up_to

    def catch_up(self) -> int:
        while (progress := self.step())[1]:
            pass
        return progress[0]

    def position(self, at: At) -> int:
        return at.position if at.time is None else self.log.position_at(at.time, at.position)

    def moment(self, at: At) -> Moment:
        if at.position > self.state.position or at.is_present:
            self.catch_up()
        if at.is_present:
            return Moment(self.state, max(self.state.time, at.time or 0), self.audit)
        is_head = at.position == self.state.position and (at.time is None or at.time >= self.state.time)
        state = self.state if is_head else self._state_at(self.position(at))
        return Moment(state, state.time if at.time is None else at.time, self.audit)

    def close(self) -> None:
        self.log.close()
        self.audit.engine.dispose()

    def _resume(self) -> None:
        self._stored = (self.audit.cursor() or START).position
        self.state, self._mark = load_snapshot(self.log, self.audit, self._stored)
        self._snapshot_at = self._mark.position

    def _state_at(self, position: int) -> State:
        """Keeps the last state that it built, since people page through one moment or step on from it."""
        past, self._past = self._past, None
        if past is None or not 0 <= position - past[1].position <= self._snapshot_every // 4:
            past = load_snapshot(self.log, self.audit, position)
        state, mark = past
        self._past = state, replay(self.log, state, mark, position)
        if state.position != position:
            raise LogDamaged(state.position + 1, "the event is missing")
        state.forget(position)
        return state
