"""What the commands that work on a log, with no server, have in common."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from ..service.errors import LogError
from ..service.storage import Storage
from ..service.verification import OnProgress
from .options import data_folder
from .output import fail, warn


def locate_log(data: Path | None, db: str | None) -> Storage:
    """Tells someone who has chosen a server that the default need not be that server's log."""
    folder = data_folder(data)
    if not (data or db) and os.environ.get("TENURE_URL"):
        mend = "Name another with --data or --db."
        warn([f"This works on the log in {folder}, whatever TENURE_URL says. {mend}"])
    return Storage.locate(folder, db)


@contextmanager
def progress_bar(first_task: str) -> Generator[OnProgress]:
    """On a terminal only. A total of 0 is one that is not known."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    ) as bar:
        line = bar.add_task(first_task, total=None)
        yield lambda task, done, total: bar.update(
            line, description=task, completed=done, total=total or None
        )


@contextmanager
def failing_plainly() -> Generator[None]:
    try:
        yield
    except LogError as error:
        fail(str(error))
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"Cannot use {error.filename}: {error.strerror}." if error.filename else f"{error}.")
