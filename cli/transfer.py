"""`tenure export`, `import` and `backup`: copies of a log."""

import gzip
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, cast

import typer

from ..domain.text import plural
from .options import Data, Db, Json
from .output import fail, note, report, warn

if TYPE_CHECKING:
    from ..service.transfer import Copied

app = typer.Typer()

_STANDARD_STREAM = Path("-")
_GZIP, _SQLITE = b"\x1f\x8b", b"SQLite format 3\0"


@app.command()
def export(
    file: Annotated[
        Path, typer.Argument(metavar="[FILE]", help="A new file, compressed if it ends in .gz; - is stdout.")
    ] = _STANDARD_STREAM,
    data: Data = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Write the log as JSON Lines, with its chain. Environments and output are left out."""
    from ..service.transfer import export_log, staging
    from .offline import failing_plainly, locate_log, progress_bar

    file = file.expanduser()
    with failing_plainly(), progress_bar("Exporting") as on_progress, ExitStack() as stack:
        output = sys.stdout.buffer
        if file != _STANDARD_STREAM:
            if file.exists():
                fail(f"{file} is already there. Name a new file.")
            staged = stack.enter_context(staging(file))
            staged.touch(mode=0o600)
            opened = gzip.open(staged, "wb", 6) if file.suffix == ".gz" else staged.open("wb")  # noqa: SIM115
            output = cast(IO[bytes], stack.enter_context(opened))
        copied = export_log(locate_log(data, db), output, on_progress)
        output.flush()
    if file == _STANDARD_STREAM:
        note(f"Exported {_extent(copied)}")
    else:
        report(copied._asdict(), as_json, f"Exported to {file}: {_extent(copied)}")


@app.command("import")
def import_(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="An export, - for stdin, or a backup or data folder.")
    ],
    data: Data = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Fill an empty log from an export or a backup, checking the chain. It is done wholly or not at all."""
    from ..service.storage import Storage
    from ..service.transfer import copy_log, import_log
    from .offline import failing_plainly, locate_log, progress_bar

    source = source.expanduser()
    with failing_plainly(), progress_bar("Importing") as on_progress, ExitStack() as stack:
        target = locate_log(data, db)
        if source == _STANDARD_STREAM:
            copied = import_log(sys.stdin.buffer, "The input", target, on_progress)
        elif source.is_dir():
            copied = copy_log(Storage.locate(source), target, on_progress)
        elif (file := stack.enter_context(source.open("rb"))).peek(len(_SQLITE)).startswith(_SQLITE):
            copied = copy_log(Storage.locate(source.parent, f"sqlite:///{source}"), target, on_progress)
        else:
            lines = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(_GZIP) else file
            try:
                copied = import_log(lines, str(source), target, on_progress)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                fail(f"{source} is damaged or was cut short: {error}.")
    if lost := copied.without_environment:
        warning = f"An export holds no environments, so {plural(lost, 'live command')} will fail if started."
        warn([f"{warning} To keep them, import a backup instead."])
    report(copied._asdict(), as_json, f"Imported into {target}: {_extent(copied)}")


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    data: Data = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Copy the log, environments and output to a folder while the server runs. `import` restores it."""
    from ..service.transfer import back_up
    from .offline import failing_plainly, locate_log, progress_bar

    with failing_plainly(), progress_bar("Copying") as on_progress:
        copied = back_up(locate_log(data, db), folder.expanduser(), on_progress)
    report(copied._asdict(), as_json, f"Backed up to {folder}: {_extent(copied)}")


def _extent(copied: "Copied") -> str:
    return f"{plural(copied.events, 'event')}, head hash {copied.head_hash}"
