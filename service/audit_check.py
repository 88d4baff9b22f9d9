"""Compares the audit tables with a fresh fold of the log."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from ..projections.audit import Audit
from .reader import Reader
from .storage import Storage

# The fresh tables need no snapshots.
_NEVER = 1 << 62


def audit_differences(storage: Storage, on_progress: Callable[[int], None] | None = None) -> list[str]:
    """A sentence for each table that differs, as far as the tables have followed the log.

    It only reads, so it can run beside a server. Tables that are missing or of another version will be
    rebuilt, and so do not differ. Snapshots are not compared.
    """
    if storage.file and not storage.audit_files()[0].exists():
        return []
    stored = Audit(storage.audit_engine())
    try:
        if stored.cursor() is None:
            return []
        cursor, found = stored.contents()
    finally:
        stored.engine.dispose()
    with TemporaryDirectory(prefix="tenure-audit-") as folder:
        fresh = Audit(Storage.locate(Path(folder)).audit_engine())
        fresh.reset()
        with closing(Reader(storage, _NEVER, fresh)) as reader:
            reader.catch_up(cursor.position, on_progress)
            _, expected = fresh.contents()
    return [
        f"{name} has {found[name].rows:,} rows where the log gives {contents.rows:,}"
        if found[name].rows != contents.rows
        else f"{name} has rows that differ from what the log gives"
        for name, contents in expected.items()
        if found[name] != contents
    ]
