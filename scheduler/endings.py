"""The ends of the running jobs on each node, in order, kept from one pass to the next."""

from array import array
from collections.abc import Callable, Sequence

import numpy as np

from ..domain.times import HORIZON
from ..projections.holdings import Held, Integers, Mask
from ..projections.node_table import NodeTable

# The end of the entry with which a block begins.
BEFORE_ALL = -HORIZON


class Endings:
    """Flat arrays with a block for each node: an entry that frees nothing, then one for each job by its end.

    `freed` is all that the node has got back by then. A block that changes is written anew after the rest,
    and the arrays are packed again when they are full. Outside the blocks, every job id is 0.
    """

    def __init__(self, table: NodeTable) -> None:
        self._table, self._changes = table, table.holdings.watch(Endings)
        self.firsts: Integers = np.zeros(0, np.int64)
        self.sizes: Integers = np.zeros(0, np.int64)
        self.ends: Integers = np.zeros(0, np.int64)
        self.freed: Integers = np.zeros((table.devices.stop, 0), np.int64)
        self._job_ids: Integers = np.zeros(0, np.int64)
        self._columns: Integers = np.zeros(0, np.int64)
        self._used = 0

    def entries_of(self, columns: Integers) -> Integers:
        """The blocks of these nodes, one after another."""
        sizes = self.sizes[columns]
        return np.arange(int(sizes.sum())) + (self.firsts[columns] - (sizes.cumsum() - sizes)).repeat(sizes)

    def amounts(self, entries: Integers) -> Integers:
        """What each of these frees by itself. None may be the first of its block."""
        return self.freed.take(entries, axis=1) - self.freed.take(entries - 1, axis=1)

    def last_where(self, holds: Callable[[Integers], Mask]) -> Integers:
        """Bisects all blocks at once, for a test that holds up to some entry. Each first entry passes."""
        found, lasts = self.firsts, self.firsts + self.sizes - 1
        for power in reversed(range((int(self.sizes.max(initial=1)) - 1).bit_length())):
            tried = np.minimum(found + (1 << power), lasts)
            found = found + (tried - found) * holds(tried)
        return found

    def endless_after(self, job_id: int) -> tuple[Integers, Integers, Integers]:
        """The ids, columns and amounts of the younger jobs that have no time limit."""
        entries = np.flatnonzero(
            (self._job_ids[: self._used] > job_id) & (self.ends[: self._used] == HORIZON)
        )
        return self._job_ids[entries], self._columns[entries], self.amounts(entries)

    def catch_up(self) -> None:
        changes, held, known = self._changes, self._table.holdings.held, len(self.firsts)
        joined = np.arange(known, len(self._table.nodes))
        if not (changes or len(joined)):
            return
        if len(joined):
            self.firsts, self.sizes = (np.pad(one, (0, len(joined))) for one in (self.firsts, self.sizes))
        new_ids = [job_id for job_id in changes if job_id in held]
        new = [held[job_id] for job_id in new_ids]
        new_columns, new_ends, new_amounts = flatten(new, len(self.freed))
        left = [column for before in changes.values() if before for column in before[0].takes]
        touched = np.unique(np.concatenate([joined, new_columns, np.array(left, np.int64)]))
        old = self.entries_of(touched)
        old_ids: list[int] = self._job_ids[old].tolist()
        kept = old[[place for place, job_id in enumerate(old_ids) if job_id and job_id not in changes]]
        owners = np.array(new_ids, np.int64).repeat([len(usage.takes) for usage, _ in new])
        nothing = np.zeros((len(self.freed), len(touched)), np.int64)
        job_ids = np.concatenate([nothing[0], self._job_ids[kept], owners])
        columns = np.concatenate([touched, self._columns[kept], new_columns])
        ends = np.concatenate([nothing[0] + BEFORE_ALL, self.ends[kept], new_ends])
        amounts = np.concatenate([nothing, self.amounts(kept), new_amounts], axis=1)
        self._job_ids[old], self.sizes[touched] = 0, 0
        order = np.lexsort((ends, columns))
        columns = columns[order]
        place = self._make_room(len(order))
        self._job_ids[place], self._columns[place], self.ends[place] = job_ids[order], columns, ends[order]
        self.freed[:, place] = running_totals(amounts.take(order, axis=1), columns)
        firsts = columns.searchsorted(touched)
        self.firsts[touched] = place.start + firsts
        self.sizes[touched] = columns.searchsorted(touched, "right") - firsts
        changes.clear()

    def _make_room(self, wanted: int) -> slice:
        if self._used + wanted > len(self.ends):
            live = self.entries_of(np.arange(len(self.firsts)))
            self._used, self.firsts = len(live), self.sizes.cumsum() - self.sizes
            spare = wanted + max(1024, (len(live) + wanted) // 2)
            self._job_ids, self._columns, self.ends = (
                np.pad(one[live], (0, spare)) for one in (self._job_ids, self._columns, self.ends)
            )
            self.freed = np.pad(self.freed.take(live, axis=1), ((0, 0), (0, spare)))
        self._used += wanted
        return slice(self._used - wanted, self._used)


def endings_of(table: NodeTable) -> Endings:
    watchers = table.holdings.watchers
    endings = watchers.pop(Endings, None) or Endings(table)
    endings.catch_up()
    watchers[Endings] = endings
    return endings


def flatten(held: Sequence[Held], rows: int) -> tuple[Integers, Integers, Integers]:
    """The column, end and amounts of an entry for each job and node."""
    columns: list[int] = []
    ends: list[int] = []
    amounts = array("q", bytes(8 * rows * sum(len(usage.takes) for usage, _ in held)))
    for usage, end in held:
        for column, needs in usage.takes.items():
            first = rows * len(columns)
            for row, amount in needs:
                amounts[first + row] = amount
            columns.append(column)
            ends.append(end)
    by_row = np.frombuffer(amounts, np.int64).reshape(-1, rows).T
    return np.array(columns, np.int64), np.array(ends, np.int64), by_row


def running_totals(amounts: Integers, columns: Integers) -> Integers:
    """Sums along each row, starting afresh with each node. `columns` is sorted."""
    totals = amounts.cumsum(axis=1)
    if len(columns) and columns[0] != columns[-1]:
        totals -= (totals - amounts).take(columns.searchsorted(columns), axis=1)
    return totals
