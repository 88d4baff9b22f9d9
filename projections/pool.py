"""The shared pool, derived from nodes, quotas and allocations."""

from collections.abc import Mapping

from ..domain.amounts import INSTANCES, add
from ..domain.job import Job, Run
from ..domain.node import Node, NodeState
from ..domain.pool import PoolSettings
from ..domain.project import Project, Tier


class PoolAccount:
    """Running totals. Each `count_` method adds its object with sign 1 and takes it out again with -1.

    Only nodes that are ready count, and only what is held on them.
    """

    def __init__(self) -> None:
        self.settings = PoolSettings()
        self.installed: dict[str, int] = {}
        self.capacity: dict[str, int] = {}
        self.guaranteed: dict[str, int] = {}
        self.promised: dict[str, int] = {}
        self.used: dict[str, int] = {}
        self._counted: set[str] = set()
        self._private_use: dict[str, dict[str, int]] = {}

    @property
    def size(self) -> dict[str, int]:
        return {resource: max(0, left) for resource, left in self._less(self.capacity, self.promised).items()}

    @property
    def overpromised(self) -> dict[str, int]:
        left = self._less(dict.fromkeys(self.promised, 0) | self.capacity, self.promised)
        return {resource: -amount for resource, amount in left.items() if amount < 0}

    def room(self) -> dict[str, int]:
        """What is free, or how far the pool is overdrawn."""
        room = self._less(self.capacity, self.promised)
        return {resource: left - self.used.get(resource, 0) for resource, left in room.items()}

    def idle_room(self) -> dict[str, int]:
        """The room with nothing running and every node ready."""
        return self._less(self.installed, self.guaranteed)

    def counted_charge(self, job: Job, run: Run) -> dict[str, int]:
        """The part of a job's charge that the pool counts."""
        charge = job.spec.charge(
            allocation for allocation in run.allocations if allocation.node in self._counted
        )
        charge.pop(INSTANCES, None)
        return charge

    def count_node(self, node: Node, sign: int) -> None:
        if not node.removed:
            add(self.installed, node.capacity, sign)
        if node.state is NodeState.READY:
            add(self.capacity, node.capacity, sign)
            (self._counted.add if sign > 0 else self._counted.remove)(node.name)

    def count_project(self, project: Project, sign: int) -> None:
        if project.removed:
            return
        promise, use = project.private.promise, self._private_use.get(project.name, {})
        add(self.guaranteed, promise, sign)
        add(
            self.promised, {name: max(promise.get(name, 0), use.get(name, 0)) for name in promise | use}, sign
        )

    def count_job(self, job: Job, run: Run, project: Project, sign: int) -> None:
        charge = self.counted_charge(job, run)
        if run.tier is Tier.SHARED:
            add(self.used, charge, sign)
        elif run.tier is Tier.PRIVATE:
            self.count_project(project, -1)
            add(self._private_use.setdefault(project.name, {}), charge, sign)
            self.count_project(project, 1)

    def _less(self, capacity: Mapping[str, int], promised: Mapping[str, int]) -> dict[str, int]:
        stretch = self.settings.stretch
        return {name: stretch(name, amount) - promised.get(name, 0) for name, amount in capacity.items()}
