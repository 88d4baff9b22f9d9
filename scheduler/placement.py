"""Ranks the nodes on which a job fits, and turns a choice of nodes into allocations with devices."""

from ..domain.amounts import CPU, GPU, MEMORY, ONE
from ..domain.job_spec import Allocation
from ..projections.node_table import Integers
from .demand import Demand
from .selection import Choice

_WHOLE_NODE = 1 << 50
_MEBIBYTE_BITS = 20


def best_fit(demand: Demand, room: Integers) -> Integers:
    """Costs each node by its free CPU and GPU, as parts of the largest node's. Memory breaks near ties."""
    table = demand.table
    cpu, gpu, memory = table.row[CPU], table.row[GPU], table.row[MEMORY]
    largest = table.largest
    costs = room[cpu] * (_WHOLE_NODE // (largest[cpu] or 1))
    if MEMORY in demand.spec.resources:
        costs += (room[memory] >> _MEBIBYTE_BITS) * (
            _WHOLE_NODE // 1024 // (largest[memory] >> _MEBIBYTE_BITS or 1)
        )
    if demand.gpu:
        costs += room[gpu] * (_WHOLE_NODE // (largest[gpu] or 1))
    elif largest[gpu]:
        # CPUs taken on a GPU node may strand its GPUs, so any other node is better.
        costs += (table.capacity[gpu] > 0) * (4 * _WHOLE_NODE)
    return costs


def allocate(demand: Demand, choice: Choice, room: Integers) -> tuple[Allocation, ...]:
    allocations: list[Allocation] = []
    for column, count in choice:
        node = demand.table.nodes[column]
        if not demand.gpu:
            allocations += [Allocation(node.name)] * count
            continue
        free: list[int] = room[demand.table.devices, column].tolist()
        allocations += (
            Allocation(node.name, take_devices(free, demand.gpu), node.model) for _ in range(count)
        )
    return tuple(allocations)


def take_devices(free: list[int], gpu: int) -> tuple[int, ...]:
    """Takes whole devices from the lowest index up, and a fraction from the fullest device that has room."""
    part = min(gpu, ONE)
    fitting = sorted((left, index) for index, left in enumerate(free) if left >= part)
    taken = tuple(index for _, index in fitting[: gpu // part])
    for index in taken:
        free[index] -= part
    return taken
