"""A request made ready for weighing: its tiers, the nodes that suit it, and how often it fits on each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..domain.amounts import GPU, MODEL_ATTRIBUTE, MODEL_PREFIX, ONE, is_model
from ..domain.constraints import DISTINCT_HOSTS
from ..domain.job_spec import JobSpec
from ..domain.node import NodeState
from ..domain.project import Tier
from ..projections.node_table import Integers, Mask
from ..projections.state import State
from .rooms import Draw, Rooms, draws_of


class Terms(NamedTuple):
    """One way in which a job could start. `draws` leave out GPU models, which depend on the nodes."""

    tier: Tier
    time_limit: int | None
    draws: list[Draw]
    by_model: bool


class Demand:
    """Depends on settings alone, not on what is running, and so serves every job of one shape."""

    def __init__(self, state: State, spec: JobSpec) -> None:
        self.spec = spec
        self.project = state.projects[spec.project]
        self.table = table = state.table
        self.gpu = spec.resources.get(GPU, 0)
        self.needs = [
            (table.row[name], amount) for name, amount in spec.resources.items() if name in table.row
        ]
        self.gang_rules = [constraint for constraint in spec.constraints if constraint.is_for_gang]
        distinct = any(rule.operator == DISTINCT_HOSTS for rule in self.gang_rules)
        self.most_on_a_node = 1 if distinct else spec.count
        self.suitable: Mask = np.ones(len(table.nodes), np.bool_)
        for _, passing in self.filters():
            self.suitable &= passing
        self.usable: Mask = self.suitable & table.in_state[NodeState.READY]
        self.offered = list(self._terms(state))
        # Those of the offered terms that an idle cluster could meet; `admission` fills it in.
        self.terms: list[Terms] = []

    def filters(self) -> Iterator[tuple[str, Mask]]:
        """Each test that a node must pass whatever runs on it, with what to say of those that fail."""
        table, spec = self.table, self.spec
        for constraint in spec.constraints:
            yield f"fail {constraint}", table.classes.matching(constraint)
        for name in spec.resources.keys() - table.row.keys():
            yield f"have no {name}", np.zeros(len(table.nodes), np.bool_)
        if not spec.preemptible and table.owners:
            mine = np.array([node.settings.owner in (None, spec.project) for node in table.nodes], np.bool_)
            yield "belong to another project", mine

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

    def model_draws(self, terms: Terms, model: str, count: int) -> list[Draw]:
        """What `count` allocations on GPUs of one model would draw under that model's name."""
        return draws_of(self.project, terms.tier, {MODEL_PREFIX + model: self.gpu * count})

    def model_caps(self, terms: Terms, rooms: Rooms) -> list[int] | None:
        """For each GPU model, how many allocations the limits leave room for. None if no limit names one."""
        if not terms.by_model:
            return None
        caps: list[int] = []
        for model in self.table.classes.grouped_by(MODEL_ATTRIBUTE)[0]:
            room = [
                rooms[limit][name] // self.gpu
                for limit, amounts in self.model_draws(terms, model, 1)
                for name in amounts
                if name in rooms[limit]
            ]
            caps.append(max(0, min([self.spec.count, *room])))
        return caps

    def _terms(self, state: State) -> Iterator[Terms]:
        spec, project = self.spec, self.project
        charge = spec.least_charge()
        by_model = bool(self.gpu) and (
            project.private.by_model
            or project.shared_limit.by_model
            or any(map(is_model, state.pool.guaranteed))
        )
        if spec.tier is not Tier.SHARED and project.private.applies_to(charge):
            yield Terms(Tier.PRIVATE, spec.time_limit, draws_of(project, Tier.PRIVATE, charge), by_model)
        lifetime = project.settings.max_lifetime
        time_limit = spec.time_limit or lifetime
        if spec.tier is not Tier.PRIVATE and (lifetime is None or (time_limit or 0) <= lifetime):
            yield Terms(Tier.SHARED, time_limit, draws_of(project, Tier.SHARED, charge), by_model)
