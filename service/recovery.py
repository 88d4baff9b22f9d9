"""Rebuilds state from the newest good snapshot and the events after it."""

import logging

import msgspec
from sqlalchemy import Table, exc

from ..projections import snapshot
from ..projections.audit import START, Audit, Mark
from ..projections.state import State
from .log import Log

_logger = logging.getLogger(__name__)

_FAULTS_TO_FIND = 1


def prepare_audit(log: Log, audit: Audit) -> None:
    """Empties the audit tables unless they follow this very log. Only the writer may call this."""
    if is_torn(audit):
        _logger.warning("The audit file is damaged, and will be rebuilt from the log.")
        audit.engine.dispose()
        for file in log.storage.audit_files():
            file.unlink(missing_ok=True)
        log.storage.create()
    cursor = audit.cursor()
    if cursor is None or not log.recorder.holds(cursor):
        audit.reset()


def is_torn(audit: Audit, *tables: Table) -> bool:
    """Reads every page of an SQLite file, or of those tables. A bad one can hide rows without any error."""
    if audit.engine.dialect.name != "sqlite":
        return False
    try:
        # The check does not compare an index with its table, and every start reads this one.
        audit.cursor()
        with audit.engine.connect() as connection:
            return any(
                connection.exec_driver_sql(f"PRAGMA quick_check({scope})").scalar() != "ok"
                for scope in [table.name for table in tables] or [_FAULTS_TO_FIND]
            )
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
