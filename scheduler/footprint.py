"""What a request asks of nodes: which ones suit it, and how often it fits on each."""

from collections.abc import Iterator

import numpy as np

from ..domain.amounts import GPU, MODEL_ATTRIBUTE, ONE
from ..domain.constraints import DISTINCT_HOSTS
from ..domain.job_spec import JobSpec
from ..domain.lazy import lazy
from ..domain.node import NodeState
from ..projections.holdings import Integers, Mask
from ..projections.state import State


class Footprint:
    """Depends on settings alone, and is shared by all requests that look the same to a node.

    `project` is the one whose nodes it may use besides those with no owner; None if it may use anyone's.
    """

    def __init__(self, state: State, spec: JobSpec, project: str | None) -> None:
        self.table = table = state.table
        self.resources, self.count = spec.resources, spec.count
        self.gpu = spec.resources.get(GPU, 0)
        self.needs = [
            (table.row[name], amount) for name, amount in spec.resources.items() if name in table.row
        ]
        self.gang_rules = [constraint for constraint in spec.constraints if constraint.is_for_gang]
        distinct = any(rule.operator == DISTINCT_HOSTS for rule in self.gang_rules)
        self.most_on_a_node = 1 if distinct else spec.count
        self.suitable: Mask = ~table.in_state[NodeState.REMOVED]
        # How many nodes each test took from those that were left, by what there is to say of them.
        self.removed: dict[str, int] = {}
        for verdict, passing in _filters(state, spec, project):
            if failing := int(np.count_nonzero(self.suitable & ~passing)):
                self.removed[verdict] = failing
                self.suitable &= passing
        self.usable: Mask = self.suitable & table.in_state[NodeState.READY]
        if not spec.is_lease:
            self.usable &= table.has_agent
        # The table's count of releases when this was last seen to fit nowhere.
        self._full_since: int | None = None

    @lazy
    def capable(self) -> Mask:
        """The usable nodes that could take an allocation if they were empty."""
        return self.slots(self.table.capacity, self.usable) > 0

    @lazy
    def only_model(self) -> str | None:
        """The model of GPU that it will be charged for, where that does not depend on the placement."""
        models, model_of = self.table.classes.grouped_by(MODEL_ATTRIBUTE)
        indexes: set[int] = set(model_of[self.slots(self.table.capacity, self.suitable) > 0].tolist())
        return models[indexes.pop()] if self.gpu and len(indexes) == 1 else None

    @lazy
    def _classes(self) -> set[int]:
        return set(self.table.classes.of_node[self.capable].tolist())

    def remember_full(self) -> None:
        self._full_since = self.table.releases

    def is_still_full(self) -> bool:
        if self._full_since is None or self.table.has_released(self._classes, self._full_since):
            self._full_since = None
        return self._full_since is not None

    def slots(self, room: Integers, allowed: Mask) -> Integers:
        """How many allocations fit in each column of `room`."""
        if self.most_on_a_node == 1:
            fits = allowed
            for row, amount in self.needs:
                fits = fits & (room[row] >= amount)
            if self.gpu:
                fits = fits & (self.device_slots(room) > 0)
            return fits.astype(np.int64)
        slots = allowed * self.most_on_a_node
        for row, amount in self.needs:
            np.minimum(slots, room[row] // amount, out=slots)
        if self.gpu:
            np.minimum(slots, self.device_slots(room), out=slots)
        return np.maximum(slots, 0, out=slots)

    def device_slots(self, room: Integers) -> Integers:
        devices = room[self.table.devices]
        if self.gpu < ONE:
            return (np.maximum(devices, 0) // self.gpu).sum(axis=0)
        return (devices >= ONE).sum(axis=0) // (self.gpu // ONE)


def footprint_of(state: State, spec: JobSpec, *, as_guest: bool) -> Footprint:
    project = None if as_guest or not state.table.owners else spec.project
    resources = tuple(spec.resources.items())
    key = (
        Footprint,
        resources,
        spec.count,
        spec.constraints,
        spec.queue,
        spec.reservation,
        spec.is_lease,
        project,
    )
    if (footprint := state.memo.get(key)) is None:
        footprint = state.memo[key] = Footprint(state, spec, project)
    return footprint


def _filters(state: State, spec: JobSpec, project: str | None) -> Iterator[tuple[str, Mask]]:
    """Each test that a node must pass whatever runs on it."""
    table = state.table
    yield "are rented", ~table.is_rented
    if spec.reservation:
        reservation = state.reservations.get(spec.reservation)
        nodes = reservation.settings.nodes if reservation else ()
        yield f"are outside reservation {spec.reservation}", table.mask(nodes)
    for constraint in state.queues[spec.queue].settings.constraints:
        yield f"fail {constraint} of queue {spec.queue}", table.classes.matching(constraint)
    for constraint in spec.constraints:
        yield f"fail {constraint}", table.classes.matching(constraint)
    for name in sorted(spec.resources.keys() - table.row.keys()):
        yield f"have no {name}", table.mask(())
    if project is not None:
        open_to_it = [node.settings.owner in (None, project) for node in table.nodes]
        yield "belong to another project", np.array(open_to_it, np.bool_)
