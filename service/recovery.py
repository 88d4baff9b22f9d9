"""Rebuilds state from the newest good snapshot and the events after it."""

import logging

import msgspec
from sqlalchemy import exc

from ..projections import snapshot
from ..projections.audit import START, Audit, Mark
from ..projections.state import State
from .log import Log

_logger = logging.getLogger(__name__)


def prepare_audit(log: Log, audit: Audit) -> None:
    """Empties the audit tables unless they follow this very log. Only the writer may call this."""
    if log.storage.file and _is_torn(audit):
        _logger.warning("The audit file is damaged, and will be rebuilt from the log.")
        audit.engine.dispose()
        for file in log.storage.audit_files():
            file.unlink(missing_ok=True)
        log.storage.create()
    cursor = audit.cursor()
    if cursor is None or not log.recorder.holds(cursor):
        audit.reset()


def _is_torn(audit: Audit) -> bool:
    """Reads every page of the file: a bad one that was met later would fail each request that needs it."""
    try:
        with audit.engine.connect() as connection:
            return connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok"
    except exc.DatabaseError:
        return True


def load_snapshot(log: Log, audit: Audit, up_to: int) -> tuple[State, Mark]:
    for mark, data in audit.snapshots(up_to):
        try:
            if log.recorder.holds(mark):
                return snapshot.load(data), mark
        except (msgspec.DecodeError, KeyError):
            _logger.warning("The snapshot at position %d cannot be read, and is passed over.", mark.position)
    return State(), START


def replay(log: Log, state: State, after: Mark, up_to: int) -> Mark:
    link = after.hash
    for record, record_hash in log.follow(after, up_to):
        state.apply(record)
        link = record_hash
    return Mark(state.position, link)


def restore(log: Log, audit: Audit, position: int) -> tuple[State, Mark]:
    """The state just after `position`. Jobs that finished before its snapshot are in the audit tables."""
    state, mark = load_snapshot(log, audit, position)
    return state, replay(log, state, mark, position)
