"""The options that describe a job, and the request that they make."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import typer

from ..api.client import AffinityBody, ArrayBody, Client, ConstraintBody, DependencyBody, JobBody
from ..api.schemas.common import Amount
from ..api.schemas.queues import QueueView
from ..domain import amounts, limits
from ..domain.arrays import parse_indexes
from ..domain.errors import Invalid, bad_value
from ..domain.text import check_range, check_size
from . import formats
from .options import Constraints, Cpu, Disk, Gpu, Memory, Resource, text_option
from .values import read_constraint, read_delay, read_duration, read_list, read_pairs, read_resources

Project = Annotated[
    str | None, text_option("--project", "NAME", "Default: your only project, else `default`.", "-p")
]
Time = Annotated[str | None, text_option("--time", "DURATION", "The time limit, such as 90m or 2-12:00:00.")]
Ttl = Annotated[str | None, text_option("--ttl", "DURATION", "Expire unless renewed this often.")]
Tier = Annotated[
    Literal["auto", "private", "shared"], typer.Option(help="Charge the private quota or the shared pool.")
]
Priority = Annotated[int | None, text_option("--priority", "N", "From 0 to 100. Default: 50.")]
JobName = Annotated[str | None, text_option("--name", "TEXT", "A name to know the job by.")]
Labels = Annotated[list[str] | None, text_option("--label", "KEY=VALUE", "A label. Repeatable.")]
User = Annotated[str | None, text_option("--user", "NAME", "Act for another user (admins only).")]
Array = Annotated[
    str | None, text_option("--array", "INDEXES", "A job for each index; 0-199%20 runs 20 at once.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]

_WEIGHTED = re.compile(r"\s*([0-9]{1,9}):(.*)", re.DOTALL)
_DEPENDENCY = re.compile(r"(?:(job|array):)?([0-9]{1,18})(?::(success|failure|any))?")
_DEFAULT_WEIGHT = 50


@dataclass(frozen=True, kw_only=True)
class JobOptions:
    project: Project = None
    cpu: Cpu = None
    memory: Memory = None
    gpu: Gpu = None
    disk: Disk = None
    resource: Resource = None
    time: Time = None
    count: Annotated[int | None, text_option("--count", "N", "Take N such allocations together.")] = None
    nodes: Annotated[int | None, text_option("--nodes", "N", "Like --count, each on a different node.")] = (
        None
    )
    constraint: Constraints = None
    prefer: Annotated[
        list[str] | None,
        text_option("--prefer", "[WEIGHT:]TEXT", "A constraint to favour, by 1 to 100. Repeatable."),
    ] = None
    avoid: Annotated[
        list[str] | None, text_option("--avoid", "[WEIGHT:]TEXT", "The opposite of --prefer.")
    ] = None
    spread_over: Annotated[
        str | None, text_option("--spread-over", "ATTRIBUTE", "Spread a gang over this, such as rack.")
    ] = None
    tier: Tier = "auto"
    queue: Annotated[str, typer.Option("--queue", "-q", metavar="NAME", help="The queue to join.")] = (
        "default"
    )
    priority: Priority = None
    reservation: Annotated[
        str | None, text_option("--reservation", "NAME", "Run inside this reservation.")
    ] = None
    after: Annotated[
        list[str] | None,
        text_option(
            "--after", "ID[:ON]", "Wait for a job or array: its success (the default), failure or any end."
        ),
    ] = None
    preemptible: Annotated[
        bool, typer.Option("--preemptible", help="It may be evicted, and so may borrow idle quota.")
    ] = False
    supervisor: Annotated[
        bool, typer.Option("--supervisor", help="It runs a workflow, and must leave the cloud to its jobs.")
    ] = False
    min_run: Annotated[
        str | None, text_option("--min-run", "DURATION", "How long it is safe from eviction.")
    ] = None
    grace: Annotated[
        str | None, text_option("--grace", "DURATION", "How long it has to stop, once told.")
    ] = None
    requeue: Annotated[
        bool | None,
        typer.Option(
            "--requeue/--no-requeue", help="Wait again if evicted. Default: commands do, leases do not."
        ),
    ] = None
    ttl: Ttl = None
    name: JobName = None
    label: Labels = None
    user: User = None


def job_body(
    client: Client,
    options: JobOptions,
    *,
    hold: bool = False,
    if_busy: Literal["queue", "refuse"] = "queue",
) -> JobBody:
    """A lease, until `with_command` gives it something to run."""
    if options.count is not None and options.nodes is not None:
        raise typer.BadParameter("Give --count or --nodes, not both.")
    count = options.count if options.nodes is None else options.nodes
    asked = read_resources(options.cpu, options.memory, options.gpu, options.disk, options.resource)
    constraints = [read_constraint(text) for text in options.constraint or ()]
    if options.nodes is not None:
        constraints.append(ConstraintBody(operator="distinct_hosts"))
    affinities = [_read_affinity(text, "--prefer", 1) for text in options.prefer or ()]
    affinities += [_read_affinity(text, "--avoid", -1) for text in options.avoid or ()]
    return JobBody(
        count=1 if count is None else count,
        tier=options.tier,
        queue=options.queue,
        priority=options.priority,
        preemptible=options.preemptible,
        supervisor=options.supervisor,
        time_limit=read_duration(options.time, "--time"),
        min_run=read_delay(options.min_run, "--min-run"),
        grace=read_delay(options.grace, "--grace"),
        ttl=read_duration(options.ttl, "--ttl"),
        requeue=options.requeue,
        constraints=constraints,
        affinities=affinities,
        spread_over=options.spread_over,
        reservation=options.reservation,
        name=options.name,
        labels=read_pairs(options.label, "--label"),
        user=options.user,
        hold=hold,
        if_busy=if_busy,
        after=_read_dependencies(client, read_list(options.after)),
        resources=_with_defaults(asked, client.queues.get(options.queue)),
        project=default_project(client) if options.project is None else options.project,
    )


def array_body(job: JobBody, text: str) -> ArrayBody:
    """Reads `0-199`, or `0-199%20` for at most 20 at once."""
    indexes, percent, cap = (part.strip() for part in text.partition("%"))
    parse_indexes(indexes, "--array")
    if not percent:
        return ArrayBody(job=job, indexes=indexes)
    if not re.fullmatch(r"[0-9]{1,9}", cap) or not int(cap):
        raise bad_value("--array", text, "needs a number above 0 after %. Write it like 0-199%20.")
    return ArrayBody(job=job, indexes=indexes, max_running=int(cap))


def default_project(client: Client) -> str:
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
        detail = f"A token with the role {caller.role} cannot submit jobs."
    raise Invalid("project_needed", detail)


def _with_defaults(asked: dict[str, Amount], queue: QueueView) -> dict[str, Amount]:
    gpus = sum(
        amounts.parse_amount(name, number, "--gpu")
        for name, number in asked.items()
        if name == amounts.GPU or amounts.is_model(name)
    )
    defaults: dict[str, Amount] = {**({} if asked else {amounts.CPU: 1}), **queue.default_resources}
    for name, number in queue.default_resources_per_gpu.items() if gpus else ():
        for_all = amounts.parse_amount(name, number, name) * gpus
        defaults[name] = amounts.to_number(name, -(-for_all // amounts.ONE))
    return defaults | asked


def _read_affinity(text: str, flag: str, sign: int) -> AffinityBody:
    weighted = _WEIGHTED.fullmatch(text)
    weight = check_range(int(weighted[1]), f"the weight of {flag}", 1, 100) if weighted else _DEFAULT_WEIGHT
    liked = read_constraint(weighted[2] if weighted else text, flag)
    return AffinityBody(
        attribute=liked.attribute, operator=liked.operator, value=liked.value, weight=sign * weight
    )


def _read_dependencies(client: Client, texts: list[str]) -> list[int | DependencyBody]:
    check_size(texts, "--after", limits.DEPENDENCIES)
    return [_read_dependency(client, text) for text in texts]


def _read_dependency(client: Client, text: str) -> DependencyBody:
    match = _DEPENDENCY.fullmatch(text.lower())
    if not match:
        raise bad_value(
            "--after", text, "is not a dependency. Write it like 17, 17:failure, 17:any or job:17."
        )
    kind, target = match[1], int(match[2])
    on: Any = match[3] or "success"
    if kind is None:
        # An array has the id of its first job. Whoever gives that id has seldom just the one job in mind.
        member = client.jobs.get(target).array
        kind = "array" if member and member.id == target else "job"
    return DependencyBody(array=target, on=on) if kind == "array" else DependencyBody(job=target, on=on)
