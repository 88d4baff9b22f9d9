"""Ranks the nodes on which a job fits, and gives it its devices."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..domain.amounts import CPU, GPU, MEMORY, ONE
from ..domain.job import Job
from ..domain.job_spec import Allocation
from ..domain.policy import Scoring
from ..projections.holdings import Integers
from ..projections.state import State
from .footprint import Footprint
from .fragmentation import MEBIBYTE_BITS, WHOLE_NODE, Fragmentation, fragmentation_of
from .selection import Choice, Ranking

# GPUs are what a cluster is short of, so binpack counts them for more than CPUs.
_GPU_WEIGHT = 4
# Under least-fragmentation the fit only breaks near ties.
_TIE_BITS = 10


class Part(NamedTuple):
    """One thing that counts against each node. A `weight` above 1 outweighs the parts before it."""

    name: str
    penalties: Integers
    weight: int


def rank(state: State, job: Job, footprint: Footprint, free: Integers) -> Ranking:
    fit, *others = parts(state, job, footprint, free)
    costs = fit.penalties
    for part in others:
        costs = costs + (part.penalties * part.weight if part.weight > 1 else part.penalties)
    return Ranking(costs, job.spec.spread_over, state.policy.placement is Scoring.SPREAD)


def parts(state: State, job: Job, footprint: Footprint, free: Integers) -> Iterator[Part]:
    table, spec = footprint.table, job.spec
    if state.policy.placement is Scoring.SPREAD:
        yield Part("fit", -_leftover(footprint, free, gpu_weight=min(footprint.gpu, 1)), 1)
    elif fragmentation := _fragmentation(state):
        yield Part("fit", _leftover(footprint, free, gpu_weight=1) >> _TIE_BITS, 1)
        yield Part("fragmentation", fragmentation.losses(footprint, free), 1)
    else:
        yield Part("fit", _leftover(footprint, free, _GPU_WEIGHT), 1)
    if not footprint.gpu and table.largest[table.row[GPU]]:
        # CPUs taken on a GPU node may strand its GPUs, so any other node is better.
        yield Part("gpu_node", np.sign(table.capacity[table.row[GPU]]), 16 * WHOLE_NODE)
    if table.owners:
        yield Part("ownership", _ownership(state, spec.project), 32 * WHOLE_NODE)
    if spec.affinities:
        liking = np.sum(
            [table.classes.matching(one.constraint) * one.weight for one in spec.affinities], axis=0
        )
        yield Part("affinity", -liking, 128 * WHOLE_NODE)
    if job.earlier_attempts:
        yield Part("failed_there", table.mask(job.failed_on).astype(np.int64), WHOLE_NODE << 21)


def keeps_the_lead(state: State, footprint: Footprint, placed: Job, job: Job) -> bool:
    """Whether the best node for one job is also the best for the next like it, for as long as it has room.

    It is when the two rank nodes alike, and a node's cost only falls as it fills.
    """
    return (
        footprint.count == 1
        and not footprint.gpu
        and state.policy.placement is not Scoring.SPREAD
        and not (
            placed.spec.affinities or job.spec.affinities or placed.earlier_attempts or job.earlier_attempts
        )
        and (placed.spec.project == job.spec.project or not footprint.table.owners)
        and not _fragmentation(state)
    )


def allocate(state: State, footprint: Footprint, choice: Choice, room: Integers) -> tuple[Allocation, ...]:
    allocations: list[Allocation] = []
    fragmentation = _fragmentation(state) if 0 < footprint.gpu < ONE else None
    for column, count in choice:
        node = footprint.table.nodes[column]
        if not footprint.gpu:
            allocations += [Allocation(node.name)] * count
            continue
        free: list[int] = room[footprint.table.devices, column].tolist()
        emptiest = state.policy.placement is Scoring.SPREAD
        for _ in range(count):
            if fragmentation:
                devices = fragmentation.take_part(column, free, footprint.gpu)
            else:
                devices = take_devices(free, footprint.gpu, emptiest)
            allocations.append(Allocation(node.name, devices, node.model))
    return tuple(allocations)


def take_devices(free: list[int], gpu: int, emptiest: bool = False) -> tuple[int, ...]:
    """Takes whole devices from the lowest index up, and a fraction from the fullest device that has room."""
    part = min(gpu, ONE)
    fitting = sorted((-left if emptiest else left, index) for index, left in enumerate(free) if left >= part)
    taken = tuple(index for _, index in fitting[: gpu // part])
    for index in taken:
        free[index] -= part
    return taken


def _fragmentation(state: State) -> Fragmentation | None:
    is_wanted = state.request_mix.shapes and state.policy.placement is Scoring.LEAST_FRAGMENTATION
    return fragmentation_of(state) if is_wanted else None


def _leftover(footprint: Footprint, free: Integers, gpu_weight: int) -> Integers:
    """Free CPU and GPU, each as a part of the largest node's. Memory only breaks near ties."""
    table = footprint.table
    cpu, gpu, memory = table.row[CPU], table.row[GPU], table.row[MEMORY]
    largest = table.largest
    costs = free[cpu] * (WHOLE_NODE // (largest[cpu] or 1))
    if MEMORY in footprint.resources:
        costs += (free[memory] >> MEBIBYTE_BITS) * (
            WHOLE_NODE // 1024 // (largest[memory] >> MEBIBYTE_BITS or 1)
        )
    if gpu_weight and largest[gpu]:
        costs += free[gpu] * (gpu_weight * WHOLE_NODE // largest[gpu])
    return costs


def _ownership(state: State, project: str) -> Integers:
    """A project's own nodes first, and those where it would be a guest last."""
    key = _ownership, project
    if key not in state.memo:
        steps = [{project: 0, None: 1}.get(node.settings.owner, 2) for node in state.table.nodes]
        state.memo[key] = np.array(steps, np.int64)
    return state.memo[key]
