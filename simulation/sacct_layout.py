"""Finds the columns of an `sacct` dump, and cuts its rows into them. `sacct` itself quotes nothing."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..domain.errors import quote
from .lines import Line
from .trace import Unreadable

Row = dict[str, str]

_LINES_IN_A_ROW = 20
_SEPARATORS = "|\t;,"
# A dump needs one column from each group. Run time can also come from Start and End.
_NEEDED = (
    ("JobID", "JobIDRaw"),
    ("Submit",),
    ("Elapsed", "ElapsedRaw", "End"),
    ("NCPUS", "AllocCPUS", "ReqCPUS", "AllocTRES", "ReqTRES"),
)
# The columns that may hold the separator itself. None of them is used.
_FREE_TEXT = {"jobname", "nodelist", "comment", "admincomment", "submitline", "workdir", "constraints"}
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![0-9,:%-]{0,2000}\])")
_TRES_PART = re.compile(r"\s*([\w/:.-]+)=[^=]*")


class Layout(NamedTuple):
    separator: str
    columns: list[str]

    def is_header(self, text: str) -> bool:
        """Dumps that were joined repeat it."""
        return "submit" in text.lower() and column_names(text, self.separator) == self.columns

    def rows(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Joins short lines that together make one row, as a line break in a job's name leaves them."""
        whole = len(self.columns) - 1
        short: list[Line] = []
        for line in lines:
            in_quotes = sum(text.count('"') for _, text in short) % 2
            is_whole_row = line[1].count(self.separator) >= whole and not in_quotes
            if is_whole_row or len(short) == _LINES_IN_A_ROW:
                yield from short
                short = []
            short.append(line)
            joined = " ".join(text for _, text in short)
            if joined.count(self.separator) >= whole:
                yield from [(short[0][0], joined)] if len(self._cells(joined)) == whole + 1 else short
                short = []
        yield from short

    def readings(self, text: str) -> Iterator[Row]:
        """The ways to read a row. There are several only if free text holds the separator."""
        cells, width = self._cells(text), len(self.columns)
        if len(cells) == width:
            yield self._row(cells)
            return
        surplus = len(cells) - width
        # Empty cells at the end come and go with `sacct -p` and with spreadsheets.
        if not any(cell.strip() for cell in cells[width:]) and set(self.columns[len(cells) :]) <= {
            "",
            *_FREE_TEXT,
        }:
            yield self._row(cells)
        places = [place for place, column in enumerate(self.columns) if column in _FREE_TEXT]
        for place in reversed(places if surplus > 0 else []):
            yield self._row(cells[:place] + cells[place + surplus :])

    def misfit(self, text: str) -> Unreadable:
        found = len(self._cells(text))
        return Unreadable(f"There are {len(self.columns)} columns, but {quote(text)} has {found}.")

    def _row(self, cells: list[str]) -> Row:
        return dict(zip(self.columns, map(str.strip, cells), strict=False))

    def _cells(self, text: str) -> list[str]:
        cells = text.split(self.separator)
        if '"' in text:
            with suppress(csv.Error):
                quoted = next(
                    csv.reader([text], delimiter=self.separator, skipinitialspace=True, strict=True)
                )
                if len(quoted) >= len(self.columns):
                    cells = quoted
            if len(cells) < text.count(self.separator) + 1:
                return cells
        if self.separator == "," and len(cells) > len(self.columns):
            return self._rejoin_tres(_COMMA_OUTSIDE_BRACKETS.split(text))
        return cells

    def _rejoin_tres(self, pieces: list[str]) -> list[str]:
        """A run of `name=value` pieces is one cell, until a name comes a second time."""
        cells: list[str] = []
        names: set[str] = set()
        for piece in pieces:
            part = _TRES_PART.fullmatch(piece)
            if part and names and part[1] not in names:
                cells[-1] += f",{piece}"
                names.add(part[1])
            else:
                cells.append(piece)
                names = {part[1]} if part else set()
        return cells


def column_names(text: str, separator: str | None) -> list[str]:
    """In lower case, with no spaces, quotes or widths such as `%30`."""
    return [re.sub(r"%.*|[\W_]", "", name).lower() for name in text.split(separator)]


def header_layout(text: str) -> Layout | None:
    """None unless the line names columns of `sacct`, which may still be too few."""
    for separator in _SEPARATORS:
        columns = column_names(text, separator)
        if names_sacct_columns(columns):
            return Layout(separator, columns)
    return None


def given_layout(columns: list[str], text: str) -> Layout | None:
    """None unless the line has about that many cells. Commas come last, since lists hold them too."""
    for separator in _SEPARATORS:
        if text.count(separator) >= max(len(columns) // 2, 2):
            return Layout(separator, columns)
    return None


def names_sacct_columns(columns: list[str]) -> bool:
    others = {"jobname", "state", "partition", "account", "user", "start"}
    known = others | {name.lower() for group in _NEEDED for name in group}
    return len(known.intersection(columns)) >= 3


def missing_columns(columns: list[str]) -> list[str]:
    present = set(columns) if "start" in columns else set(columns) - {"end"}
    return [group[0] for group in _NEEDED if present.isdisjoint(name.lower() for name in group)]
