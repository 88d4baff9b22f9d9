"""Stretches of time in which a node's room stays the same."""

from collections.abc import Sequence

from msgspec import Struct

from ..domain.amounts import ONE
from ..projections.holdings import Integers
from .footprint import Footprint


class Segments(Struct):
    """Sorted by node and start. Each node's run from now to the horizon without a break."""

    columns: Integers
    starts: Integers
    room: Integers


def slots_on_node(footprint: Footprint, room: Sequence[int]) -> int:
    """`Footprint.slots` for one column, where numpy would cost more than it saves."""
    slots = footprint.most_on_a_node
    for row, amount in footprint.needs:
        if (fitting := room[row] // amount) < slots:
            if fitting <= 0:
                return 0
            slots = fitting
    if not (gpu := footprint.gpu):
        return slots
    devices = room[footprint.table.devices]
    if gpu < ONE:
        return min(slots, sum([left // gpu for left in devices if left > 0]))
    return min(slots, len([left for left in devices if left >= ONE]) // (gpu // ONE))
