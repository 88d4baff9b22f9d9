"""Files that a long run writes at its end."""

import os
from pathlib import Path
from typing import Annotated

from .options import text_option
from .output import fail

ReportFile = Annotated[
    Path | None, text_option("--report", "FILE.html", "Write a page with charts, which needs no other file.")
]


def check_writable(file: Path, flag: str, example: str, inputs: list[Path | None]) -> None:
    """Before the run, which may take minutes."""
    file = file.expanduser()
    if os.path.realpath(file) in (os.path.realpath(other.expanduser()) for other in inputs if other):
        fail(f"{flag} would overwrite {file}, which is an input. Choose another file.")
    if os.path.isdir(file):
        fail(f"{flag} names the folder {file}. Name a file, such as {file / example}.")
    if not os.access(file if os.path.exists(file) else file.parent, os.W_OK):
        fail(f"Cannot write {file}. Check that its folder exists and that you may write there.")


def write_file(file: Path, content: bytes) -> None:
    try:
        file.expanduser().write_bytes(content)
    except OSError as error:
        fail(f"Cannot write {file}: {error.strerror}.")
