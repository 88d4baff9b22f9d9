"""Tells a trace's format by its content, and reads it."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path

from ..domain.errors import bad_value, quote
from . import swf
from .lines import Line, read_lines
from .sacct import read_sacct
from .sacct_layout import column_names, given_layout, header_layout, missing_columns, names_sacct_columns
from .trace import Trace, no_trace

_MOST_TITLES = 30
_MOST_LINES_BEFORE_JOBS = 10_000
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:")


def read_trace(path: Path, columns: str | None = None) -> Trace:
    """Jobs come in order of submission. Raises `Invalid`, naming the line, for a file that is no trace."""
    names = None if columns is None else _read_columns(columns)
    with closing(read_lines(path)) as lines:
        trace = _read(path, lines, names)
    trace.check_mostly_readable()
    if not (trace.jobs or trace.skips):
        raise no_trace(path, 1, "The file has a header but no jobs.")
    trace.jobs.sort(key=attrgetter("submit"))
    return trace


def _read(path: Path, lines: Iterator[Line], columns: list[str] | None) -> Trace:
    passed: list[Line] = []
    titles: list[Line] = []
    for line in islice(lines, _MOST_LINES_BEFORE_JOBS):
        number, text = line
        if layout := header_layout(text):
            if not missing_columns(layout.columns):
                return read_sacct(path, lines, layout)
        elif not swf.is_comment(text):
            if columns and (layout := given_layout(columns, text)):
                return read_sacct(path, chain([line], lines), layout)
            if swf.is_record(text):
                return swf.read_swf(path, chain(passed, [line], lines))
        passed.append(line)
        if not swf.is_comment(text):
            titles.append(line)
        if len(titles) > _MOST_TITLES:
            break
    if not titles:
        raise no_trace(path, passed[-1][0] if passed else 1, "The file ends before any job.")
    for number, text in titles:
        if advice := _advice(text, columns):
            raise no_trace(path, number, advice)
    number, text = titles[0]
    detail = f"{quote(text)} is neither a job in Standard Workload Format nor the header of an sacct dump."
    raise no_trace(path, number, detail)


def _advice(text: str, columns: list[str] | None) -> str | None:
    """What to do about a line that is nearly from a dump."""
    if layout := header_layout(text):
        return f"The dump lacks {', '.join(missing_columns(layout.columns))}. Add that to sacct's --format."
    if names_sacct_columns(column_names(text, None)):
        return "The columns are padded, and sacct cuts such values short. Run it with --parsable2."
    if _DATE.search(text) and max(map(text.count, "|,;\t")) >= 3:
        if columns:
            return f"--columns names {len(columns)} columns, but {quote(text)} has far fewer."
        return (
            "This looks like an sacct dump with no header. Name its columns with --columns JobID,Submit,..."
        )
    return None


def _read_columns(text: str) -> list[str]:
    columns = column_names(",".join(re.split(r"\s*[,|;]\s*|\s+", text.strip())), ",")
    if missing := missing_columns(columns):
        raise bad_value("--columns", text, f"lacks {', '.join(missing)}. Name every column, in order.")
    return columns
