"""What each running job takes of each node, and until when."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..domain.lazy import lazy

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Pairs of a row of the node table and an amount.
Needs = Sequence[tuple[int, int]]


class Usage:
    """What a job takes of each of its nodes, by column. Most take a few cells, which numpy is slow at.

    As arrays, it takes `amounts[:, i]` on the node in column `columns[i]`.
    """

    def __init__(self, takes: dict[int, Needs], rows: int) -> None:
        self.takes, self._rows = takes, rows

    @classmethod
    def of_arrays(cls, columns: Integers, amounts: Integers) -> Self:
        by_node: list[list[int]] = amounts.T.tolist()
        needs = (list(enumerate(taken)) for taken in by_node)
        return cls(dict(zip(columns.tolist(), needs, strict=True)), len(amounts))

    @lazy
    def columns(self) -> Integers:
        return np.array(list(self.takes), np.int64)

    @lazy
    def amounts(self) -> Integers:
        amounts = np.zeros((self._rows, len(self.takes)), np.int64)
        for place, needs in enumerate(self.takes.values()):
            for row, amount in needs:
                amounts[row, place] = amount
        return amounts

    def fits_in(self, room: Integers) -> bool:
        for column, needs in self.takes.items():
            for row, amount in needs:
                if amount > room.item(row, column) and amount > 0:
                    return False
        return True

    def add_to(self, room: Integers, sign: int) -> None:
        for column, needs in self.takes.items():
            for row, amount in needs:
                room[row, column] = room.item(row, column) + sign * amount


# What a job takes, and when it will have given it back.
Held = tuple[Usage, int]
# For each job that has changed since someone last looked, what it held then.
Changes = dict[int, Held | None]


class Holdings:
    """Whoever keeps something that is worked out from these can `watch` them, and mend it when next asked."""

    def __init__(self) -> None:
        self.held: dict[int, Held] = {}
        # One for each job and node.
        self.entries = 0
        # The scheduler keeps its watchers here, so that they last as long as what they watch.
        # It takes one out to mend it, so that a fault halfway leaves none behind.
        self.watchers: dict[type, Any] = {}
        self._changes: dict[type, Changes] = {}

    def add(self, job_id: int, usage: Usage, end: int) -> None:
        self.held[job_id] = usage, end
        self.entries += len(usage.takes)
        for changes in self._changes.values():
            changes.setdefault(job_id, None)

    def remove(self, job_id: int) -> None:
        before = self.held.pop(job_id)
        self.entries -= len(before[0].takes)
        for changes in self._changes.values():
            if changes.setdefault(job_id, before) is None:
                del changes[job_id]

    def watch(self, watcher: type) -> Changes:
        """At first every job is new. The watcher clears what it has dealt with."""
        self._changes[watcher] = dict.fromkeys(self.held)
        return self._changes[watcher]
