"""Chooses the nodes for a job's allocations, given how many fit on each and which are preferred."""

import heapq
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..domain.amounts import MODEL_ATTRIBUTE
from ..domain.constraints import DISTINCT_PROPERTY, SAME_PROPERTY
from ..projections.holdings import Integers
from .footprint import Footprint

# Pairs of a node's column and the number of allocations that go there.
Choice = list[tuple[int, int]]

_WORST = np.iinfo(np.int64).max


class Ranking(NamedTuple):
    """A cost for each node. A gang may be dealt evenly over the values of an attribute, or over nodes."""

    costs: Integers
    spread_over: str | None = None
    spread_over_nodes: bool = False


class _Cap(NamedTuple):
    """How many more allocations may go to the nodes of each value."""

    value_of: Integers
    left: list[int]


def select(
    footprint: Footprint, slots: Integers, model_caps: list[int] | None, ranking: Ranking | None = None
) -> Choice | None:
    """Fills the cheapest nodes first, and the older of two that cost the same. None if it does not fit."""
    count, classes = footprint.count, footprint.table.classes
    if model_caps is not None:
        slots = np.minimum(slots, np.array(model_caps, np.int64)[classes.grouped_by(MODEL_ATTRIBUTE)[1]])
    if count == 1:
        if not len(slots):
            return None
        best = int(slots.argmax() if ranking is None else np.where(slots, ranking.costs, _WORST).argmin())
        return [(best, 1)] if slots[best] else None
    if slots.sum() < count:
        return None
    columns = np.flatnonzero(slots)
    if ranking is not None:
        columns = columns[ranking.costs[columns].argsort(kind="stable")]
    for group in _groups_to_stay_within(footprint, columns, slots):
        if ranking and (ranking.spread_over or ranking.spread_over_nodes):
            offers = _deal(footprint, group, slots, ranking)
            if choice := _fill(count, offers, _caps(footprint, model_caps)):
                return choice
        caps = _caps(footprint, model_caps)
        group = group if caps else group[:count]
        if choice := _fill(count, zip(group.tolist(), slots[group].tolist(), strict=True), caps):
            return choice
    return None


def _groups_to_stay_within(footprint: Footprint, columns: Integers, slots: Integers) -> list[Integers]:
    """The sets of nodes that `same_property` allows, the tightest fit first."""
    groups = [columns]
    for rule in footprint.gang_rules:
        if rule.operator == SAME_PROPERTY:
            value = footprint.table.classes.grouped_by(rule.attribute)[1]
            groups = [
                group[value[group] == one] for group in groups for one in dict.fromkeys(value[group].tolist())
            ]
    if len(groups) == 1:
        return groups
    sized = [(int(slots[group].sum()), index) for index, group in enumerate(groups)]
    return [groups[index] for size, index in sorted(sized) if size >= footprint.count]


def _caps(footprint: Footprint, model_caps: list[int] | None) -> list[_Cap]:
    classes = footprint.table.classes
    caps = [] if model_caps is None else [_Cap(classes.grouped_by(MODEL_ATTRIBUTE)[1], model_caps.copy())]
    for rule in footprint.gang_rules:
        if rule.operator == DISTINCT_PROPERTY:
            values, value_of = classes.grouped_by(rule.attribute)
            caps.append(_Cap(value_of, [int(rule.value or 1)] * len(values)))
    return caps


def _deal(
    footprint: Footprint, columns: Integers, slots: Integers, ranking: Ranking
) -> Iterator[tuple[int, int]]:
    """Offers one slot at a time, from the value that has been offered least."""
    value_of = footprint.table.classes.grouped_by(ranking.spread_over or "")[1]
    hands: dict[int, deque[int]] = {}
    for column, value in zip(columns.tolist(), value_of[columns].tolist(), strict=True):
        hands.setdefault(value, deque()).append(column)
    left: list[int] = slots.tolist()
    turns = [(0, place, hand) for place, hand in enumerate(hands.values())]
    while turns:
        dealt, place, hand = heapq.heappop(turns)
        column = hand.popleft()
        yield column, 1
        left[column] -= 1
        if left[column]:
            (hand.append if ranking.spread_over_nodes else hand.appendleft)(column)
        if hand:
            heapq.heappush(turns, (dealt + 1, place, hand))


def _fill(wanted: int, offers: Iterator[tuple[int, int]], caps: list[_Cap]) -> Choice | None:
    choice: Counter[int] = Counter()
    for column, fitting in offers:
        taken = min(wanted, fitting)
        for value_of, left in caps:
            taken = min(taken, left[value_of.item(column)])
        if taken:
            choice[column] += taken
            for value_of, left in caps:
                left[value_of.item(column)] -= taken
            if not (wanted := wanted - taken):
                return list(choice.items())
    return None
