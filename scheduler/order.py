"""The order in which waiting jobs are weighed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush, heapreplace
from itertools import groupby

from ..domain.amounts import add
from ..domain.job import Job
from ..domain.job_spec import JobSpec
from ..domain.queue import Order
from ..domain.times import HORIZON, HOUR, SECOND
from ..projections.fair_share import dominant_part
from ..projections.state import State
from .demand import Demand, Strand

_SCORE_OF_A_CLUSTER_SECOND = 10**15

# A project and a user. The user "" is the project as a whole.
_Whose = tuple[str, str]


class Turn:
    """A lane as a pass goes through it. Whoever is handed one must `advance` or `close` it."""

    __slots__ = ("demand", "is_blocked", "is_open", "job_id", "job_ids", "place")

    def __init__(self, demand: Demand, job_ids: Sequence[int], place: int = 0) -> None:
        self.demand, self.job_ids = demand, job_ids
        self.place, self.job_id = place, job_ids[place]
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
        self._use: dict[_Whose, dict[str, float]] = {}
        self._granted: dict[_Whose, dict[str, int]] = {}
        self._scores: dict[_Whose, int] = {}
        # A pass with one user's jobs in it never asks for a score.
        self._uncounted: list[JobSpec] = []

    def grant(self, spec: JobSpec) -> None:
        self._uncounted.append(spec)

    def score(self, project: str, user: str = "") -> int:
        """Use of the dominant resource, for the project's share. Users of a project have equal shares."""
        while self._uncounted:
            self._count(self._uncounted.pop())
        if (score := self._scores.get(account := (project, user))) is None:
            state = self._state
            if (use := self._use.get(account)) is None:
                use = self._use[account] = state.fair_share.use(project, user, self._now, HOUR)
            if granted := self._granted.get(account):
                use = use.copy()
                for resource, amount in granted.items():
                    use[resource] = use.get(resource, 0) + amount
            seconds = dominant_part(use, state.declared)
            score = int(seconds * _SCORE_OF_A_CLUSTER_SECOND) // state.projects[project].settings.share
            self._scores[account] = score
        return score

    def _count(self, spec: JobSpec) -> None:
        for account in ((spec.project, ""), (spec.project, spec.user)):
            add(self._granted.setdefault(account, {}), spec.resources, spec.count * (HOUR // SECOND))
            self._scores.pop(account, None)


class Line:
    """Queue priority, then job priority, then the queue's order, then submission.

    Keys of different orders cannot be compared, so where such queues tie, the order whose first job is the
    oldest goes first as a whole.
    """

    def __init__(self, now: int, shares: Shares, job_of: Callable[[int], Job]) -> None:
        self._now, self._shares, self._job_of = now, shares, job_of

    def through(self, turns: list[Turn]) -> Iterator[Turn]:
        if len(turns) == 1:
            return _alone(turns[0])
        strands: dict[Strand, list[Turn]] = defaultdict(list)
        for turn in turns:
            strands[turn.demand.strand].append(turn)
        if len(strands) == 1:
            return self._in_order(turns)
        return self._by_band([strands[strand] for strand in sorted(strands)])

    def _by_band(self, strands: list[list[Turn]]) -> Iterator[Turn]:
        for _, band in groupby(strands, lambda turns: turns[0].demand.band):
            begun = [(next(rest), rest) for rest in map(self._in_order, band)]
            for first, rest in sorted(begun, key=lambda pair: pair[0].job_id):
                yield first
                yield from rest

    def _in_order(self, turns: list[Turn]) -> Iterator[Turn]:
        order = turns[0].demand.queue.order
        if order is Order.FAIR_SHARE:
            return self._by_fair_share(turns)
        return _by_key(turns, _KEYS.get(order, self._wfp))

    def _by_fair_share(self, turns: list[Turn]) -> Iterator[Turn]:
        lanes: dict[_Whose, list[tuple[int, Turn]]] = defaultdict(list)
        for turn in turns:
            lanes[turn.demand.spec.project, turn.demand.spec.user].append((turn.job_id, turn))

        def key(account: _Whose) -> tuple[int, int, int, _Whose]:
            return self._shares.score(account[0]), self._shares.score(*account), lanes[account][0][0], account

        for waiting in lanes.values():
            heapify(waiting)
        accounts = sorted(map(key, lanes))
        while accounts:
            # Scores only rise within a pass, so a stale one needs mending only when it comes to the top.
            account = accounts[0][3]
            if len(accounts) > 1 and (current := key(account)) != accounts[0]:
                heapreplace(accounts, current)
                if accounts[0] is not current:
                    continue
            turn = heappop(waiting := lanes[account])[1]
            yield turn
            if turn.is_open:
                heappush(waiting, (turn.job_id, turn))
            elif not waiting:
                heappop(accounts)

    def _wfp(self, turn: Turn) -> int:
        waited = self._now - self._job_of(turn.job_id).submitted_at
        return -(waited**2 * turn.demand.size * SECOND // _time_limit(turn) ** 2)


def _alone(turn: Turn) -> Iterator[Turn]:
    while turn.is_open:
        yield turn


def _by_key(turns: list[Turn], key: Callable[[Turn], int]) -> Iterator[Turn]:
    heap = [(key(turn), turn.job_id, turn) for turn in turns]
    heapify(heap)
    while heap:
        turn = heappop(heap)[2]
        yield turn
        if turn.is_open:
            heappush(heap, (key(turn), turn.job_id, turn))


def _time_limit(turn: Turn) -> int:
    return (turn.demand.terms or turn.demand.offered)[-1].time_limit or HORIZON


_KEYS: dict[Order, Callable[[Turn], int]] = {
    Order.FIFO: lambda turn: 0,
    Order.LARGEST_FIRST: lambda turn: -turn.demand.size,
    Order.SMALLEST_FIRST: lambda turn: turn.demand.size,
    Order.LONGEST_FIRST: lambda turn: -_time_limit(turn),
    Order.SHORTEST_FIRST: _time_limit,
}
