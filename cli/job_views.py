"""Jobs and arrays, shown to people."""

import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby

from ..api.client.waiting import WAITING_STATES
from ..api.schemas.arrays import ArrayView
from ..api.schemas.jobs import AllocationView, DependencyBody, JobView
from ..domain.text import plural
from . import formats
from .output import print_fields, print_table, say
from .reasons import in_short

_HEADINGS = [
    "JOB",
    "STATE",
    "PROJECT",
    "USER",
    "NAME",
    "QUEUE",
    "TIER",
    "RESOURCES",
    "TIME",
    "EXIT",
    "NODES OR REASON",
]


def describe_state(job: JobView) -> str:
    if job.state == "stopping":
        return f"Job {job.id} is stopping, by {formats.moment(job.stop_by)}."
    return f"Job {job.id} is {job.state}."


def describe_array(array: ArrayView) -> str:
    ids = f"{array.id} to {array.id + array.size - 1}" if array.size > 1 else array.id
    cap = f", at most {array.max_running:,} at once" if array.max_running else ""
    return f"Array {array.id} has {plural(array.size, 'job')} ({ids}{cap}): {formats.counts(array.jobs)}."


def describe_source(tier: str, project: str, reservation: str | None) -> str:
    if reservation:
        return f"reservation {reservation}"
    return f"the private quota of {project}" if tier == "private" else f"the shared pool to {project}"


def allocation_fields(allocations: Iterable[AllocationView]) -> Iterator[tuple[str, str]]:
    for held in allocations:
        devices = f"  devices {formats.gpus(held.gpus)}" if held.gpus else ""
        yield held.node, formats.resources(held.resources) + devices


def print_grant(job: JobView, verb: str) -> None:
    until = f", until {formats.moment(job.stop_by)}" if job.stop_by else ""
    say(f"Job {job.id} {verb} from {describe_source(job.tier, job.project, job.reservation)}{until}.")
    print_fields(allocation_fields(job.allocations))
    if job.ttl:
        say(f"Keep it with `tenure renew {job.id}` at least every {formats.duration(job.ttl)}.")
    if job.command is None:
        say(f"Give it back with `tenure release {job.id}`.")
    else:
        say(f"Follow it with `tenure logs -f {job.id}`.")


def print_jobs(jobs: list[JobView], now: datetime, if_empty: str, *, fold_arrays: bool) -> None:
    """With `fold_arrays`, neighbours that wait alike in one array share a row."""

    def likeness(numbered: tuple[int, JobView]) -> object:
        place, job = numbered
        if not (fold_arrays and job.array and job.state in WAITING_STATES):
            return place
        return job.array.id, job.id - place, job.state, job.resources, job.reason and job.reason.code

    rows = (_row([job for _, job in alike], now) for _, alike in groupby(enumerate(jobs), likeness))
    has_exits = any(job.exit_code is not None for job in jobs)
    shown = [place for place, heading in enumerate(_HEADINGS) if has_exits or heading != "EXIT"]
    print_table(
        [_HEADINGS[place] for place in shown], ([row[place] for place in shown] for row in rows), if_empty
    )


def print_job(job: JobView) -> None:
    say(describe_state(job))
    print_fields(
        {
            "reason": job.reason and formats.with_local_times(job.reason.message),
            "end reason": job.end_reason and job.end_reason.message,
            "name": job.name,
            "array": job.array and f"{job.array.id}, index {job.array.index}",
            "project": job.project,
            "user": job.user,
            "resources": _request(job),
            "constraints": formats.constraints(job.constraints),
            "affinities": "; ".join(
                f"{formats.constraints([one])} ({one.weight:+})" for one in job.affinities
            ),
            "spread over": job.spread_over,
            "tier": job.tier,
            "queue": job.queue,
            "priority": job.priority,
            "reservation": job.reservation,
            "after": ", ".join(map(_dependency, job.after)),
            "preemptible": f"after {formats.duration(job.min_run)}" if job.preemptible else None,
            "supervisor": "yes" if job.supervisor else None,
            "requeue": "yes" if job.requeue else None,
            "time limit": formats.duration(job.time_limit),
            "grace": formats.duration(job.grace or None),
            "ttl": formats.duration(job.ttl),
            "labels": formats.pairs(job.labels),
            "command": shlex.join(job.command or ()),
            "directory": job.directory,
            "retries": job.retries or None,
            "external id": job.external_id,
            "submitted": formats.moment(job.submitted_at),
            **{f"attempt {one.attempt}": one.end_reason.message for one in job.earlier_attempts},
            "started": formats.moment(job.started_at),
            "stops by": formats.moment(None if job.ended_at else job.stop_by),
            "ended": formats.moment(job.ended_at),
            "exit code": job.exit_code,
        }.items()
    )
    if job.allocations:
        say("Allocations:")
        print_fields(allocation_fields(job.allocations))


def _dependency(dependency: DependencyBody) -> str:
    target = f"job {dependency.job}" if dependency.array is None else f"array {dependency.array}"
    return f"{target} ({dependency.on})"


def _request(job: JobView) -> str:
    return (f"{job.count} x " if job.count > 1 else "") + formats.resources(job.resources)


def _row(alike: list[JobView], now: datetime) -> list[object]:
    job, last = alike[0], alike[-1]
    name = job.name
    if job.array and last.array:
        name = f"{name or job.array.id}[{_span(job.array.index, last.array.index)}]"
    if job.reason:
        where = in_short(job.reason)
    elif job.end_reason and job.state != "completed":
        where = job.end_reason.message
    else:
        where = formats.some(list(dict.fromkeys(held.node for held in job.allocations)))
    time = formats.elapsed(job.started_at or job.submitted_at, job.ended_at or now)
    ids = _span(job.id, last.id)
    asked = [job.project, job.user, name, job.queue, job.tier, _request(job)]
    return [ids, job.state, *asked, time, job.exit_code, where]


def _span(first: int, last: int) -> str:
    return f"{first}" if first == last else f"{first}-{last}"
