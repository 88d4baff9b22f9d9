"""A workload as the simulator sees it, whichever format it came in. Times are whole seconds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ..domain import limits
from ..domain.errors import Invalid

UNKNOWN = "unknown"
UNREADABLE = "unreadable"
MOST_JOBS = 5_000_000
LONGEST_SECONDS = limits.DURATION_DAYS * 86_400
# In the year 5138, which leaves a schedule room to end in a year that can be written down.
LATEST_SECONDS = 10**11

_UNREADABLE_ROWS_TO_GIVE_UP = 1000


class TraceJob(NamedTuple):
    """Amounts are totals for the job. `queues` are the names that its queue may go by, the best first."""

    line: int
    job_id: str
    submit: int
    original_start: int
    run_seconds: int
    limit_seconds: int | None
    project: str
    user: str
    queues: tuple[str, ...]
    cpus: int
    memory_bytes: int = 0
    gpus: int = 0
    nodes: int = 1


class Skip(Exception):
    """A row that cannot run. `cause` is a stable code, and `detail` a sentence about this row."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail


class Unreadable(Skip):
    def __init__(self, detail: str) -> None:
        super().__init__(UNREADABLE, detail)


@dataclass
class Skipped:
    """How many rows one cause left out, and the first of them."""

    count: int
    first_line: int
    detail: str


class Skips(dict[str, Skipped]):
    def add(self, cause: str, line: int, detail: str) -> None:
        skipped = self.setdefault(cause, Skipped(0, line, detail))
        skipped.count += 1
        if line < skipped.first_line:
            skipped.first_line, skipped.detail = line, detail

    @property
    def total(self) -> int:
        return sum(skipped.count for skipped in self.values())


@dataclass
class Trace:
    """`epoch` is the Unix time of the trace's second 0, and `cpus` the machine's size if it says so."""

    path: Path
    format: Literal["swf", "sacct"]
    jobs: list[TraceJob] = field(default_factory=list[TraceJob])
    skips: Skips = field(default_factory=Skips)
    epoch: int = 0
    cpus: int | None = None

    def add(self, job: TraceJob) -> None:
        if len(self.jobs) == MOST_JOBS:
            raise no_trace(self.path, job.line, f"There are over {MOST_JOBS:,} jobs. Split the trace.")
        self.jobs.append(job)

    def skip(self, line: int, skip: Skip) -> None:
        self.skips.add(skip.cause, line, skip.detail)
        if self.skips[skip.cause].count >= _UNREADABLE_ROWS_TO_GIVE_UP:
            self.check_mostly_readable()

    def check_mostly_readable(self) -> None:
        """A few bad rows are damage, and are skipped. More bad than good is the wrong file."""
        bad = self.skips.get(UNREADABLE)
        if bad and 2 * bad.count > len(self.jobs) + self.skips.total:
            raise no_trace(self.path, bad.first_line, bad.detail)


def no_trace(path: Path, line: int, detail: str) -> Invalid:
    return Invalid("invalid_trace", f"{path}, line {line}: {detail}", {"file": str(path), "line": line})


def check_runnable(job: TraceJob) -> TraceJob:
    if job.run_seconds <= 0:
        raise Skip("no_run_time", "The job has no run time.")
    if job.cpus <= 0:
        raise Skip("no_processors", "The job has no number of processors.")
    if job.submit < 0:
        raise Skip("no_submit_time", "The job has no time of submission.")
    if job.submit > LATEST_SECONDS:
        raise Unreadable(f"The time of submission, {job.submit:,} s, is too far off.")
    if job.run_seconds > LONGEST_SECONDS:
        raise Unreadable(f"The run time, {job.run_seconds:,} s, is over {limits.DURATION_DAYS:,} days.")
    if max(job.cpus, job.gpus, job.nodes) > limits.UNITS or job.memory_bytes > limits.BYTES:
        raise Unreadable("The job is larger than any cluster can be.")
    return job
