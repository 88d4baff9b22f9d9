"""Nodes, the shared pool, and the cluster at a glance."""

from collections import Counter

from ...domain.amounts import GPU, ONE, add, from_thousandths, to_numbers
from ...domain.job_events import LIVE, JobState
from ...domain.node import Node
from ...domain.times import to_datetime
from ...projections.state import State
from ...service.moment import Moment
from ..schemas.cluster import GpuView, NodeView, PoolView, StatusView
from .common import time_or_none
from .viewer import Viewer


def node_view(moment: Moment, node: Node) -> NodeView:
    jobs = moment.state.index.held_on(node.name)
    used: dict[str, int] = {}
    devices: Counter[int] = Counter()
    for job in jobs:
        for allocation in job.run.allocations if job.run else ():
            if allocation.node == node.name:
                add(used, job.spec.resources)
                devices.update({index: min(job.spec.resources[GPU], ONE) for index in allocation.gpus})
    return NodeView(
        name=node.name,
        resources=to_numbers(node.settings.resources),
        attributes=node.settings.attributes,
        address=node.settings.address,
        owner=node.settings.owner,
        state=node.state.value,
        has_agent=node.agent_digest is not None,
        drain_deadline=time_or_none(node.drain_deadline),
        reservation=_reservation_on(moment.state, node.name),
        used=to_numbers(used),
        gpus=[
            GpuView(index=index, amount=from_thousandths(amount)) for index, amount in sorted(devices.items())
        ],
        jobs=[job.job_id for job in jobs],
    )


def pool_view(moment: Moment) -> PoolView:
    pool = moment.state.pool
    nothing = dict.fromkeys(sorted(pool.installed), 0)
    stretched = {name: pool.settings.stretch(name, amount) for name, amount in pool.capacity.items()}
    return PoolView(
        enabled=pool.settings.enabled,
        overcommit={name: from_thousandths(ratio) for name, ratio in pool.settings.overcommit.items()},
        capacity=to_numbers(nothing | stretched),
        promised=to_numbers(dict(sorted(pool.promised.items()))),
        overpromised=to_numbers(dict(sorted(pool.overpromised.items()))),
        size=to_numbers(nothing | pool.size),
        used=to_numbers(dict(sorted(pool.used.items()))),
        lent=to_numbers(dict(sorted(pool.lent.items()))),
        borrowed=to_numbers(dict(sorted(pool.borrowed.items()))),
    )


def status_view(moment: Moment, viewer: Viewer) -> StatusView:
    state = moment.state
    return StatusView(
        position=state.position,
        time=to_datetime(moment.now),
        projects=len(state.projects),
        nodes=dict(Counter(node.state.value for node in state.nodes.values())),
        jobs={one.value: count for one in JobState if one in LIVE and (count := state.index.in_state[one])},
        pool=pool_view(moment),
        scheduler_enabled=state.policy.enabled,
    )


def _reservation_on(state: State, node: str) -> str | None:
    held = (one for one in state.reservations.values() if one.current and node in one.settings.nodes)
    return next(held).name if state.reserved_now[node] else None
