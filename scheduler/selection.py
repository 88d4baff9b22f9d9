"""Chooses the nodes for a job's allocations, given how many fit on each and which are preferred."""

import numpy as np

from ..domain.amounts import MODEL_ATTRIBUTE
from ..domain.constraints import DISTINCT_PROPERTY, SAME_PROPERTY
from ..projections.node_table import Integers
from .demand import Demand

# Pairs of a node's column and the number of allocations that go there.
Choice = list[tuple[int, int]]

_WORST = np.iinfo(np.int64).max


def select(
    demand: Demand, slots: Integers, model_caps: list[int] | None, costs: Integers | None = None
) -> Choice | None:
    """Fills the cheapest nodes first, and the older of two that cost the same. None if it does not fit."""
    count, classes = demand.spec.count, demand.table.classes
    if model_caps is not None:
        slots = np.minimum(slots, np.array(model_caps, np.int64)[classes.grouped_by(MODEL_ATTRIBUTE)[1]])
    if count == 1:
        if not len(slots):
            return None
        best = int(slots.argmax() if costs is None else np.where(slots, costs, _WORST).argmin())
        return [(best, 1)] if slots[best] else None
    if slots.sum() < count:
        return None
    columns = np.flatnonzero(slots)
    if costs is not None:
        columns = columns[costs[columns].argsort(kind="stable")]
    for group in _groups_to_stay_within(demand, columns, slots):
        if choice := _fill(demand, group, slots, model_caps):
            return choice
    return None


def _groups_to_stay_within(demand: Demand, columns: Integers, slots: Integers) -> list[Integers]:
    """The sets of nodes that `same_property` allows, the tightest fit first."""
    groups = [columns]
    for rule in demand.gang_rules:
        if rule.operator == SAME_PROPERTY:
            value = demand.table.classes.grouped_by(rule.attribute)[1]
            groups = [
                group[value[group] == one] for group in groups for one in dict.fromkeys(value[group].tolist())
            ]
    if len(groups) == 1:
        return groups
    sized = [(int(slots[group].sum()), index) for index, group in enumerate(groups)]
    return [groups[index] for size, index in sorted(sized) if size >= demand.spec.count]


def _fill(demand: Demand, columns: Integers, slots: Integers, model_caps: list[int] | None) -> Choice | None:
    classes = demand.table.classes
    caps: list[tuple[Integers, list[int]]] = []
    if model_caps is not None:
        caps.append((classes.grouped_by(MODEL_ATTRIBUTE)[1], model_caps.copy()))
    for rule in demand.gang_rules:
        if rule.operator == DISTINCT_PROPERTY:
            values, value_of = classes.grouped_by(rule.attribute)
            caps.append((value_of, [int(rule.value or 1)] * len(values)))
    wanted = demand.spec.count
    if not caps:
        columns = columns[:wanted]
    choice: Choice = []
    for column, fitting in zip(columns.tolist(), slots[columns].tolist(), strict=True):
        taken = (
            min(wanted, fitting, *(left[value_of[column]] for value_of, left in caps))
            if caps
            else min(wanted, fitting)
        )
        if taken:
            choice.append((column, taken))
            for value_of, left in caps:
                left[value_of[column]] -= taken
            if not (wanted := wanted - taken):
                return choice
    return None
