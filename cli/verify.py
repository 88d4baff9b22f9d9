"""`tenure verify` and `tenure rebuild`: check a log where it lies, and make its caches anew."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..domain.text import plural
from .options import Data, Db, Json, text_option
from .output import print_fields, print_json, report, say

if TYPE_CHECKING:
    from ..service.verification import Verified

app = typer.Typer()


@app.command()
def verify(
    head: Annotated[
        str | None,
        text_option("--head", "HASH", "A head noted earlier, or POSITION:HASH. The log must still hold it."),
    ] = None,
    decisions: Annotated[
        bool, typer.Option("--decisions", help="Also run each recorded pass again, and compare.")
    ] = False,
    data: Data = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Check the log's chain, its invariants and its caches. Exits with 1, naming the first bad position."""
    from ..service import verification
    from ..service.errors import LogError, LogFault
    from .offline import failing_plainly, locate_log, progress_bar

    noted = None if head is None else verification.parse_head(head, "--head")
    with failing_plainly():
        try:
            with progress_bar("Verifying") as on_progress:
                storage = locate_log(data, db)
                verified = verification.verify(storage, on_progress, noted=noted, decisions=decisions)
        except (LogError, OSError) as error:
            if as_json:
                position = error.position if isinstance(error, LogFault) else None
                print_json({"intact": False, "position": position, "detail": str(error)})
            raise
    if as_json:
        print_json({"intact": True, **verified._asdict()})
    else:
        _print(verified)


@app.command()
def rebuild(data: Data = None, db: Db = None, as_json: Json = False) -> None:
    """Make the audit tables and snapshots anew from the log. Stop the server first."""
    from ..service import caches
    from .offline import failing_plainly, locate_log, progress_bar

    with failing_plainly(), progress_bar("Rebuilding") as on_progress:
        events = caches.rebuild(locate_log(data, db), on_progress)
    report({"events": events}, as_json, f"Rebuilt the audit tables from {plural(events, 'event')}.")


def _print(verified: "Verified") -> None:
    noted, audit, passes = verified.noted_position, verified.audit_position, verified.passes
    others = ", ".join(
        f"{count:,} by version {version}" for version, count in verified.passes_by_other_version.items()
    )
    say(f"The log is intact: {plural(verified.events, 'event')}, head hash {verified.head_hash}")
    print_fields(
        [
            ("noted head", None if noted is None else f"found at position {noted}"),
            ("audit tables", f"match the log up to position {audit}" if audit else "not filled yet"),
            ("snapshots", f"{verified.snapshots:,} compared with a replay" if verified.snapshots else None),
            ("passes", None if passes is None else f"{passes:,} run again, with the same decisions"),
            ("not compared", others and f"passes made by another scheduler version: {others}"),
        ]
    )
