"""What each limit gets back as running jobs end, kept in order from one pass to the next."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import accumulate

from ..domain.amounts import add
from ..domain.job import Job, Run
from ..domain.times import HORIZON
from ..projections.state import State
from .rooms import Draw, Limit, debits_of

_PAGE_SIZE = 512
_SPARE_DEBITS = 1000

_Amounts = Mapping[str, int]


class Refunds:
    """Those of one limit, by time. They are in pages that know their totals, so no sum visits every job."""

    def __init__(self, by_end: Mapping[int, _Amounts]) -> None:
        ends, size = sorted(by_end), _PAGE_SIZE // 2
        self._ends = [ends[first : first + size] for first in range(0, len(ends), size)] or [[]]
        self._amounts = [[by_end[end] for end in page] for page in self._ends]
        # Where each page after the first begins.
        self._bounds = [page[0] for page in self._ends[1:]]
        # For each resource that has been asked about, the total of each page.
        self._totals: dict[str, list[int]] = {}
        # Running totals of a resource, over the pages (None) or within one. Any change empties it.
        self._sums: dict[tuple[str, int | None], list[int]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._ends[0]

    @property
    def last_end(self) -> int:
        """0 if there are none."""
        return self._ends[-1][-1] if self._ends[-1] else 0

    def count(self, end: int, amounts: _Amounts, sign: int) -> None:
        """Adds a refund (1), or takes out one that was added (-1)."""
        number = bisect_right(self._bounds, end)
        ends, page = self._ends[number], self._amounts[number]
        place = bisect_left(ends, end)
        if place == len(ends) or ends[place] != end:
            ends.insert(place, end)
            page.insert(place, amounts)
        elif rest := _sum(page[place], amounts, sign):
            page[place] = rest
        else:
            del ends[place], page[place]
        for resource, totals in self._totals.items():
            totals[number] += sign * amounts.get(resource, 0)
        self._sums.clear()
        if len(ends) > _PAGE_SIZE:
            self._split(number)
        elif self._bounds and not ends:
            del self._ends[number], self._amounts[number], self._bounds[max(number - 1, 0)]
            for totals in self._totals.values():
                del totals[number]

    def total(self, resource: str) -> int:
        return self._running(resource, None)[-1]

    def total_by(self, resource: str, time: int) -> int:
        """All that is back once the jobs that end at that time have."""
        number = bisect_right(self._bounds, time)
        place = bisect_right(self._ends[number], time)
        return self._running(resource, None)[number] + self._running(resource, number)[place]

    def time_of(self, resource: str, total: int) -> int:
        """When so much is back, which must be more than nothing. HORIZON if it never is."""
        before = self._running(resource, None)
        if (number := bisect_left(before, total) - 1) == len(self._ends):
            return HORIZON
        return self._ends[number][bisect_left(self._running(resource, number), total - before[number]) - 1]

    def _running(self, resource: str, number: int | None) -> list[int]:
        if (sums := self._sums.get((resource, number))) is None:
            if resource not in self._totals:
                self._totals[resource] = [sum(_each(page, resource)) for page in self._amounts]
            parts = self._totals[resource] if number is None else _each(self._amounts[number], resource)
            sums = self._sums[resource, number] = list(accumulate(parts, initial=0))
        return sums

    def _split(self, number: int) -> None:
        ends, page, half = self._ends[number], self._amounts[number], _PAGE_SIZE // 2
        self._ends[number : number + 1] = ends[:half], ends[half:]
        self._amounts[number : number + 1] = page[:half], page[half:]
        self._bounds.insert(number, ends[half])
        for resource, totals in self._totals.items():
            earlier = sum(_each(page[:half], resource))
            totals[number : number + 1] = earlier, totals[number] - earlier


def _each(page: list[_Amounts], resource: str) -> list[int]:
    return [amounts.get(resource, 0) for amounts in page]


def _sum(first: _Amounts, second: _Amounts, sign: int = 1) -> _Amounts:
    """A new mapping, since jobs that are alike share theirs."""
    total = dict(first)
    add(total, second, sign)
    return total


class _Books:
    """The refunds of every limit. A job's debits depend on settings, so a change of those is looked into."""

    def __init__(self, state: State) -> None:
        self.of_limit: dict[Limit, Refunds] = {}
        self._holdings = state.table.holdings
        self._changes = self._holdings.watch(_Books)
        self._entered: dict[int, tuple[int, list[Draw]]] = {}
        self._debits: dict[Hashable, list[Draw]] = {}
        self._version = state.settings_version
        self._common_rules, self._project_rules = _common_rules(state), _project_rules(state)
        self._counted: set[str] = state.pool.counted_nodes.copy()

    def catch_up(self, state: State) -> None:
        if self._version != state.settings_version:
            self._follow_settings(state)
        if not self._changes:
            return
        is_afresh, new = not self._entered, list[tuple[int, list[Draw]]]()
        for job_id in self._changes:
            if entered := self._entered.pop(job_id, None):
                self._count(*entered, -1)
            if (held := self._holdings.held.get(job_id)) and held[1] < HORIZON:
                entered = self._entered[job_id] = held[1], self._debits_of(state, state.jobs[job_id])
                new.append(entered)
        self._changes.clear()
        if is_afresh:
            self.of_limit = _sorted_at_once(new)
        else:
            for end, debits in new:
                self._count(end, debits, 1)

    def _follow_settings(self, state: State) -> None:
        """Nodes and projects change often, and that touches only their own jobs."""
        common, projects, counted = _common_rules(state), _project_rules(state), state.pool.counted_nodes
        stale = [job_id for node in counted ^ self._counted for job_id in state.index.on_node.get(node, ())]
        if common != self._common_rules:
            stale, self.of_limit, self._entered = list(self._entered), {}, {}
        for name, rules in projects.items():
            if rules != self._project_rules.get(name):
                stale += state.index.holding_in.get(name, ())
        for job_id in stale:
            self._changes.setdefault(job_id, self._holdings.held.get(job_id))
        self._version, self._counted, self._debits = state.settings_version, counted.copy(), {}
        self._common_rules, self._project_rules = common, projects

    def _count(self, end: int, debits: list[Draw], sign: int) -> None:
        for draw in debits:
            if (refunds := self.of_limit.get(draw.limit)) is None:
                refunds = self.of_limit[draw.limit] = Refunds({})
            refunds.count(end, draw.amounts, sign)
            if refunds.is_empty:
                del self.of_limit[draw.limit]

    def _debits_of(self, state: State, job: Job) -> list[Draw]:
        """Jobs that are alike share one list, which saves both time and memory."""
        spec, run, counted = job.spec, job.run, self._counted
        assert run is not None
        place = run.allocations[0]
        if len(run.allocations) > 1:
            return _debits(state, job, run)
        array = spec.array.array_id if spec.array and spec.array.max_running else None
        who = spec.project, spec.user, spec.queue, array, spec.preemptible, run.tier
        key = *who, place.model, place.node in counted, *spec.resources.items()
        if (debits := self._debits.get(key)) is None:
            if len(self._debits) > len(self._entered) + _SPARE_DEBITS:
                self._debits.clear()
            debits = self._debits[key] = _debits(state, job, run)
        return debits


