"""Queues that share nodes, directly or through other queues, form a group with promises of its own."""

from collections.abc import Collection

from ..domain.node import NodeState
from ..domain.queue import Queue
from ..projections.holdings import Mask
from ..projections.state import State


def queue_groups(state: State, queues: Collection[str]) -> dict[str, str]:
    """For each of these queues, the name of the first in its group."""
    key = queue_groups, *sorted(queues)
    if key not in state.memo:
        groups: list[tuple[list[str], Mask]] = []
        for queue in sorted(queues):
            names, nodes = [queue], nodes_of_queue(state, state.queues[queue])
            for group in [group for group in groups if (group[1] & nodes).any()]:
                groups = [other for other in groups if other is not group]
                names, nodes = group[0] + names, group[1] | nodes
            groups.append((names, nodes))
        state.memo[key] = {queue: min(names) for names, _ in groups for queue in names}
    return state.memo[key]


def nodes_of_queue(state: State, queue: Queue) -> Mask:
    nodes = ~(state.table.in_state[NodeState.REMOVED] | state.table.is_rented)
    for constraint in queue.settings.constraints:
        nodes = nodes & state.table.classes.matching(constraint)
    return nodes
