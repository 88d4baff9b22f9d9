"""`tenure allocate` and `tenure adopt`: the two ways to a lease."""

import re
import signal
import sys
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from ..api.client import AdoptionBody, Client, ConstraintBody, JobBody
from ..api.schemas.jobs import JobView
from ..domain import times
from ..domain.errors import Invalid, bad_value
from . import formats
from .jobs import print_allocations
from .options import Cpu, Disk, Gpu, Json, Memory, Reason, Resource, connect, text_option
from .output import note, print_json, say
from .values import read_duration, read_list, read_pairs, read_resources, read_time

app = typer.Typer()

Project = Annotated[
    str | None, text_option("--project", "NAME", "Default: your only project, else `default`.", "-p")
]
Time = Annotated[str | None, text_option("--time", "DURATION", "The time limit, such as 90m or 2-12:00:00.")]
Ttl = Annotated[str | None, text_option("--ttl", "DURATION", "Expire unless renewed this often.")]
Tier = Annotated[
    Literal["auto", "private", "shared"], typer.Option(help="Charge the private quota or the shared pool.")
]
JobName = Annotated[str | None, text_option("--name", "TEXT", "A name to know the job by.")]
Labels = Annotated[list[str] | None, text_option("--label", "KEY=VALUE", "A label. Repeatable.")]
User = Annotated[str | None, text_option("--user", "NAME", "Act for another user (admins only).")]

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
def allocate(
    project: Project = None,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    time: Time = None,
    count: Annotated[int | None, text_option("--count", "N", "Take N such allocations together.")] = None,
    nodes: Annotated[
        int | None, text_option("--nodes", "N", "Like --count, each on a different node.")
    ] = None,
    constraint: Annotated[
        list[str] | None, text_option("--constraint", "TEXT", "Such as 'gpu.model = A100'. Repeatable.")
    ] = None,
    tier: Tier = "auto",
    ttl: Ttl = None,
    name: JobName = None,
    label: Labels = None,
    priority: Annotated[int | None, text_option("--priority", "N", "From 0 to 100. Default: 50.")] = None,
    user: User = None,
    wait: Annotated[
        str | None,
        text_option("--wait", "[DURATION]", "If busy, wait: for that long, or else until granted."),
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Take a lease and leave it held. Exits with 3 if it cannot be granted now."""
    if count is not None and nodes is not None:
        raise typer.BadParameter("Give --count or --nodes, not both.")
    resources = read_resources(cpu, memory, gpu, disk, resource) or {"cpu": 1}
    constraints = [_read_constraint(text) for text in constraint or ()]
    if nodes is not None:
        count = nodes
        constraints.append(ConstraintBody(operator="distinct_hosts"))
    timeout = None if wait in (None, _FOREVER) else times.parse_duration(wait, "--wait") / times.SECOND
    client = connect()
    body = JobBody(
        resources=resources,
        count=1 if count is None else count,
        tier=tier,
        priority=priority,
        time_limit=read_duration(time, "--time"),
        ttl=read_duration(ttl, "--ttl"),
        constraints=constraints,
        name=name,
        labels=read_pairs(label, "--label"),
        user=user,
        if_busy="refuse" if wait is None else "queue",
        project=_default_project(client) if project is None else project,
    )
    if wait is not None:
        _unwind_on_signals()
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
        project=_default_project(client) if project is None else project,
    )
    _print_grant(client.jobs.adopt(body, reason=reason), "adopted", as_json)


def _read_constraint(text: str) -> ConstraintBody:
    from ..domain.constraints import parse_constraint  # It loads a pattern engine that few commands need.

    constraint = parse_constraint(text, "--constraint")
    return ConstraintBody(
        attribute=constraint.attribute, operator=constraint.operator, value=constraint.value
    )


def _read_index(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise bad_value("--gpu-index", text, "is not a device index. Write them like 0,1.")
    return int(text)


def _default_project(client: Client) -> str:
    caller = client.me()
    projects = caller.projects
    if len(projects) == 1:
        return projects[0]
    if "default" in projects:
        return "default"
    if projects:
        yours = formats.some(projects, 10).replace(",", ", ")
        raise Invalid("project_needed", f"Name a project with --project. Yours are {yours}.")
    if caller.role == "admin":
        detail = "There are no projects yet. Make one with `tenure project create` or `tenure apply`."
    elif caller.role == "member":
        mend = f"tenure project set PROJECT --member {caller.user}"
        detail = f"{caller.user} is in no project that this token covers. An admin can run `{mend}`."
    else:
        detail = f"A token with the role {caller.role} cannot take leases."
    raise Invalid("project_needed", detail)


def _unwind_on_signals() -> None:
    """A closed terminal or a `kill` withdraws the request, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def _announce_wait(job: JobView) -> None:
    note(f"Job {job.id} is waiting; Ctrl-C withdraws it. {job.reason.message if job.reason else ''}".strip())


def _print_grant(job: JobView, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    source = (
        f"the private quota of {job.project}"
        if job.tier == "private"
        else f"the shared pool to {job.project}"
    )
    until = f", until {formats.moment(job.stop_by)}" if job.stop_by else ""
    say(f"Job {job.id} {verb} from {source}{until}.")
    print_allocations(job)
    if job.ttl:
        say(f"Keep it with `tenure renew {job.id}` at least every {formats.duration(job.ttl)}.")
    say(f"Give it back with `tenure release {job.id}`.")
