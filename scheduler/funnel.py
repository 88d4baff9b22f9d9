"""The funnel of a placement: how many nodes there are, and how many each test takes from those left."""

from typing import NamedTuple

import numpy as np

from ..domain.amounts import GPU, describe_amount
from ..domain.job import Job
from ..domain.node import NodeState
from ..domain.text import plural
from ..domain.times import format_instant
from ..projections.holdings import Integers, Mask
from ..projections.state import State
from .demand import Terms
from .footprint import Footprint
from .reasons import Reason
from .reserved import Reserved
from .scoring import WHOLE_NODE, parts, rank
from .selection import select

_CANDIDATES_SHOWN = 5


class Candidate(NamedTuple):
    """A node with room. The higher its score the better; `parts` are what the score is made of."""

    node: str
    slots: int
    score: float
    parts: dict[str, float]


class NodeFunnel:
    """With `reserved` it is of the cluster as it is now; without, of an idle one with every node up."""

    def __init__(self, state: State, terms: Terms, reserved: Reserved | None) -> None:
        self._state, self._idle = state, reserved is None
        self._footprint = footprint = terms.footprint
        table = footprint.table
        self.nodes = len(state.nodes)
        self.removed = dict(footprint.removed)
        self._reservations: list[str] = []
        self._room = table.capacity if reserved is None else table.free
        self._left = footprint.suitable
        if reserved:
            for node_state in (NodeState.DRAINING, NodeState.DOWN):
                self._test(f"are {node_state}", ~table.in_state[node_state])
            if not terms.spec.is_lease:
                self._test("have no agent", table.has_agent)
        for name, amount in footprint.resources.items():
            if name in table.row:
                self._test(f"lack {describe_amount(name, amount)}", self._has(name, amount))
        self._fits_but_for_reservations = self._fits()
        if reserved:
            self._test_reservations(terms, reserved)
        self.slots: Integers = footprint.slots(self._room, self._left)
        self.fits = self._fits()

    def reason(self) -> Reason:
        footprint = self._footprint
        if not self.nodes:
            return Reason("no_nodes", "The cluster has no nodes. Add some with `tenure apply`.", {"nodes": 0})
        phrases = [f"{failing:,} {_agree(verdict, failing)}" for verdict, failing in self.removed.items()]
        fitting = int(self.slots.sum())
        if fitting >= footprint.count:
            rules = " and ".join(map(str, footprint.gang_rules))
            phrases.append(f"no set of the rest allows {rules or 'this job'}")
        elif fitting:
            subject = "the rest have" if phrases else "there is"
            phrases.append(f"{subject} room for {fitting:,} of {plural(footprint.count, 'allocation')}")
        message = f"{plural(self.nodes, 'node')} in all: {', '.join(phrases)}."
        facts = {"nodes": self.nodes, "removed": self.removed, "fitting": fitting, "asked": footprint.count}
        if self._idle:
            return Reason("no_nodes", message + _largest_node(footprint), {**facts})
        if self._fits_but_for_reservations and self._reservations:
            return Reason("reserved", message, {**facts, "reservations": self._reservations})
        could_fit = select(footprint, footprint.slots(footprint.table.capacity, footprint.usable), None)
        return Reason("nodes_full" if could_fit else "no_nodes", message, {**facts})

    def candidates(self, job: Job) -> list[Candidate]:
        state, footprint, room = self._state, self._footprint, self._room
        costs, scored = rank(state, job, footprint, room).costs, list(parts(state, job, footprint, room))
        with_room = np.flatnonzero(self.slots)
        best: list[int] = with_room[costs[with_room].argsort(kind="stable")][:_CANDIDATES_SHOWN].tolist()
        return [
            Candidate(
                footprint.table.nodes[column].name,
                int(self.slots[column]),
                _as_score(int(costs[column])),
                {part.name: _as_score(int(part.penalties[column]) * part.weight) for part in scored},
            )
            for column in best
        ]

    def _has(self, resource: str, amount: int) -> Mask:
        if resource == GPU:
            return self._footprint.device_slots(self._room) > 0
        return self._room[self._footprint.table.row[resource]] >= amount

    def _test_reservations(self, terms: Terms, reserved: Reserved) -> None:
        window = reserved.window(terms, reserved.now)
        for (reservation, nodes, _), (_, start, end) in reserved.in_the_way(terms, window) if window else ():
            when = (
                f"until {format_instant(end)}" if start <= reserved.now else f"from {format_instant(start)}"
            )
            if self._test(f'are reserved for "{reservation.name}" {when}', ~nodes):
                self._reservations.append(reservation.name)

    def _test(self, verdict: str, passing: Mask) -> int:
        if failing := int(np.count_nonzero(self._left & ~passing)):
            self.removed[verdict] = failing
            self._left = self._left & passing
        return failing

    def _fits(self) -> bool:
        return select(self._footprint, self._footprint.slots(self._room, self._left), None) is not None


def _as_score(cost: int) -> float:
    return round(-cost / WHOLE_NODE, 4)


def _largest_node(footprint: Footprint) -> str:
    table = footprint.table
    for name, amount in footprint.resources.items():
        if name in table.row and footprint.suitable.any():
            most = int(table.capacity[table.row[name]][footprint.suitable].max())
            if most < amount:
                return f" The most on one node is {describe_amount(name, most)}."
    return ""


def _agree(verdict: str, count: int) -> str:
    if count != 1:
        return verdict
    verb, _, rest = verdict.partition(" ")
    return f"{ {'are': 'is', 'have': 'has'}.get(verb, verb + 's') } {rest}"
