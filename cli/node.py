"""`tenure node`: the machines."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from ..api.client import Conflict, NodeBody, NotFound
from ..api.schemas.cluster import NodeView
from ..api.schemas.common import Amount
from ..domain import amounts
from ..domain.errors import bad_value
from ..domain.text import plural
from . import formats
from .batch import for_each
from .options import At, Cpu, Disk, Gpu, Json, Memory, Name, Reason, Resource, connect, noun, text_option
from .output import print_fields, print_json, print_table, say
from .values import read_at, read_delay, read_list, read_pairs, read_resources, read_time

app = typer.Typer()
verbs = noun(app, "node", "See and change nodes.")

Names = Annotated[list[str], typer.Argument(metavar="NAME", help="Names, or ranges like 'gpu-[01-04]'.")]
Attributes = Annotated[list[str] | None, text_option("--attribute", "KEY=VALUE", "An attribute. Repeatable.")]
Address = Annotated[str | None, text_option("--address", "HOST", "Where other nodes reach it.")]
Owner = Annotated[str | None, text_option("--owner", "PROJECT", "The project that it belongs to.")]

_TIME = re.compile(r"^\s*(?:\+|[0-9]{4}-[0-9]{2}-)|ago\s*$")


@verbs.command("list")
def list_nodes(
    state: Annotated[str | None, text_option("--state", "STATE", "ready, draining or down.")] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """List the nodes, with what is used of each resource."""
    nodes = list(connect().nodes.list(state=state, at=read_at(at)))
    if as_json:
        print_json(nodes)
        return
    names = formats.resource_order(*(node.resources for node in nodes))
    rows = (
        [
            node.name,
            node.state,
            *(formats.use(name, node.used, node.resources) for name in names),
            len(node.jobs),
            "yes" if node.has_agent else "no",
            formats.pairs(node.attributes),
        ]
        for node in nodes
    )
    print_table(["NODE", "STATE", *map(str.upper, names), "JOBS", "AGENT", "ATTRIBUTES"], rows, "No nodes.")


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show one node."""
    node = connect().nodes.get(name, at=read_at(at))
    if as_json:
        print_json(node)
        return
    say(_describe(node))
    names = formats.resource_order(node.resources, node.used)
    print_fields(
        [
            *((name, formats.use(name, node.used, node.resources)) for name in names),
            ("devices in use", formats.gpus(node.gpus)),
            ("jobs", ", ".join(map(str, node.jobs))),
            ("attributes", formats.pairs(node.attributes)),
            ("agent", "yes" if node.has_agent else "none, so it takes only leases"),
            ("address", node.address),
            ("owner", node.owner),
            ("reserved for", node.reservation),
        ]
    )


@verbs.command()
def add(
    names: Names,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    attribute: Attributes = None,
    address: Address = None,
    owner: Owner = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Add nodes, ready at once."""
    resources, attributes = _lift_model(read_resources(cpu, memory, gpu, disk, resource), attribute)
    body = NodeBody(resources=resources, attributes=attributes, address=address, owner=owner)
    nodes = connect().nodes

    def add_one(name: str) -> NodeView:
        with suppress(NotFound):
            if nodes.get(name).state != "removed":
                raise Conflict("node_exists", f"Node {name} exists. Change it with `tenure node set`.")
        return nodes.put(name, body, reason=reason)

    _for_each_node(names, add_one, as_json)


@verbs.command("set")
def change(
    names: Names,
    cpu: Cpu = None,
    memory: Memory = None,
    gpu: Gpu = None,
    disk: Disk = None,
    resource: Resource = None,
    attribute: Attributes = None,
    remove_attribute: Annotated[
        list[str] | None, text_option("--remove-attribute", "KEY", "Remove one.")
    ] = None,
    address: Address = None,
    owner: Owner = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Change some settings of nodes. An empty --address or --owner removes it."""
    resources, attributes = _lift_model(read_resources(cpu, memory, gpu, disk, resource), attribute)
    tables = {"resources": resources, "attributes": dict.fromkeys(read_list(remove_attribute)) | attributes}
    changes: dict[str, object] = {key: table for key, table in tables.items() if table}
    changes |= {
        key: text or None for key, text in (("address", address), ("owner", owner)) if text is not None
    }
    if not changes:
        raise typer.BadParameter("Name a setting to change, such as --attribute rack=r1.")
    nodes = connect().nodes
    _for_each_node(names, lambda name: nodes.patch(name, changes, reason=reason), as_json)


@verbs.command()
def drain(
    names: Names,
    deadline: Annotated[
        str | None, text_option("--deadline", "WHEN", "Stop what still runs after a duration, or at a time.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Start no new jobs on nodes. Running ones go on, until any deadline."""
    within = None if deadline is None else _read_deadline(deadline)
    nodes = connect().nodes
    _for_each_node(names, lambda name: nodes.drain(name, deadline=within, reason=reason), as_json)


@verbs.command("up", help="Bring nodes that were down back.")
@verbs.command("down", help="Mark nodes as down.")
@verbs.command("undrain", help="Let drained nodes take new jobs again.")
def change_state(context: typer.Context, names: Names, reason: Reason = None, as_json: Json = False) -> None:
    nodes = connect().nodes
    calls = {"undrain": nodes.undrain, "down": nodes.down, "up": nodes.up}
    _for_each_node(names, lambda name: calls[str(context.info_name)](name, reason=reason), as_json)


@verbs.command()
def remove(
    names: Names,
    force: Annotated[bool, typer.Option("--force", help="Even if they hold jobs, which then fail.")] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Remove nodes."""
    nodes = connect().nodes
    _for_each_node(names, lambda name: nodes.remove(name, force=force, reason=reason), as_json)


def _for_each_node(patterns: list[str], act: Callable[[str], NodeView], as_json: bool) -> None:
    from ..api.cluster_file.ranges import expand_range

    for_each(
        [name for pattern in patterns for name in expand_range(pattern, "NAME")], act, _describe, as_json
    )


def _read_deadline(text: str) -> float | None:
    """Seconds from now."""
    if text.strip().lower() == "now":
        return 0
    if not _TIME.search(text.lower()):
        return read_delay(text, "--deadline")
    if (seconds := (read_time(text, "--deadline") - datetime.now(UTC)).total_seconds()) < 0:
        raise bad_value("--deadline", text, "has passed. To stop the jobs at once, give `now`.")
    return seconds


def _lift_model(
    resources: dict[str, Amount], pairs: list[str] | None
) -> tuple[dict[str, Amount], dict[str, str]]:
    """On a node, `--gpu A100:8` means 8 GPUs and an attribute that names their model."""
    attributes = read_pairs(pairs, "--attribute")
    for name in list(filter(amounts.is_model, resources)):
        model = name.removeprefix(amounts.MODEL_PREFIX)
        if amounts.GPU in resources or attributes.setdefault(amounts.MODEL_ATTRIBUTE, model) != model:
            raise bad_value("--gpu", model, "is a second kind of GPU. A node has one.")
        resources[amounts.GPU] = resources.pop(name)
    return resources, attributes


def _describe(node: NodeView) -> str:
    jobs = f", with {plural(len(node.jobs), 'job')}" if node.jobs else ""
    deadline = f" Its deadline is {formats.moment(node.drain_deadline)}." if node.drain_deadline else ""
    return f"Node {node.name} is {node.state}{jobs}.{deadline}"
