"""Checks a log from its first event: the chain, the order of time and versions, and the invariants."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from ..domain.events import Record
from ..domain.job_events import JobEvent, JobSubmitted
from ..projections.audit import START
from ..projections.invariants import violations
from ..projections.state import State
from .errors import LogDamaged
from .log import Log
from .storage import Storage

_EVENTS_BETWEEN_CHECKS = 10_000


class Verified(NamedTuple):
    events: int
    head_hash: str


def verify(storage: Storage, on_progress: Callable[[int, int], None] | None = None) -> Verified:
    """Only reads, so it can run beside a server. Raises `LogDamaged` with the first bad position."""
    with closing(Log(storage)) as log, storage.explaining_errors():
        log.check_readable()
        head, state, head_hash, checked = log.head(), State(), START.hash, 0
        for record, record_hash in log.follow(START, head):
            # The events of one commit share a time, and the invariants hold only between commits.
            if state.position - checked >= _EVENTS_BETWEEN_CHECKS and record.time > state.time:
                _check_invariants(state)
                state.forget(checked := state.position)
                if on_progress:
                    on_progress(state.position, head)
            _apply(state, record)
            head_hash = record_hash
        if state.position < head:
            raise LogDamaged(state.position + 1, "the event is missing")
        _check_invariants(state)
        return Verified(state.position, head_hash.hex())


def _apply(state: State, record: Record) -> None:
    event, aggregate = record.event, state.aggregates.get(record.originator_id)
    if record.time < state.time:
        raise LogDamaged(record.position, "its time is before that of the event ahead of it")
    if (
        record.originator_id != event.stream
        or record.originator_version != (aggregate.version if aggregate else 0) + 1
    ):
        raise LogDamaged(record.position, f"it is not the next event of {event.stream}")
    if isinstance(event, JobSubmitted):
        if event.job_id <= state.last_job_id:
            raise LogDamaged(record.position, f"job id {event.job_id} was already used")
    elif isinstance(event, JobEvent) and ((job := state.jobs.get(event.job_id)) is None or job.is_finished):
        raise LogDamaged(record.position, f"job {event.job_id} is not live")
    try:
        state.apply(record)
    except (KeyError, AttributeError, ValueError) as error:
        raise LogDamaged(record.position, f"the event cannot follow those before it ({error!r})") from error


def _check_invariants(state: State) -> None:
    for violation in violations(state):
        raise LogDamaged(state.position, violation)
