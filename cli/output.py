"""All that the command line prints goes through here, where users' text is made harmless to a terminal."""

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import NoReturn

import msgspec
import typer

EXIT_ERROR = 1
EXIT_NOT_GRANTED = 3

# JSON escapes the first 32 control characters itself. These also steer a terminal, or reorder its text.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_STATE_COLORS = {
    **dict.fromkeys(("running", "ready", "active"), "green"),
    **dict.fromkeys(("pending", "held", "stopping", "draining", "paused", "deferred"), "yellow"),
    **dict.fromkeys(("requested", "booting", "terminating", "disabled"), "yellow"),
    **dict.fromkeys(("failed", "expired", "evicted", "down", "revoked", "closed"), "red"),
}
# A longer list scrolls past unread, and should not wait to be wrapped.
_MOST_STYLED_ROWS = 200
_NARROWEST_PROSE = 24


def harmless(text: str) -> str:
    """Spells out whatever is not printable, line breaks included, so that a name cannot forge a row."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def say(text: str = "", color: str | None = None) -> None:
    typer.secho(harmless(text), fg=color)


def note(text: str) -> None:
    """Something for the person rather than for a pipe."""
    typer.echo(harmless(text), err=True)


def complain(text: str, heading: str = "Error", color: str = "red") -> None:
    typer.echo(f"{typer.style(f'{heading}:', fg=color, bold=True)} {harmless(text)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        complain(warning, "Warning", "yellow")


def fail(text: str) -> NoReturn:
    complain(text)
    raise typer.Exit(EXIT_ERROR)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    typer.echo(_UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode())


def report(value: object, as_json: bool, sentence: str) -> None:
    """The outcome of a change."""
    if as_json:
        print_json(value)
    else:
        say(sentence)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """One object in detail. A field with nothing to show is left out."""
    shown = [(name, str(value)) for name, value in fields if value not in (None, "")]
    width = max((len(name) for name, _ in shown), default=0)
    for name, value in shown:
        say(f"  {name:{width}}  {value}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], if_empty: str) -> None:
    """Fits a terminal by wrapping. A pipe gets one whole line for each row, with `-` in empty cells."""
    cells = [["-" if cell in (None, "") else harmless(str(cell)) for cell in row] for row in rows]
    headings = [harmless(heading) for heading in headings]
    if not cells:
        say(if_empty)
    elif not (sys.stdout.isatty() and len(cells) <= _MOST_STYLED_ROWS and _print_styled(headings, cells)):
        widths = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *cells))
        typer.echo("\n".join(lines))


def _print_styled(headings: list[str], cells: list[list[str]]) -> bool:
    """Wraps only the last column, which holds the prose. Prints nothing if the others leave it no room.

    Rich's tables would take longer to load than all the rest of a command takes to run.
    """
    *widths, last_width = (max(map(_width, column)) for column in zip(headings, *cells, strict=True))
    indent = sum(widths) + 2 * len(widths)
    room = shutil.get_terminal_size().columns - indent
    if room < min(last_width, _NARROWEST_PROSE):
        return False

    def lay_out(row: list[str]) -> str:
        *shown, prose = (
            typer.style(cell, _STATE_COLORS[cell]) if name == "STATE" and cell in _STATE_COLORS else cell
            for name, cell in zip(headings, row, strict=True)
        )
        if _width(row[-1]) > room:
            prose = f"\n{' ' * indent}".join(textwrap.wrap(row[-1], room, break_on_hyphens=False))
        gaps = (" " * (width - _width(cell) + 2) for width, cell in zip(widths, row, strict=False))
        return "".join(map(str.__add__, shown, gaps)) + prose

    is_plain = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
    lines = [typer.style(lay_out(headings), bold=True), *map(lay_out, cells)]
    typer.echo("\n".join(lines), color=not is_plain)
    return True


def _width(text: str) -> int:
    """In a terminal's cells, of which some characters take two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
