"""What each limit gets back as running jobs end, kept in order from one pass to the next."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Hashable, Mapping
from itertools import accumulate

from ..domain.amounts import add
from ..domain.job import Job
from ..domain.times import HORIZON
from ..projections.state import State
from .rooms import Draw, Limit, debits_of

_PAGE_SIZE = 512

# An end, a job's id, and its debit.
_Refund = tuple[int, int, Mapping[str, int]]


class Refunds:
    """Those of one limit, in pages that know their totals, so that a sum need not visit every job."""

    def __init__(self) -> None:
        self._pages: list[list[_Refund]] = [[]]
        self._totals: list[dict[str, int]] = [{}]
        # The end and id with which each page after the first begins.
        self._bounds: list[tuple[int, int]] = []
        # Running totals of a resource, over the pages (None) or within one. Any change empties it.
        self._sums: dict[tuple[str, int | None], list[int]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._pages[0]

    @property
    def last_end(self) -> int:
        """0 if there are none."""
        return self._pages[-1][-1][0] if self._pages[-1] else 0

    def total(self, resource: str) -> int:
        return self._running(resource, None)[-1]

    def add(self, end: int, job_id: int, amounts: Mapping[str, int]) -> None:
        number = bisect_right(self._bounds, (end, job_id))
        page, total = self._pages[number], self._totals[number]
        insort(page, (end, job_id, amounts))
        add(total, amounts)
        self._sums.clear()
        if len(page) > _PAGE_SIZE:
            later, later_total = page[_PAGE_SIZE // 2 :], dict[str, int]()
            del page[_PAGE_SIZE // 2 :]
            for _, _, moved in later:
                add(later_total, moved)
            add(total, later_total, -1)
            self._pages.insert(number + 1, later)
            self._totals.insert(number + 1, later_total)
            self._bounds.insert(number, later[0][:2])

    def remove(self, end: int, job_id: int) -> None:
        number = bisect_right(self._bounds, (end, job_id))
        page = self._pages[number]
        add(self._totals[number], page.pop(bisect_left(page, (end, job_id)))[2], -1)
        self._sums.clear()
        if self._bounds and not page:
            del self._pages[number], self._totals[number], self._bounds[max(number - 1, 0)]

    def total_by(self, resource: str, time: int) -> int:
        """All that is back once the jobs that end at that time have."""
        number = bisect_left(self._bounds, (time + 1,))
        place = bisect_left(self._pages[number], (time + 1,))
        return self._running(resource, None)[number] + self._running(resource, number)[place]

    def time_of(self, resource: str, total: int) -> int:
        """When so much is back, which must be more than nothing. HORIZON if it never is."""
        before = self._running(resource, None)
        if (number := bisect_left(before, total) - 1) == len(self._pages):
            return HORIZON
        return self._pages[number][bisect_left(self._running(resource, number), total - before[number]) - 1][
            0
        ]

    def _running(self, resource: str, number: int | None) -> list[int]:
        if (sums := self._sums.get((resource, number))) is None:
            if number is None:
                amounts = [total.get(resource, 0) for total in self._totals]
            else:
                amounts = [refund[2].get(resource, 0) for refund in self._pages[number]]
            sums = self._sums[resource, number] = list(accumulate(amounts, initial=0))
        return sums


class _Books:
    """The refunds of every limit. A job's debits depend on settings, so a change of those is looked into."""

    def __init__(self, state: State) -> None:
        self.of_limit: dict[Limit, Refunds] = {}
        self._holdings = state.table.holdings
        self._changes = self._holdings.watch()
        self._entered: dict[int, tuple[int, list[Draw]]] = {}
        self._debits: dict[Hashable, list[Draw]] = {}
        self._version = state.settings_version
        self._rules, self._counted = _rules(state), state.pool.counted_nodes.copy()

    def catch_up(self, state: State) -> None:
        if self._version != state.settings_version:
            self._follow_settings(state)
        for job_id in self._changes:
            if entered := self._entered.pop(job_id, None):
                self._strike(job_id, *entered)
            if (held := self._holdings.held.get(job_id)) and held[1] < HORIZON:
                self._enter(job_id, held[1], self._debits_of(state, state.jobs[job_id]))
        self._changes.clear()

    def _follow_settings(self, state: State) -> None:
        """Nodes come and go all the time, and that touches only the jobs on them."""
        rules, counted = _rules(state), state.pool.counted_nodes
        if rules == self._rules:
            stale = [
                job_id for node in counted ^ self._counted for job_id in state.index.on_node.get(node, ())
            ]
        else:
            stale = list(self._entered)
            self._debits.clear()
        for job_id in stale:
            self._changes.setdefault(job_id, self._holdings.held.get(job_id))
        self._version, self._rules, self._counted = state.settings_version, rules, counted.copy()

    def _enter(self, job_id: int, end: int, debits: list[Draw]) -> None:
        self._entered[job_id] = end, debits
        for draw in debits:
            if (refunds := self.of_limit.get(draw.limit)) is None:
                refunds = self.of_limit[draw.limit] = Refunds()
            refunds.add(end, job_id, draw.amounts)

    def _strike(self, job_id: int, end: int, debits: list[Draw]) -> None:
        for draw in debits:
            refunds = self.of_limit[draw.limit]
            refunds.remove(end, job_id)
            if refunds.is_empty:
                del self.of_limit[draw.limit]

    def _debits_of(self, state: State, job: Job) -> list[Draw]:
        """Jobs that are alike share one list, which saves both time and memory."""
        spec, run, counted = job.spec, job.run, self._counted
        assert run is not None
        if len(run.allocations) > 1:
            return debits_of(state, spec, run.tier, run.allocations)
        (place,) = run.allocations
        array = spec.array.array_id if spec.array and spec.array.max_running else None
        who = spec.project, spec.user, spec.queue, array, spec.preemptible, run.tier
        key = *who, place.model, place.node in counted, *spec.resources.items()
        if (debits := self._debits.get(key)) is None:
            if len(self._debits) > len(self._entered) + _PAGE_SIZE:
                self._debits.clear()
            debits = self._debits[key] = debits_of(state, spec, run.tier, run.allocations)
        return debits


def refunds_of(state: State, limit: Limit) -> Refunds:
    """Good until the state changes."""
    watchers = state.table.holdings.watchers
    if (books := watchers.get(_Books)) is None:
        books = watchers[_Books] = _Books(state)
    books.catch_up(state)
    return books.of_limit.get(limit) or Refunds()


def _rules(state: State) -> object:
    """All the settings that `debits_of` reads, but for which nodes count in the pool."""
    projects = {name: project.settings for name, project in state.projects.items()}
    capped = {name for name, queue in state.queues.items() if queue.settings.max_running_per_user is not None}
    return projects, capped, bool(state.pool.lendable)
