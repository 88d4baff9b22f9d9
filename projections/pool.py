"""The shared pool, derived from nodes, quotas and allocations."""

from collections.abc import Mapping, Sequence

from ..domain.amounts import INSTANCES, add
from ..domain.job import Job, Run
from ..domain.job_spec import Allocation
from ..domain.node import Node, NodeState
from ..domain.pool import PoolSettings
from ..domain.project import PRIVATE, Project


class PoolAccount:
    """Running totals. Each `count_` method adds its object with sign 1 and takes it out again with -1.

    Only owned nodes that are ready and not reserved now count, and only what is held on them.
    Preemptible work fills what is `lent` first; other shared work is `firm`, and must fit the pool's size.
    """

    def __init__(self) -> None:
        self.settings = PoolSettings()
        self.installed: dict[str, int] = {}
        self.ready: dict[str, int] = {}
        self.capacity: dict[str, int] = {}
        self.guaranteed: dict[str, int] = {}
        self.promised: dict[str, int] = {}
        self.lendable: dict[str, int] = {}
        self.lent: dict[str, int] = {}
        self.firm: dict[str, int] = {}
        self.preemptible: dict[str, int] = {}
        self.counted_nodes: set[str] = set()
        self._private_use: dict[str, dict[str, int]] = {}

    @property
    def size(self) -> dict[str, int]:
        return self.size_with(self.capacity, self.promised)

    @property
    def borrowed(self) -> dict[str, int]:
        return {
            name: min(self.lent[name], held) for name, held in self.preemptible.items() if name in self.lent
        }

    @property
    def used(self) -> dict[str, int]:
        used = dict(self.firm)
        add(used, self.preemptible)
        add(used, self.borrowed, -1)
        return used

    @property
    def overpromised(self) -> dict[str, int]:
        stretch = self.settings.stretch
        excess = {
            name: most - stretch(name, self.capacity.get(name, 0)) for name, most in self.promised.items()
        }
        return {name: amount for name, amount in excess.items() if amount > 0}

    def size_with(self, capacity: Mapping[str, int], promised: Mapping[str, int]) -> dict[str, int]:
        stretch = self.settings.stretch
        return {
            name: max(0, stretch(name, capacity.get(name, 0)) - promised.get(name, 0))
            for name in self.installed
        }

    def firm_room(self) -> dict[str, int]:
        """The room for work that cannot be evicted, or how far it is overdrawn."""
        room = self.size_with(self.capacity, self.promised)
        for name in room:
            room[name] -= self.firm.get(name, 0)
        return room

    def room(self) -> dict[str, int]:
        """The room in the pool and in lent quota together, or how far they are overdrawn."""
        room = self.firm_room()
        if self.lent or self.preemptible:
            for name in room:
                room[name] += self.lent.get(name, 0) - self.preemptible.get(name, 0)
        return room

    def counted(self, allocations: Sequence[Allocation]) -> Sequence[Allocation]:
        if len(allocations) == 1:
            return allocations if allocations[0].node in self.counted_nodes else ()
        return [allocation for allocation in allocations if allocation.node in self.counted_nodes]

    def count_node(self, node: Node, sign: int, *, is_reserved: bool) -> None:
        if node.is_rented:
            return
        if not node.removed:
            add(self.installed, node.capacity, sign)
        if node.state is NodeState.READY:
            add(self.ready, node.capacity, sign)
            if not is_reserved:
                add(self.capacity, node.capacity, sign)
                (self.counted_nodes.add if sign > 0 else self.counted_nodes.remove)(node.name)

    def count_project(self, project: Project, sign: int) -> None:
        if project.removed:
            return
        add(self.guaranteed, project.private.promise, sign)
        if project.settings.lend:
            add(self.lendable, project.private.promise, sign)
        self._count_private_use(project, sign)

    def count_job(self, job: Job, run: Run, project: Project, sign: int) -> None:
        charge = job.spec.charge(self.counted(run.allocations))
        charge.pop(INSTANCES, None)
        if run.tier is PRIVATE:
            self._change_private_use(project, charge, sign)
        else:
            # This includes a reservation's job that outlives it: nobody is charged, but the room is taken.
            add(self.preemptible if job.spec.preemptible else self.firm, charge, sign)

    def _change_private_use(self, project: Project, charge: dict[str, int], sign: int) -> None:
        """Use within the promise only takes from what is lent. Use beyond it adds to what is promised."""
        promise, use = project.private.promise, self._private_use.setdefault(project.name, {})
        for name, amount in charge.items():
            most, before = promise.get(name, 0), use.get(name, 0)
            after = use[name] = before + sign * amount
            if beyond := max(after, most) - max(before, most):
                add(self.promised, {name: beyond})
            if project.settings.lend:
                add(self.lent, {name: beyond - sign * amount})

    def _count_private_use(self, project: Project, sign: int) -> None:
        promise, use = project.private.promise, self._private_use.get(project.name, {})
        idle = {name: max(0, amount - use.get(name, 0)) for name, amount in promise.items()}
        add(self.promised, use, sign)
        add(self.promised, idle, sign)
        if project.settings.lend:
            add(self.lent, idle, sign)
