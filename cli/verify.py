"""`tenure verify`: checks a log where it lies."""

import sys

import typer

from ..domain.text import plural
from .options import Data, Db, Json, data_folder
from .output import fail, print_json, report

app = typer.Typer()


@app.command()
def verify(data: Data = None, db: Db = None, as_json: Json = False) -> None:
    """Check the log's hash chain. Exits with 1, naming the first bad position, if it is damaged."""
    from rich.console import Console
    from rich.progress import Progress

    from ..service import verification
    from ..service.errors import LogDamaged, LogError
    from ..service.storage import Storage

    try:
        with Progress(
            console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        ) as progress:
            task = progress.add_task("Verifying", total=None)
            verified = verification.verify(
                Storage.locate(data_folder(data), db),
                lambda done, total: progress.update(task, completed=done, total=total),
            )
    except (LogError, OSError) as error:
        if as_json:
            position = error.position if isinstance(error, LogDamaged) else None
            print_json({"intact": False, "position": position, "detail": str(error)})
        fail(str(error))
    facts = {"intact": True, "events": verified.events, "head_hash": verified.head_hash}
    report(
        facts,
        as_json,
        f"The log is intact: {plural(verified.events, 'event')}, head hash {verified.head_hash}",
    )
