"""The one reader: follows the committed log, keeps the audit tables, and answers questions about the past."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import sqlalchemy as sql

from ..domain.errors import Unavailable
from ..domain.events import Record
from ..projections import snapshot
from ..projections.audit import Audit, CursorMoved, Mark
from ..projections.event_index import EventFilter, find_positions
from ..projections.state import State
from .errors import LogDamaged
from .log import Log
from .moment import Moment
from .recorder import EVENTS, Row
from .recovery import is_torn, load_snapshot, replay
from .storage import Storage

SNAPSHOT_EVERY = 10_000
# A large state is stored less often, so that snapshots never outweigh the log.
_AGGREGATES_FOR_AN_EVENT = 4
_EVENTS_IN_A_STEP = 10_000
_POSITIONS_IN_A_READ = 5000
_SELECT_ROWS = sql.select(EVENTS).where(EVENTS.c.position.in_(sql.bindparam("positions", expanding=True)))


class At(NamedTuple):
    """A moment to read at: `time` if it is given, but no later than just after `position`.

    The present may be read later than that, which spares a replay when the reader has moved on.
    """

    position: int
    time: int | None = None
    is_present: bool = False


class Reader:
    """`audit` stands in for the storage's own tables, for a fold that must leave those alone."""

    def __init__(
        self, storage: Storage, snapshot_every: int = SNAPSHOT_EVERY, audit: Audit | None = None
    ) -> None:
        self.log = Log(storage)
        self.audit = audit or Audit(storage.audit_engine())
        self._snapshot_every = snapshot_every
        self._past: tuple[State, Mark] | None = None
        self.is_behind = False
        if is_torn(self.audit):
            self.close()
            raise Unavailable("history_unavailable", "The audit file is damaged, and must be rebuilt first.")
        self._resume()

    def step(self, last: int | None = None) -> tuple[int, bool]:
        """Follows the log a little further. Returns how far it has stored, and whether more is waiting."""
        up_to = self._mark.position + min(_EVENTS_IN_A_STEP, self._snapshot_every)
        up_to = up_to if last is None else min(up_to, last)
        state, link = self.state, self._mark.hash
        for record, record_hash in self.log.follow(self._mark, up_to):
            if record.position > self.stored:
                self._fold.apply(state, record)
            else:
                state.apply(record)
            link = record_hash
        self._mark = Mark(state.position, link)
        if self._mark.position > self.stored:
            try:
                self.audit.store(state, self._fold, self.stored, self._mark)
            except CursorMoved:
                cursor, self._fold = self.audit.resume()
                self.stored = cursor.position
                # Another server's reader has stored all of this already, or else only a part of it.
                if self.stored < self._mark.position:
                    self._resume()
                return self.stored, True
            self.stored = self._mark.position
        state.forget(self.stored)
        between = max(self._snapshot_every, len(state.aggregates) // _AGGREGATES_FOR_AN_EVENT)
        if self._mark.position - self._snapshot_at >= between:
            self.audit.store_snapshot(self._mark, snapshot.dump(state))
            self._snapshot_at = self._mark.position
        if up_to != last:
            self.is_behind = self._mark.position == up_to
        return self.stored, self.is_behind and up_to != last

    def catch_up(self, last: int | None = None, on_progress: Callable[[int], None] | None = None) -> int:
        """Follows the log to its end, or to `last`. `on_progress` hears the position after each step."""
        more = True
        while more:
            _, more = self.step(last)
            if on_progress:
                on_progress(self._mark.position)
        return self.stored

    def reach(self, at: At) -> int:
        """The position of a moment, with the tables brought that far."""
        position = self.position(at)
        if position > self.stored:
            self.catch_up(position)
        return position

    def time(self, at: At) -> int:
        if at.time is not None:
            return at.time
        return next((record.time for record in self.records([at.position])), 0)

    def rows(self, positions: Sequence[int]) -> list[Row]:
        """The log's rows at those positions, in that order."""
        found: dict[int, Row] = {}
        with self.log.recorder.engine.connect() as connection:
            for start in range(0, len(positions), _POSITIONS_IN_A_READ):
                some = {"positions": positions[start : start + _POSITIONS_IN_A_READ]}
                found |= {row[0]: Row._make(row) for row in connection.execute(_SELECT_ROWS, some)}
        return [found[position] for position in positions if position in found]

    def records(self, positions: Sequence[int]) -> list[Record]:
        return [self.log.decode(row) for row in self.rows(positions)]

    def stream(self, stream: str, up_to: int) -> list[Record]:
        stored = self.log.recorder.select_events(stream)
        return [self.log.mapper.to_domain_event(event) for event in stored if event.id <= up_to]

    def first(self, stream: str) -> Record | None:
        return next(
            map(self.log.mapper.to_domain_event, self.log.recorder.select_events(stream, limit=1)), None
        )

    def search(
        self, wanted: EventFilter, after: int, up_to: int, limit: int | None, *, descending: bool = False
    ) -> list[int]:
        with self.audit.engine.connect() as connection:
            return find_positions(connection, wanted, after, up_to, limit, descending)

    def position(self, at: At) -> int:
        if at.time is None or at.is_present:
            return at.position
        return self.log.position_at(at.time, at.position)

    def moment(self, at: At) -> Moment:
        if at.is_present:
            self.catch_up()
            return Moment(self.state, max(self.state.time, at.time or 0), self.audit)
        position = self.reach(at)
        state = self.state if position == self.state.position else self._state_at(position)
        return Moment(state, state.time if at.time is None else at.time, self.audit)

    def check_cursor(self) -> None:
        """Raises if the tables no longer hold all that this has stored, and so has forgotten."""
        if (cursor := self.audit.cursor()) is None or cursor.position < self.stored:
            raise Unavailable("history_unavailable", "The audit tables are being rebuilt. Retry shortly.")

    def close(self) -> None:
        self.log.close()
        self.audit.engine.dispose()

    def _resume(self) -> None:
        cursor, self._fold = self.audit.resume()
        self.stored = cursor.position
        self.state, self._mark = load_snapshot(self.log, self.audit, self.stored)
        self._snapshot_at = self._mark.position

    def _state_at(self, position: int) -> State:
        """Keeps the last state that it built, since people page through one moment or step on from it."""
        past, self._past = self._past, None
        if past is None or not 0 <= position - past[1].position <= self._snapshot_every // 2:
            past = load_snapshot(self.log, self.audit, position)
        state, mark = past
        self._past = state, replay(self.log, state, mark, position)
        if state.position != position:
            raise LogDamaged(state.position + 1, "the event is missing")
        state.forget(position)
        return state
