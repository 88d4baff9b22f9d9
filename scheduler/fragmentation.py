"""What a placement costs the requests to come, if they are like those that came lately.

A node's free GPUs are worth something only while requests can use them, which takes two things:

- CPU and memory to go with them. A node is worth the GPUs that it can still feed at the mix's mean ratios.
- Pieces of the right size. It is also worth what each shape in the mix could take of its devices, were there
  no other. A shape counts by its weight in the mix, and for more where its constraints leave it few GPUs.

The loss of a placement is the node's worth before it, less its worth after.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..domain.amounts import CPU, GPU, MEMORY, ONE
from ..domain.constraints import Constraint
from ..domain.node import NodeState
from ..projections.holdings import Integers, Mask
from ..projections.node_table import NodeTable
from ..projections.request_mix import Shape
from ..projections.state import State
from .footprint import Footprint

# The unit of a fit, and the worth of all the GPUs of the largest node. Costs stay within a few of these.
WHOLE_NODE = 1 << 40

# Pieces count for half as much as feeding: they leave out that shapes can share a device.
_PIECES_DIVISOR = 2
# However scarce a node's GPUs are, they count as this many ordinary ones at most.
_MOST_SCARCITY = 8
_NO_ROOM = _MOST_SCARCITY * WHOLE_NODE
_MOST_CONSTRAINT_SETS = 16
_CACHED_SIZES = 64
MEBIBYTE_BITS = 20


class _PartLosses(NamedTuple):
    """By audience: of taking part of a shared device, by its room; and of a whole one, by their number."""

    shared: Integers
    whole: Integers


class Fragmentation:
    """Depends on the settings and the mix alone. Nodes share an audience if the same shapes may use them."""

    def __init__(self, table: NodeTable, shapes: list[Shape]) -> None:
        self._table = table
        self._unit = WHOLE_NODE // table.largest[table.row[GPU]]
        self._rates = list(self._feeding_rates(shapes))
        self._audience, sizes, prices = self._prices(shapes)
        # Worth by audience: of a device by its free thousandths, and of a node by its whole free devices.
        is_part = sizes < ONE
        wholes = np.arange(table.devices.stop - table.devices.start + 1)
        self._device_worth = prices[:, is_part] @ _usable(sizes[is_part], np.arange(ONE + 1))
        self._whole_worth = prices[:, ~is_part] @ _usable(sizes[~is_part], wholes * ONE)
        self._whole_worth += self._device_worth[:, [ONE]] * wholes
        self._device_rows = self._audience * (ONE + 1)
        self._whole_rows = self._audience * len(wholes)
        self._part_losses: dict[int, _PartLosses] = {}

    def losses(self, footprint: Footprint, free: Integers) -> Integers:
        """For each node with room, the loss of an allocation. A gang's is the mean of all that fit there."""
        gpu, devices = footprint.gpu, free[self._table.devices]
        is_gang = footprint.most_on_a_node > 1
        count = np.maximum(footprint.slots(free, footprint.usable), 1) if is_gang else 1
        losses = self._feeding_losses(footprint, free, count)
        if gpu >= ONE:
            places = self._whole_places(devices)
            losses += self._whole_worth.take(places)
            losses -= self._whole_worth.take(places - count * (gpu // ONE), mode="clip")
        if is_gang:
            losses //= count
        if 0 < gpu < ONE:
            shared, whole = self._losses_of_part(gpu)
            places = devices if len(shared) == 1 else np.maximum(devices, 0) + self._device_rows
            least = shared.take(places, mode="clip").min(axis=0)
            losses += np.minimum(least, whole.take(self._whole_places(devices)))
        return losses

    def take_part(self, column: int, free: list[int], gpu: int) -> tuple[int]:
        """Takes part of the device that loses least by it, and of those the fullest."""
        shared, whole = self._losses_of_part(gpu)
        audience = self._audience.item(column)
        breaking = whole.item(audience, free.count(ONE))
        _, _, index = min(
            (shared.item(audience, left) if left < ONE else breaking, left, index)
            for index, left in enumerate(free)
            if left >= gpu
        )
        free[index] -= gpu
        return (index,)

    def _feeding_losses(self, footprint: Footprint, free: Integers, count: Integers | int) -> Integers:
        before: list[Integers] = []
        after: list[Integers] = []
        for name, shift, rate in self._rates:
            row = self._table.row[name]
            asked = min(footprint.resources.get(name, 0), self._table.largest[row])
            before.append((free[row] >> shift if shift else free[row]) * rate)
            after.append(before[-1] - count * ((asked >> shift) * rate))
        return reduce(np.minimum, before) - reduce(np.minimum, after)

    def _whole_places(self, devices: Integers) -> Integers:
        return self._whole_rows + (devices >= ONE).sum(axis=0, dtype=np.int16)

    def _losses_of_part(self, gpu: int) -> _PartLosses:
        if gpu not in self._part_losses:
            if len(self._part_losses) >= _CACHED_SIZES:
                self._part_losses.clear()
            device, node = self._device_worth, self._whole_worth
            shared, whole = np.full_like(device, _NO_ROOM), np.full_like(node, _NO_ROOM)
            shared[:, gpu:ONE] = device[:, gpu:ONE] - device[:, : ONE - gpu]
            whole[:, 1:] = np.diff(node) - device[:, [ONE - gpu]]
            self._part_losses[gpu] = _PartLosses(shared, whole)
        return self._part_losses[gpu]

    def _feeding_rates(self, shapes: list[Shape]) -> Iterator[tuple[str, int, int]]:
        """Each resource, the bits to drop from its amounts, and the worth that one of what is left feeds."""
        yield GPU, 0, self._unit
        worth = sum(shape.weight * shape.gpu for shape in shapes) * self._unit
        cpu = sum(shape.weight * shape.cpu for shape in shapes)
        memory = sum(shape.weight * shape.memory for shape in shapes)
        for name, shift, asked in ((CPU, 0, cpu), (MEMORY, MEBIBYTE_BITS, memory)):
            if asked and (largest := self._table.largest[self._table.row[name]] >> shift):
                yield name, shift, min((worth << shift) // asked, (1 << 61) // largest)

    def _prices(self, shapes: list[Shape]) -> tuple[Integers, Integers, Integers]:
        """Each node's audience, the sizes asked, and a usable thousandth's worth by audience and size."""
        table = self._table
        gpus = table.capacity[table.row[GPU]] * table.in_state[NodeState.READY]
        sizes = {size: place for place, size in enumerate(sorted({shape.gpu for shape in shapes}))}
        weights: dict[tuple[Constraint, ...], list[int]] = {}
        for shape in shapes:
            weights.setdefault(shape.constraints, [0] * len(sizes))[sizes[shape.gpu]] += shape.weight
        commonest = sorted(weights, key=lambda rules: -sum(weights[rules]))[:_MOST_CONSTRAINT_SETS]
        ordinary = self._unit // _PIECES_DIVISOR
        scale, total = ordinary * int(gpus.sum()), sum(shape.weight for shape in shapes)
        membership = np.zeros(len(table.nodes), np.int64)
        demands = np.zeros((len(commonest), len(sizes)), np.int64)
        for bit, constraints in enumerate(commonest):
            allowed = _matching(table, constraints)
            if supply := int(gpus[allowed].sum()):
                membership[allowed] |= 1 << bit
                demands[bit] = [weight * scale // (total * supply) for weight in weights[constraints]]
        audiences, audience = np.unique(membership, return_inverse=True)
        prices = (audiences[:, None] >> np.arange(len(commonest)) & 1) @ demands
        excess = prices.sum(axis=1, keepdims=True) // (ordinary * _MOST_SCARCITY)
        return audience, np.array(list(sizes), np.int64), prices // (excess + 1)


def fragmentation_of(state: State) -> Fragmentation | None:
    """None where there is nothing to go by: no GPUs, or no request for any yet."""
    table, mix = state.table, state.request_mix
    if not (mix.shapes and table.largest[table.row[GPU]]):
        return None
    known: tuple[int, Fragmentation] | None = state.memo.get(Fragmentation)
    if known is None or known[0] != mix.settled:
        known = state.memo[Fragmentation] = mix.settled, Fragmentation(table, mix.shapes)
    return known[1]


def _usable(sizes: Integers, room: Integers) -> Integers:
    """By size and room, how much of the room requests of that size could take."""
    return room // sizes[:, None] * sizes[:, None]


def _matching(table: NodeTable, constraints: tuple[Constraint, ...]) -> Mask:
    every = np.ones(len(table.nodes), np.bool_)
    return reduce(np.logical_and, map(table.classes.matching, constraints), every)