def refunds_of(state: State, limit: Limit) -> Refunds:
    """Good until the state changes."""
    watchers = state.table.holdings.watchers
    books = watchers.pop(_Books, None) or _Books(state)
    books.catch_up(state)
    watchers[_Books] = books
    return books.of_limit.get(limit) or Refunds({})


def _debits(state: State, job: Job, run: Run) -> list[Draw]:
    return [draw for draw in debits_of(state, job.spec, run.tier, run.allocations) if draw.amounts]


def _sorted_at_once(entered: list[tuple[int, list[Draw]]]) -> dict[Limit, Refunds]:
    limits: dict[Limit, dict[int, _Amounts]] = defaultdict(dict)
    for end, debits in entered:
        for draw in debits:
            by_end = limits[draw.limit]
            by_end[end] = _sum(by_end[end], draw.amounts) if end in by_end else draw.amounts
    return {limit: Refunds(by_end) for limit, by_end in limits.items()}


def _common_rules(state: State) -> object:
    """With `_project_rules` and the nodes that count in the pool, all the settings that `debits_of` reads."""
    capped = {name for name, queue in state.queues.items() if queue.settings.max_running_per_user is not None}
    return capped, bool(state.pool.lendable)


def _project_rules(state: State) -> dict[str, object]:
    return {
        name: (project.settings.private, bool(project.settings.shared_limit), project.settings.lend)
        for name, project in state.projects.items()
    }
