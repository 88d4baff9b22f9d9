"""When each job of a trace ran, as a CSV file."""

import csv
from array import array
from collections.abc import Iterator
from typing import TextIO

from ..domain.times import SECOND, to_seconds
from .driver import Ran
from .trace import Trace, TraceJob

_NOT_RUN = -1
_FORMULA_STARTS = tuple("=+-@")


class Schedule:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._starts = array("q", [_NOT_RUN]) * len(trace.jobs)
        self._ends = self._starts[:]

    def add(self, ran: Ran) -> None:
        epoch = self._trace.epoch * SECOND
        self._starts[ran.arrival.key], self._ends[ran.arrival.key] = ran.start - epoch, ran.end - epoch

    def runs(self) -> Iterator[tuple[TraceJob, int, int, int]]:
        """Each job that ran, with the instants of its submission, its last start and its end."""
        epoch = self._trace.epoch * SECOND
        for job, start, end in zip(self._trace.jobs, self._starts, self._ends, strict=True):
            if start != _NOT_RUN:
                yield job, epoch + job.submit * SECOND, epoch + start, epoch + end

    def write(self, file: TextIO) -> None:
        """In order of submission, and in the trace's own ids and seconds."""
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("job_id", "submit", "start", "end"))
        writer.writerows(
            (_as_text(job.job_id), job.submit, to_seconds(start), to_seconds(end))
            for job, start, end in zip(self._trace.jobs, self._starts, self._ends, strict=True)
            if start != _NOT_RUN
        )


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running it as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
