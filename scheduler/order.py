"""The order in which waiting jobs are weighed."""

import heapq
from collections.abc import Callable, Iterator, Sequence

from ..domain.amounts import add
from ..domain.job import Job
from ..domain.job_spec import JobSpec
from ..domain.queue import Order
from ..domain.times import HORIZON, HOUR, SECOND
from ..projections.fair_share import dominant_part
from ..projections.state import State
from .demand import Demand

_SCORE_OF_A_CLUSTER_SECOND = 10**15


class Turn:
    """A lane as a pass goes through it. Whoever is handed one must `advance` or `close` it."""

    __slots__ = ("demand", "is_blocked", "is_open", "job_id", "job_ids", "place")

    def __init__(self, demand: Demand, job_ids: Sequence[int]) -> None:
        self.demand, self.job_ids = demand, job_ids
        self.place, self.job_id = 0, job_ids[0]
        self.is_open, self.is_blocked = True, False

    def advance(self) -> None:
        self.place += 1
        self.is_open = self.place < len(self.job_ids)
        if self.is_open:
            self.job_id = self.job_ids[self.place]

    def close(self) -> None:
        self.is_open = False


class Shares:
    """Fair-share scores in one pass; the lower goes first. Work counts as if held for one more hour."""

    def __init__(self, state: State, now: int) -> None:
        self._state, self._now = state, now
        self._granted: dict[tuple[str, str], dict[str, int]] = {}
        self._scores: dict[tuple[str, str], int] = {}

    def grant(self, spec: JobSpec) -> None:
        for account in ((spec.project, ""), (spec.project, spec.user)):
            add(self._granted.setdefault(account, {}), spec.resources, spec.count * (HOUR // SECOND))
            self._scores.pop(account, None)

    def score(self, project: str, user: str = "") -> int:
        """Use of the dominant resource, for the project's share. Users of a project have equal shares."""
        if (score := self._scores.get((project, user))) is None:
            state = self._state
            use = state.fair_share.use(project, user, self._now, HOUR)
            for resource, amount in self._granted.get((project, user), {}).items():
                use[resource] = use.get(resource, 0) + amount
            seconds = dominant_part(use, state.declared)
            score = int(seconds * _SCORE_OF_A_CLUSTER_SECOND) // state.projects[project].settings.share
            self._scores[project, user] = score
        return score


class Line:
    """Queue priority, then job priority, then the queue's order, then submission.

    Keys of different orders cannot be compared, so where such queues tie, the order whose first job is the
    oldest goes first as a whole.
    """

    def __init__(self, now: int, shares: Shares, job_of: Callable[[int], Job]) -> None:
        self._now, self._shares, self._job_of = now, shares, job_of

    def through(self, turns: list[Turn]) -> Iterator[Turn]:
        if len(turns) == 1:
            while turns[0].is_open:
                yield turns[0]
            return
        bands: dict[tuple[int, int], dict[Order, list[Turn]]] = {}
        for turn in turns:
            bands.setdefault(turn.demand.band, {}).setdefault(turn.demand.queue.order, []).append(turn)
        for _, orders in sorted(bands.items()):
            strands = [
                self._by_fair_share(turns) if order is Order.FAIR_SHARE else self._by_key(turns, order)
                for order, turns in orders.items()
            ]
            for first, rest in sorted(((next(one), one) for one in strands), key=lambda pair: pair[0].job_id):
                yield first
                yield from rest

    def _by_key(self, turns: list[Turn], order: Order) -> Iterator[Turn]:
        key = self._wfp if order is Order.WFP else _KEYS[order]
        heap = [(key(turn), turn.job_id, turn) for turn in turns]
        heapq.heapify(heap)
        while heap:
            turn = heapq.heappop(heap)[2]
            yield turn
            if turn.is_open:
                heapq.heappush(heap, (key(turn), turn.job_id, turn))

    def _by_fair_share(self, turns: list[Turn]) -> Iterator[Turn]:
        lanes: dict[tuple[str, str], list[tuple[int, Turn]]] = {}
        for turn in turns:
            lanes.setdefault((turn.demand.spec.project, turn.demand.spec.user), []).append(
                (turn.job_id, turn)
            )

        def key(account: tuple[str, str]) -> tuple[int, int, int, tuple[str, str]]:
            return self._shares.score(account[0]), self._shares.score(*account), lanes[account][0][0], account

        for waiting in lanes.values():
            heapq.heapify(waiting)
        accounts = sorted(map(key, lanes))
        while accounts:
            # Scores only rise within a pass, so a stale one needs mending only when it comes to the top.
            account = accounts[0][3]
            if (current := key(account)) != accounts[0]:
                heapq.heapreplace(accounts, current)
                continue
            turn = heapq.heappop(lanes[account])[1]
            yield turn
            if turn.is_open:
                heapq.heappush(lanes[account], (turn.job_id, turn))
            if not lanes[account]:
                heapq.heappop(accounts)

    def _wfp(self, turn: Turn) -> int:
        waited = self._now - self._job_of(turn.job_id).submitted_at
        return -(waited**2 * turn.demand.size * SECOND // _time_limit(turn) ** 2)


def _time_limit(turn: Turn) -> int:
    return (turn.demand.terms or turn.demand.offered)[-1].time_limit or HORIZON


_KEYS: dict[Order, Callable[[Turn], int]] = {
    Order.FIFO: lambda turn: 0,
    Order.LARGEST_FIRST: lambda turn: -turn.demand.size,
    Order.SMALLEST_FIRST: lambda turn: turn.demand.size,
    Order.LONGEST_FIRST: lambda turn: -_time_limit(turn),
    Order.SHORTEST_FIRST: _time_limit,
}
