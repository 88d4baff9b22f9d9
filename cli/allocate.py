"""`tenure allocate` and `tenure adopt`: the two ways to a lease."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from ..api.client import AdoptionBody
from ..api.schemas.jobs import JobView
from ..domain import times
from ..domain.errors import bad_value
from . import formats
from .explanations import try_out
from .job_views import print_grant
from .option_groups import with_option_groups
from .options import Cpu, Disk, Gpu, Json, Memory, Reason, Resource, connect, text_option, unwind_on_signals
from .output import note, print_json
from .request import (
    DryRun,
    JobName,
    JobOptions,
    Labels,
    Project,
    Tier,
    Time,
    Ttl,
    User,
    default_project,
    job_body,
)
from .values import read_duration, read_list, read_pairs, read_resources, read_time

app = typer.Typer()

_FOREVER = "forever"
_OPTION = re.compile(r"-[a-z-]")


class _BareWait(TyperCommand):
    """Lets `--wait` stand without its duration."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        following = [*args[1:], "--"]
        filled = [
            f"--wait={_FOREVER}" if word == "--wait" and _OPTION.match(after) else word
            for word, after in zip(args, following, strict=False)
        ]
        return super().parse_args(ctx, filled)


@app.command(cls=_BareWait)
@with_option_groups
def allocate(
    options: JobOptions,
    wait: Annotated[
        str | None,
        text_option("--wait", "[DURATION]", "If busy, wait: for that long, or else until granted."),
    ] = None,
    dry_run: DryRun = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Take a lease and leave it held. Exits with 3 if it cannot be granted now."""
    timeout = None if wait in (None, _FOREVER) else times.parse_duration(wait, "--wait") / times.SECOND
    client = connect()
    body = job_body(client, options, if_busy="refuse" if wait is None else "queue")
    if dry_run:
        try_out(client, body, as_json)
        return
    if wait is not None:
        unwind_on_signals()
    job = client.jobs.acquire(body, timeout=timeout, on_waiting=_announce_wait, reason=reason)
    _print_grant(job, "granted", as_json)


@app.command()
def adopt(
    external_id: Annotated[
        str, typer.Argument(metavar="EXTERNAL_ID", help="Its name in the system that started it.")
    ],
    node: Annotated[list[str], text_option("--node", "NAME", "Where it runs. Repeat for each allocation.")],
    project: Project = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    gpu_index: Annotated[
        list[str] | None, text_option("--gpu-index", "N", "The devices that it holds, such as 0,1.")
    ] = None,
    started: Annotated[
        str | None, text_option("--started", "WHEN", "When it began, such as '2h ago'.")
    ] = None,
    time: Time = None,
    tier: Tier = "auto",
    ttl: Ttl = None,
    name: JobName = None,
    label: Labels = None,
    user: User = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Record work that already runs as a lease, charging it even past the quota."""
    indexes = [_read_index(text) for text in read_list(gpu_index)]
    if indexes and not gpu:
        gpu = [str(len(indexes))]
    client = connect()
    body = AdoptionBody(
        resources=read_resources(cpu, memory, gpu, disk, resource),
        nodes=read_list(node),
        external_id=external_id,
        gpus=indexes or None,
        tier=tier,
        started_at=None if started is None else read_time(started, "--started").isoformat(),
        time_limit=read_duration(time, "--time"),
        ttl=read_duration(ttl, "--ttl"),
        name=name,
        labels=read_pairs(label, "--label"),
        user=user,
        project=default_project(client) if project is None else project,
    )
    _print_grant(client.jobs.adopt(body, reason=reason), "adopted", as_json)


def _read_index(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise bad_value("--gpu-index", text, "is not a device index. Write them like 0,1.")
    return int(text)


def _announce_wait(job: JobView) -> None:
    cause = formats.with_local_times(job.reason.message) if job.reason else ""
    note(f"Job {job.id} is waiting; Ctrl-C withdraws it. {cause}".strip())


def _print_grant(job: JobView, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(job)
    else:
        print_grant(job, verb)
