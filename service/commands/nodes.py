"""Adding, changing, draining and removing nodes."""

from collections.abc import Iterable

from ...domain import limits
from ...domain.errors import Conflict, Invalid, bad_value, not_found, unknown
from ...domain.instance import instance_id_in
from ...domain.node import Node, NodeConfigured, NodeSettings, NodeState
from ...domain.text import plural
from ...projections.state import State
from ..deadlines import end_drain
from ..instances import end_instance
from ..losses import lose_node
from ..transaction import Transaction


def find_node(state: State, name: str) -> Node:
    if name not in state.nodes:
        raise not_found("node", name, state.nodes)
    return state.nodes[name]


def configure_node(transaction: Transaction, name: str, settings: NodeSettings) -> None:
    state = transaction.state
    if instance_id_in(name) != settings.instance_id:
        raise bad_value(
            "name", name, "ends in @ and a number, as only rented nodes do. Their types set them."
        )
    if settings.owner is not None and settings.owner not in state.projects:
        raise unknown("project", settings.owner, state.projects)
    check_kinds_of_resource(state, settings.resources)
    node = state.nodes.get(name)
    before = node.settings if node else None
    if settings != before:
        transaction.emit(NodeConfigured(name, before, settings))


def check_kinds_of_resource(state: State, resources: Iterable[str]) -> None:
    if len({*state.declared, *resources}) > limits.RESOURCE_NAMES:
        detail = f"resources: a cluster has at most {limits.RESOURCE_NAMES} kinds. Use attributes instead."
        raise Invalid("too_many", detail, {"field": "resources", "limit": limits.RESOURCE_NAMES})


def drain_node(transaction: Transaction, name: str, within: int | None = None) -> None:
    """What still runs there after `within` is stopped."""
    node, deadline = find_node(transaction.state, name), None if within is None else transaction.now + within
    transaction.emit(node.change_state(NodeState.DRAINING, only_from=NodeState.READY, deadline=deadline))
    if within == 0:
        end_drain(transaction, node)


def undrain_node(transaction: Transaction, name: str) -> None:
    node = find_node(transaction.state, name)
    transaction.emit(node.change_state(NodeState.READY, only_from=NodeState.DRAINING))


def take_node_down(transaction: Transaction, name: str) -> None:
    transaction.emit(find_node(transaction.state, name).change_state(NodeState.DOWN))
    lose_node(transaction, name, "went down")


def bring_node_up(transaction: Transaction, name: str) -> None:
    node = find_node(transaction.state, name)
    transaction.emit(node.change_state(NodeState.READY, only_from=NodeState.DOWN))
    transaction.liveness.hear(node, transaction.now)


def remove_node(transaction: Transaction, name: str, *, force: bool = False) -> None:
    node = find_node(transaction.state, name)
    if not force and (jobs := transaction.state.index.held_on(name)):
        detail = f"Node {name} runs {plural(len(jobs), 'job')}. Drain it and wait, or force the removal."
        raise Conflict("node_in_use", detail, {"jobs": [job.job_id for job in jobs[: limits.PAGE_ITEMS]]})
    if instance := transaction.state.instances.get(node.settings.instance_id or 0):
        end_instance(transaction, instance, "terminated", "Its node was removed.")
        return
    transaction.emit(NodeConfigured(name, node.settings, None))
    lose_node(transaction, name, "was removed")
