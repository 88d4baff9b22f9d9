"""Reads the Standard Workload Format of the Parallel Workloads Archive."""

import re
from collections.abc import Iterable
from functools import lru_cache
from math import ceil
from operator import itemgetter
from pathlib import Path

from ..domain import limits
from ..domain.errors import quote
from .lines import Line
from .trace import LATEST_SECONDS, UNKNOWN, Skip, Trace, TraceJob, Unreadable, check_runnable

FIELDS = 18

# By their numbers in the format's definition: job, submit, wait, run, processors, requested processors,
# requested time, user, group, queue and partition.
_USED_FIELDS = (1, 2, 3, 4, 5, 8, 9, 12, 13, 15, 16)
_used = itemgetter(*(number - 1 for number in _USED_FIELDS))

# A spreadsheet puts quotes and separators around the words of a header.
_COMMENT = re.compile(r'[\s",|]*[;#]')
_SETTING = re.compile(r"\W*(maxprocs|maxnodes|unixstarttime)[^\w-]+([0-9]{1,18}(?:,[0-9]{3}){0,5})\b", re.I)
_NAMING = re.compile(r"\W*(queue|partition)\W+([0-9]{1,9})\W+([a-z][\w.@+-]*)", re.I)
_NUMBER = re.compile(
    r"[+-]?(?:[0-9]{1,18}(?:\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"
)


def is_record(text: str) -> bool:
    """Whether a line is meant as a job: it has many fields, and nearly all are numbers."""
    cells = _split(text)[:FIELDS]
    numbers = sum(1 for cell in cells if _NUMBER.fullmatch(cell))
    return numbers >= max(5, len(cells) - 3) and not is_comment(text)


def is_comment(text: str) -> bool:
    return _COMMENT.match(text) is not None


def read_swf(path: Path, lines: Iterable[Line]) -> Trace:
    trace, header = Trace(path, "swf"), _Header()
    for number, text in lines:
        if is_comment(text):
            header.read(text)
        elif not (trace.jobs or trace.skips or is_record(text)):
            # A title, or a header that has lost its semicolon.
            header.read(text)
        else:
            try:
                trace.add(_job(number, text, header))
            except Skip as skip:
                trace.skip(number, skip)
    sizes = header.settings.get("maxprocs", 0), header.settings.get("maxnodes", 0)
    trace.cpus = next((size for size in sizes if 0 < size <= limits.UNITS), None)
    if (epoch := header.settings.get("unixstarttime", 0)) <= LATEST_SECONDS:
        trace.epoch = epoch
    return trace


class _Header:
    def __init__(self) -> None:
        self.settings: dict[str, int] = {}
        self._names: dict[tuple[str, int], str] = {}
        self.queues = lru_cache(maxsize=1000)(self._queues)

    def read(self, text: str) -> None:
        if match := _SETTING.match(text):
            self.settings.setdefault(match[1].lower(), int(match[2].replace(",", "")))
        elif match := _NAMING.match(text):
            self._names[match[1].lower(), int(match[2])] = match[3]

    def _queues(self, queue: int, partition: int) -> tuple[str, ...]:
        """The names that the header gives them, then the queue's own number."""
        names = self._names.get(("queue", queue)), self._names.get(("partition", partition))
        return (*filter(None, names), *([str(queue)] if queue >= 0 else []))


def _job(line: int, text: str, header: _Header) -> TraceJob:
    job_id, submit, wait, run, given, asked, limit, user, group, queue, partition = _numbers(text)
    return check_runnable(
        TraceJob(
            line=line,
            job_id=str(job_id),
            submit=submit,
            original_start=submit + max(wait, 0),
            run_seconds=run,
            limit_seconds=limit if limit > 0 else run,
            project=_name(group),
            user=_name(user),
            queues=header.queues(queue, partition),
            cpus=asked if asked > 0 else given,
        )
    )


def _numbers(text: str) -> list[int]:
    cells = text.split()
    # Nearly every line is whole numbers between spaces, and takes this short way.
    if len(cells) == FIELDS and len(text) < 250:
        try:
            return list(map(int, _used(cells)))
        except ValueError:
            pass
    cells = _split(text)
    if len(cells) < FIELDS:
        raise Unreadable(f"A job has {FIELDS} fields, but {quote(text.strip())} has {len(cells)}.")
    return [_number(cells[number - 1], number) for number in _USED_FIELDS]


def _split(text: str) -> list[str]:
    separator = next((mark for mark in "\t;|," if text.count(mark) >= FIELDS - 1), None)
    cells = [cell.strip(' \t"') for cell in text.split(separator)]
    if cells[:1] == [""]:
        # Leading spaces became an empty column, or runs of separators align the columns.
        cells = cells[1:]
    filled = list(filter(None, cells))
    return filled if len(filled) >= FIELDS else cells


def _number(cell: str, field: int) -> int:
    if not cell:
        return -1
    if not _NUMBER.fullmatch(cell):
        raise Unreadable(f"Field {field}, {quote(cell)}, is not a plain number.")
    return ceil(float(cell.replace(",", ".")))


@lru_cache(maxsize=10_000)
def _name(number: int) -> str:
    """Cached so that jobs share one string."""
    return UNKNOWN if number < 0 else str(number)
