"""Reads the accounting dumps of Slurm's `sacct`."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ..domain import limits
from ..domain.errors import quote
from . import sacct_values as values
from .lines import Line
from .sacct_layout import Layout, Row
from .trace import UNKNOWN, Skip, Trace, TraceJob, Unreadable, check_runnable

_UNFINISHED = ("running", "suspended", "completing", "configuring")
# The rule under a table's headings, or a comment.
_DECORATION = re.compile(r"[-=:+|,;\s]*$|\s*#")


def read_sacct(path: Path, lines: Iterable[Line], layout: Layout) -> Trace:
    trace = Trace(path, "sacct")
    seen: set[tuple[str, int, int]] = set()
    for number, text in layout.rows(lines):
        if layout.is_header(text) or _DECORATION.match(text):
            continue
        try:
            job = _read_row(number, text, layout)
            # Dumps of adjoining periods both list the jobs that ran across the boundary.
            if (run := (job.job_id, job.submit, job.original_start)) in seen:
                raise Skip("repeated", f"An earlier row has this run of job {quote(job.job_id)}.")
            seen.add(run)
            for job_id in values.expand_array(job.job_id):
                trace.add(job._replace(job_id=job_id))
        except Skip as skip:
            trace.skip(number, skip)
    return trace


def _read_row(line: int, text: str, layout: Layout) -> TraceJob:
    fault: Unreadable | None = None
    for row in layout.readings(text):
        try:
            return _job(line, row)
        except Unreadable as error:
            fault = fault or error
    raise fault or layout.misfit(text)


def _job(line: int, row: Row) -> TraceJob:
    job_id = _first(row, "jobid", "jobidraw")
    if not (job_id and job_id.isprintable() and len(job_id) <= limits.TEXT_CHARACTERS // 2):
        raise Unreadable(f"JobID is {quote(job_id)}, which is not an id.")
    submit, start, end = (_time(row, column) for column in ("Submit", "Start", "End"))
    elapsed = _first(row, "elapsedraw", "elapsed")
    run = values.parse_seconds(elapsed, "Elapsed", 1) if elapsed else None
    if "." in job_id and "_[" not in job_id:
        raise Skip("job_step", "The row is a step, whose resources belong to its job.")
    if submit is None:
        raise Skip("no_submit_time", "The job has no time of submission.")
    state = row.get("state", "").lower()
    if state.startswith("pending") or ("start" in row and start is None and not run):
        raise Skip("never_started", "The job never started, so its run time is not known.")
    if state.startswith(_UNFINISHED) or (end is None and "end" in row and (run is None or not state)):
        raise Skip("unfinished", "The job had not ended, so its run time is not known.")
    if run is None:
        run = 0 if start is None or end is None else end - start
    size = _size(row)
    return check_runnable(
        TraceJob(
            line=line,
            job_id=job_id,
            submit=submit,
            original_start=submit if start is None else start,
            run_seconds=run,
            limit_seconds=_limit(row, run),
            project=_name(_first(row, "account", "group").lower()),
            user=_name(_first(row, "user", "uid")),
            queues=_queues(_first(row, "partition"), _first(row, "qos")),
            cpus=size.cpus,
            memory_bytes=size.memory_bytes,
            gpus=size.gpus,
            nodes=size.nodes,
        )
    )


def _first(row: Row, *columns: str) -> str:
    """The first of these cells that has a value."""
    for column in columns:
        if (text := row.get(column)) and values.has_value(text):
            return text
    return ""


def _time(row: Row, column: str) -> int | None:
    text = _first(row, column.lower())
    return values.parse_time(text, column) if text else None


def _limit(row: Row, run: int) -> int | None:
    text = _first(row, "timelimit", "timelimitraw")
    if text.lower() in ("unlimited", "infinite"):
        return None
    return (values.parse_seconds(text, "Timelimit", 60) if text else 0) or run


def _size(row: Row) -> values.Tres:
    """What the job was given where the dump says so, and else what it asked for."""
    given = values.parse_tres(_first(row, "alloctres"), "AllocTRES")
    asked = values.parse_tres(_first(row, "reqtres"), "ReqTRES")
    cpus = given.cpus or _count(row, "AllocCPUS", "NCPUS") or asked.cpus or _count(row, "ReqCPUS")
    nodes = given.nodes or _count(row, "AllocNodes", "NNodes") or asked.nodes or _count(row, "ReqNodes") or 1
    memory = given.memory_bytes or asked.memory_bytes
    if not memory and (requested := _first(row, "reqmem")):
        memory = values.parse_requested_memory(requested, cpus, nodes)
    gpus = (
        given.gpus
        or asked.gpus
        or values.gpus_in_gres(_first(row, "allocgres"))
        or values.gpus_in_gres(_first(row, "reqgres")) * nodes
    )
    return values.Tres(cpus, memory, gpus, nodes)


def _count(row: Row, *columns: str) -> int:
    texts = ((_first(row, column.lower()), column) for column in columns)
    return next(filter(None, (values.parse_count(text, column) for text, column in texts if text)), 0)


@lru_cache(maxsize=10_000)
def _name(text: str) -> str:
    """Slurm allows more in a name than Tenure does."""
    return re.sub(r"^\W|[^\w.@+-]", "_", text[: limits.NAME_CHARACTERS]) or UNKNOWN


@lru_cache(maxsize=1000)
def _queues(partitions: str, qos: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in (*partitions.split(","), qos) if name)
