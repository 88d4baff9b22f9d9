"""`tenure quota`: what each project holds, and could hold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

import typer
from msgspec.structs import asdict

from ..api.schemas.cluster import ProjectView
from ..api.schemas.shares import ShareView
from ..domain import amounts
from ..domain.errors import Invalid
from . import formats
from .options import At, Cpu, Disk, Gpu, Json, Memory, Reason, Resource, connect, noun, text_option
from .output import print_json, print_table, say, warn
from .values import read_at, read_list, read_resources

app = typer.Typer()
verbs = noun(app, "quota", "See each project's use, ceiling and fair share, and set its quotas.")

_HEADINGS = ["PROJECT", "RESOURCE", "PRIVATE USE", "SHARED USE", "CEILING", "LARGEST JOB", "CEILING'S PARTS"]
_SHARE_HEADINGS = ["RANK", "PROJECT", "USER", "SHARE", "ENTITLED", "RECEIVED", "DECAYED SHARED USE, IN HOURS"]


@verbs.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="PROJECT", help="Default: every project.")] = None,
    project: Annotated[str | None, text_option("--project", "NAME", "The same as PROJECT.", "-p")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Show use against quota, the most that a project could hold, and its rank by fair share."""
    when, name = read_at(at), name or project
    client = connect()
    projects = [client.projects.get(name, at=when)] if name else list(client.projects.list(at=when))
    shares = [client.shares.get(name, at=when)] if name else list(client.shares.list(at=when))
    if as_json:
        by_project = {share.project: share for share in shares}
        both = [asdict(one) | {"fair_share": by_project.get(one.name)} for one in projects]
        print_json(both[0] if name else both)
        return
    print_quotas(projects)
    if shares:
        say()
        print_table(_SHARE_HEADINGS, _share_rows(shares), "")


@verbs.command("set")
def change(
    name: Annotated[str, typer.Argument(metavar="PROJECT")],
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    unset: Annotated[
        list[str] | None, text_option("--unset", "RESOURCE", "Take a resource out of the quota.")
    ] = None,
    shared_limit: Annotated[
        bool, typer.Option("--shared-limit", help="Change the cap on shared use instead.")
    ] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Change some amounts of a project's private quota. An amount can be `unlimited`."""
    changes = dict.fromkeys(read_list(unset)) | read_resources(cpu, memory, gpu, disk, resource, quota=True)
    if not changes:
        raise typer.BadParameter("Name an amount to set, such as --gpu 8.")
    projects = connect().projects
    if gpu:
        before = projects.get(name)
        _check_one_kind_of_gpu(before.shared_limit if shared_limit else before.private, changes)
    project = projects.patch(name, {"shared_limit" if shared_limit else "private": changes}, reason=reason)
    if as_json:
        print_json(project)
    else:
        print_quotas([project])


def _check_one_kind_of_gpu(quota: Iterable[str], changes: Mapping[str, object]) -> None:
    """A quota names either `gpu` or models. The server refuses a mix too, but cannot name the option."""
    if changes.get(amounts.GPU) is None:
        in_the_way = [name for name in quota if name == amounts.GPU and name not in changes]
    else:
        in_the_way = [name for name in quota if amounts.is_model(name) and name not in changes]
    if in_the_way:
        detail = f"A quota names either gpu or GPU models. To switch, add --unset {','.join(in_the_way)}."
        raise Invalid("invalid_value", detail)


def print_quotas(projects: list[ProjectView]) -> None:
    if_empty = "There are no resources yet." if projects else "There are no projects yet."
    print_table(_HEADINGS, (row for project in projects for row in _rows(project)), if_empty)
    for project in projects:
        warn(_warnings(project))


def _rows(project: ProjectView) -> Iterator[list[object]]:
    used = project.used
    named = (project.private, project.shared_limit, used.private, used.shared, project.ceiling)
    for name in formats.resource_order(*named):
        limits = ["", "", ""]
        if ceiling := project.ceiling.get(name):
            own, shared = formats.amount(name, ceiling.private), formats.amount(name, ceiling.shared)
            parts = f"{own} private + {shared} shared"
            if ceiling.borrowable:
                parts += f"; can borrow {formats.amount(name, ceiling.borrowable)} more"
            limits = [formats.amount(name, ceiling.total), formats.amount(name, ceiling.largest_job), parts]
        private = formats.use(name, used.private, project.private)
        yield [
            project.name,
            name,
            private,
            formats.use(name, used.shared, project.shared_limit) or "0",
            *limits,
        ]


def _share_rows(shares: list[ShareView]) -> Iterator[list[object]]:
    """A user's rank is within the project, so 2.1 is the first user of the second project."""
    for share in sorted(shares, key=lambda share: share.rank):
        parts = [share.share, f"{share.entitled:.1%}", f"{share.received:.1%}"]
        yield [share.rank, share.project, None, *parts, formats.resources(share.decayed_use)]
        for user in share.users:
            rank = f"{share.rank}.{user.rank}"
            yield [rank, share.project, user.user, None, None, None, formats.resources(user.decayed_use)]


def _warnings(project: ProjectView) -> Iterable[str]:
    if project.over_quota:
        yield f"{project.name} is over its quota. Its running jobs go on, and new ones wait for room."
    yield from project.warnings
