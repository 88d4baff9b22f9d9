"""What each running job takes of each node, and until when, as flat arrays for planning ahead."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..domain.lazy import lazy

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_FIRST_SIZE = 64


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


class Holdings:
    """An entry for each job and node; a spare entry has job id 0. Changes wait until someone looks."""

    def __init__(self, rows: int) -> None:
        self.job_ids: Integers = np.zeros(0, np.int64)
        self.columns: Integers = np.zeros(0, np.int64)
        self.ends: Integers = np.zeros(0, np.int64)
        self.amounts: Integers = np.zeros((rows, 0), np.int64)
        self._entries: dict[int, list[int]] = {}
        self._spare: list[int] = []
        self._added: dict[int, tuple[Usage, int]] = {}
        self._removed: list[int] = []

    def add(self, job_id: int, usage: Usage, end: int) -> None:
        self._added[job_id] = usage, end

    def remove(self, job_id: int) -> None:
        if self._added.pop(job_id, None) is None:
            self._removed += self._entries.pop(job_id)

    def catch_up(self) -> None:
        if self._removed:
            self.job_ids[self._removed] = 0
            self._spare += self._removed
            self._removed = []
        for job_id, (usage, end) in self._added.items():
            size = len(usage.columns)
            if size > len(self._spare):
                self._grow(size)
            entries = self._entries[job_id] = self._spare[-size:]
            del self._spare[-size:]
            where = entries if size > 1 else slice(entries[0], entries[0] + 1)
            self.job_ids[where], self.ends[where] = job_id, end
            self.columns[where], self.amounts[:, where] = usage.columns, usage.amounts
        self._added.clear()

    def _grow(self, wanted: int) -> None:
        size = len(self.job_ids)
        more = max(size // 2, wanted, _FIRST_SIZE)
        self._spare += range(size, size + more)
        self.job_ids, self.columns, self.ends = (
            np.pad(array, (0, more)) for array in (self.job_ids, self.columns, self.ends)
        )
        self.amounts = np.pad(self.amounts, ((0, 0), (0, more)))
