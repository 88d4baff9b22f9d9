"""Puts into words and numbers what stops a job, now or for ever."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..domain.amounts import GPU, MODEL_ATTRIBUTE, MODEL_PREFIX, describe_amount, format_amount, to_number
from ..domain.node import NodeState
from ..domain.project import Tier
from ..domain.text import plural
from ..domain.times import format_duration, to_seconds
from ..projections.node_table import Integers
from ..projections.state import State
from .demand import Demand, Terms
from .rooms import Kind, Limit, Rooms
from .selection import select


class Reason(NamedTuple):
    """`facts` are the numbers in `message`, in the API's units."""

    code: str
    message: str
    facts: dict[str, object]


def tier_reasons(demand: Demand) -> Iterator[Reason]:
    """Why a tier that the job would accept is not open to it at all."""
    spec, project = demand.spec, demand.project
    offered = {terms.tier for terms in demand.offered}
    if spec.tier is Tier.PRIVATE and not offered:
        message = f"{project.name} has no private quota of {' or '.join(spec.resources)}."
        yield Reason("no_private_quota", message, {"project": project.name})
    if spec.tier is not Tier.PRIVATE and Tier.SHARED not in offered:
        asked, cap = spec.time_limit or 0, project.settings.max_lifetime or 0
        message = (
            f"A time_limit of {format_duration(asked)} is above the max_lifetime of {project.name}'s "
            f"shared jobs, {format_duration(cap)}."
        )
        yield Reason("max_lifetime", message, {"limit": to_seconds(cap), "asked": to_seconds(asked)})


def limit_reasons(
    state: State, demand: Demand, terms: Terms, rooms: Rooms, slots: Integers
) -> Iterator[Reason]:
    """The quotas and pool room that fall short. `slots` is how often the job fits on each node."""
    shortfalls = list(rooms.shortfalls(terms.draws))
    caps = demand.model_caps(terms, rooms)
    if caps and not any(resource == GPU for _, resource, _ in shortfalls):
        # Where no node has room anyway, ask whether the limits would allow it on empty ones.
        if select(demand, slots, None) is None:
            slots = demand.slots(demand.table.capacity, demand.suitable)
        if select(demand, slots, caps) is None:
            models, model_of = demand.table.classes.grouped_by(MODEL_ATTRIBUTE)
            indexes: list[int] = np.unique(model_of[slots > 0]).tolist()
            for index in indexes:
                shortfalls += rooms.shortfalls(demand.model_draws(terms, models[index], demand.spec.count))
    for limit, resource, asked in shortfalls:
        yield _shortfall(state, limit, resource, asked, rooms, terms.tier)


def _shortfall(state: State, limit: Limit, resource: str, asked: int, rooms: Rooms, tier: Tier) -> Reason:
    left = rooms[limit][resource]
    needs = f"this needs {format_amount(resource, asked)}"
    if limit.kind is Kind.POOL:
        size = max(0, left) if rooms.idle else state.pool.size.get(resource, 0)
        left = max(0, left)
        whole = describe_amount(resource, size)
        message = (
            f"The shared pool has {whole} at most; {needs}"
            if rooms.idle
            else f"The shared pool has {format_amount(resource, left)} of its {whole} free; {needs}"
        )
        if tier is Tier.PRIVATE:
            message += ", which its private quota does not bound"
    else:
        size = Rooms(state, idle=True)[limit][resource]
        quota = "private quota" if limit.kind is Kind.PRIVATE_QUOTA else "shared_limit"
        whole = describe_amount(resource, size) if resource != MODEL_PREFIX else "no GPUs without a model"
        used = format_amount(resource, size - left)
        message = (
            f"The {quota} of {limit.owner} is {whole}; {needs}"
            if rooms.idle or not size
            else f"{limit.owner} uses {used} of its {quota} of {whole}; {needs}"
        )
    numbers = {"limit": size, "used": size - left, "asked": asked}
    facts: dict[str, object] = {name: to_number(resource, amount) for name, amount in numbers.items()}
    return Reason(limit.kind.value, f"{message}.", {"resource": resource, **facts})


def node_reason(demand: Demand, room: Integers, *, idle: bool) -> Reason:
    """The funnel: how many nodes there are, and how many each test takes away from those left."""
    table, spec = demand.table, demand.spec
    left = ~table.in_state[NodeState.REMOVED]
    total = int(left.sum())
    if not total:
        return Reason("no_nodes", "The cluster has no nodes. Add some with `tenure apply`.", {"nodes": 0})
    tests = list(demand.filters())
    if not idle:
        tests += [(f"are {state}", ~table.in_state[state]) for state in (NodeState.DRAINING, NodeState.DOWN)]
    for name, amount in spec.resources.items():
        if name in table.row:
            enough = demand.device_slots(room) > 0 if name == GPU else room[table.row[name]] >= amount
            tests.append((f"lack {describe_amount(name, amount)}", enough))
    removed: dict[str, int] = {}
    for verdict, passing in tests:
        if failing := int((left & ~passing).sum()):
            removed[verdict] = failing
        left = left & passing
    parts = [f"{failing:,} {_agree(verdict, failing)}" for verdict, failing in removed.items()]
    fitting = int(demand.slots(room, left).sum())
    if left.any():
        rules = " and ".join(map(str, demand.gang_rules))
        subject = "the rest have" if parts else "there is"
        rest = f"{subject} room for {fitting:,} of {plural(spec.count, 'allocation')}"
        parts.append(rest if fitting < spec.count else f"no set of the rest allows {rules or 'this job'}")
    message = f"{plural(total, 'node')} in all: {', '.join(parts)}."
    if idle:
        message += _largest_node(demand)
    facts: dict[str, object] = {"nodes": total, "removed": removed, "fitting": fitting, "asked": spec.count}
    return Reason("no_nodes" if idle or not demand.usable.any() else "nodes_full", message, facts)


def _largest_node(demand: Demand) -> str:
    for name, amount in demand.spec.resources.items():
        if name in demand.table.row and demand.suitable.any():
            most = int(demand.table.capacity[demand.table.row[name]][demand.suitable].max())
            if most < amount:
                return f" The most on one node is {describe_amount(name, most)}."
    return ""


def _agree(verdict: str, count: int) -> str:
    if count != 1:
        return verdict
    verb, _, rest = verdict.partition(" ")
    return f"{ {'are': 'is', 'have': 'has'}.get(verb, verb + 's') } {rest}"
