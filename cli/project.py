"""`tenure project`: projects and their members."""

import math
from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from ..api.client import NotFound, ProjectBody
from ..api.schemas.cluster import ProjectView
from ..domain.errors import Conflict, bad_value, suggest
from . import formats
from .batch import for_each
from .options import At, Cpu, Disk, Gpu, Json, Memory, Name, Reason, Resource, connect, noun, text_option
from .output import print_fields, print_json, print_table, report, say, warn
from .quota import print_quotas
from .values import only_given, read_at, read_duration, read_list, read_resources

app = typer.Typer()
verbs = noun(app, "project", "See and change projects and their members.")


@verbs.command("list")
def list_projects(at: At = None, as_json: Json = False) -> None:
    """List the projects."""
    projects = list(connect().projects.list(at=read_at(at)))
    if as_json:
        print_json(projects)
        return
    headings = ["PROJECT", "PRIVATE QUOTA", "SHARED LIMIT", "MAX LIFETIME", "MEMBERS"]
    print_table(
        headings, map(_row, projects), "There are no projects yet. Make one with `tenure project create`."
    )


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show a project's settings and use."""
    project = connect().projects.get(name, at=read_at(at))
    if as_json:
        print_json(project)
        return
    say(f"Project {project.name}")
    print_fields(
        {
            "members": ", ".join(project.members) or "none",
            "share": project.share,
            "lend": "yes" if project.lend else "no",
            "max priority": project.max_priority,
            "max lifetime": formats.duration(project.max_lifetime),
        }.items()
    )
    say()
    print_quotas([project])


@verbs.command("create", help="Create a project. The amounts are its private quota.")
@verbs.command("set", help="Change some of a project's settings. The amounts are its private quota.")
def configure(
    context: typer.Context,
    name: Name,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    member: Annotated[list[str] | None, text_option("--member", "USER", "Add a member. Repeatable.")] = None,
    remove_member: Annotated[list[str] | None, text_option("--remove-member", "USER", "Remove one.")] = None,
    share: Annotated[float | None, text_option("--share", "N", "Its weight in the shared pool.")] = None,
    lend: Annotated[
        bool | None, typer.Option("--lend/--no-lend", help="Lend its idle private quota.")
    ] = None,
    max_lifetime: Annotated[
        str | None, text_option("--max-lifetime", "DURATION", "The longest shared job, or `unlimited`.")
    ] = None,
    max_priority: Annotated[
        int | None, text_option("--max-priority", "N", "The highest job priority.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    if share is not None and not math.isfinite(share):
        raise bad_value("--share", share, "is not a number, such as 2 or 1.5.")
    private = read_resources(cpu, memory, gpu, disk, resource, quota=True) or None
    given = {"private": private, "share": share, "lend": lend, "max_priority": max_priority}
    changes = only_given(given)
    if max_lifetime is not None:
        changes["max_lifetime"] = (
            None if max_lifetime == "unlimited" else read_duration(max_lifetime, "--max-lifetime")
        )
    creating = context.info_name == "create"
    projects = connect().projects
    if member or remove_member:
        members = [] if creating else projects.get(name).members
        changes["members"] = _change_members(members, read_list(member), read_list(remove_member))
    if creating:
        with suppress(NotFound):
            projects.get(name)
            raise Conflict("project_exists", f"Project {name} exists. Change it with `tenure project set`.")
        project = projects.put(name, msgspec.convert(changes, ProjectBody), reason=reason)
    elif changes:
        project = projects.patch(name, changes, reason=reason)
    else:
        raise typer.BadParameter("Name a setting to change, such as --member alice.")
    report(project, as_json, f"Project {project.name} is {'created' if creating else 'changed'}.")
    warn(project.warnings)


@verbs.command()
def remove(
    names: Annotated[list[str], typer.Argument(metavar="NAME")],
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Remove projects that have no live jobs."""
    projects = connect().projects
    for_each(
        names,
        lambda name: projects.remove(name, reason=reason),
        lambda project: f"Project {project.name} is removed.",
        as_json,
    )


def _change_members(members: list[str], joining: list[str], leaving: list[str]) -> list[str]:
    for user in leaving:
        if user not in members:
            raise bad_value("--remove-member", user, f"is not a member.{suggest(user, members)}")
    return [user for user in dict.fromkeys([*members, *joining]) if user not in leaving]


def _row(project: ProjectView) -> list[object]:
    quotas = [formats.resources(project.private), formats.resources(project.shared_limit)]
    return [project.name, *quotas, formats.duration(project.max_lifetime), formats.some(project.members, 8)]
