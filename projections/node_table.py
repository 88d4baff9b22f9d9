"""Nodes as arrays, so that one numpy call weighs a request against all of them."""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from ..domain.amounts import BUILT_IN, GPU, ONE
from ..domain.job import Job, Run
from ..domain.job_spec import Allocation
from ..domain.node import Node, NodeState
from ..domain.pool import PoolSettings
from .holdings import Holdings, Integers, Mask, Needs, Usage
from .node_classes import NodeClasses


class NodeTable:
    """A column for each node, in the order in which they first joined; a removed node's is empty.

    There is a row for each resource, and then one for each GPU device. `free` goes negative where a node has
    shrunk under its work.
    """

    def __init__(self, nodes: Sequence[Node], holding: Iterable[Job], pool: PoolSettings) -> None:
        runs = [(job, run) for job in holding if (run := job.held)]
        declared = {name for node in nodes for name in node.settings.resources}
        declared.update(name for job, _ in runs for name in job.spec.resources)
        self.row = {name: row for row, name in enumerate([*BUILT_IN, *sorted(declared - set(BUILT_IN))])}
        devices = max(
            [node.settings.resources.get(GPU, 0) // ONE for node in nodes]
            + [index + 1 for _, run in runs for allocation in run.allocations for index in allocation.gpus],
            default=0,
        )
        self.devices = slice(len(self.row), len(self.row) + devices)
        self._pool = pool
        self.nodes = list(nodes)
        self.column = {node.name: column for column, node in enumerate(nodes)}
        capacities = np.array([self._capacity_of(node) for node in nodes], np.int64)
        self.capacity: Integers = np.ascontiguousarray(capacities.reshape(len(nodes), self.devices.stop).T)
        self.free: Integers = self.capacity.copy()
        self.in_state: dict[NodeState, Mask] = {
            state: np.array([node.state is state for node in nodes], np.bool_) for state in NodeState
        }
        self.has_agent: Mask = np.array([node.agent_digest is not None for node in nodes], np.bool_)
        self.is_rented: Mask = np.array([node.is_rented for node in nodes], np.bool_)
        self.classes = NodeClasses(self.nodes)
        self.owners = {node.settings.owner for node in nodes} - {None}
        self.usages: dict[int, Usage] = {}
        self._last_usage: tuple[Sequence[Allocation], Mapping[str, int], Usage] | None = None
        self.holdings = Holdings()
        # Counts the times that room came free, and keeps the last for each class of nodes, oldest first.
        self.releases = 0
        self._last_release: dict[int, int] = {}
        for job, run in runs:
            self.occupy(job, run)

    @cached_property
    def largest(self) -> list[int]:
        """The most that any one node has, for each row."""
        return self.capacity.max(axis=1, initial=0).tolist()

    def has_rows_for(self, node: Node) -> bool:
        resources = node.settings.resources
        return (
            resources.keys() <= self.row.keys()
            and self.devices.start + resources.get(GPU, 0) // ONE <= self.devices.stop
        )

    def update(self, node: Node) -> None:
        if node.name not in self.column:
            self.column[node.name] = len(self.nodes)
            self.nodes.append(node)
            empty = np.zeros((self.devices.stop, 1), np.int64)
            self.capacity, self.free = np.hstack([self.capacity, empty]), np.hstack([self.free, empty])
            self.in_state = {state: np.append(mask, False) for state, mask in self.in_state.items()}
            self.has_agent = np.append(self.has_agent, False)
            self.is_rented = np.append(self.is_rented, node.is_rented)
        column, capacity = self.column[node.name], np.array(self._capacity_of(node), np.int64)
        self.free[:, column] += capacity - self.capacity[:, column]
        self.capacity[:, column] = capacity
        for state, mask in self.in_state.items():
            mask[column] = node.state is state
        self.has_agent[column] = node.agent_digest is not None
        self.classes.update(column)
        vars(self).pop("largest", None)
        self.owners |= {node.settings.owner} - {None}

    def occupy(self, job: Job, run: Run) -> None:
        # Jobs that are alike tend to start in a row on one node, and can share their usage.
        last = self._last_usage
        if not (last and last[0] is run.allocations and last[1] == job.spec.resources):
            last = run.allocations, job.spec.resources, self.usage(job.spec.resources, run.allocations)
            self._last_usage = last
        usage = self.usages[job.job_id] = last[2]
        usage.add_to(self.free, -1)
        self.holdings.add(job.job_id, usage, job.holds_until)

    def vacate(self, job: Job) -> None:
        usage = self.usages.pop(job.job_id)
        usage.add_to(self.free, 1)
        self.holdings.remove(job.job_id)
        self.releases += 1
        for column in usage.takes:
            number = self.classes.of_node.item(column)
            self._last_release.pop(number, None)
            self._last_release[number] = self.releases

    def has_released(self, classes: Container[int], since: int) -> bool:
        """Whether room has come free on a node of these classes since `releases` had that value."""
        for number, release in reversed(self._last_release.items()):
            if release <= since:
                break
            if number in classes:
                return True
        return False

    def mask(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(len(self.nodes), np.bool_)
        mask[[self.column[name] for name in names if name in self.column]] = True
        return mask

    def usage(self, resources: Mapping[str, int], allocations: Sequence[Allocation]) -> Usage:
        one = [(self.row[name], amount) for name, amount in resources.items() if name in self.row]
        part = min(resources.get(GPU, 0), ONE)
        takes: dict[int, Needs] = {}
        for allocation in allocations:
            column, needs = self.column[allocation.node], one
            if allocation.gpus:
                needs = one + [(self.devices.start + device, part) for device in allocation.gpus]
            takes[column] = _sum_of(takes[column], needs) if column in takes else needs
        return Usage(takes, self.devices.stop)

    def _capacity_of(self, node: Node) -> list[int]:
        resources = {} if node.removed else node.settings.resources
        gpus = resources.get(GPU, 0) // ONE
        amounts = [self._pool.stretch(name, resources.get(name, 0)) for name in self.row]
        return amounts + [ONE] * gpus + [0] * (self.devices.stop - self.devices.start - gpus)


def _sum_of(first: Needs, second: Needs) -> Needs:
    total = dict(first)
    for row, amount in second:
        total[row] = total.get(row, 0) + amount
    return list(total.items())
