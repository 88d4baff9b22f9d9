"""Tells when the rest of a line cannot change a plan, so that a long queue need not be put in order."""

from collections.abc import Iterator, Sequence

from .fitting import Fitting
from .order import Turn
from .plan import Obstacle
from .victims import could_preempt


class Prospects:
    """For the turns of a pass's last stage. Room only shrinks there, so each is ruled out once, for good."""

    def __init__(self, fitting: Fitting, turns: Sequence[Turn]) -> None:
        self._fitting, self._hopeful = fitting, list(turns)
        self._ruled_out: list[tuple[Turn, Obstacle]] = []

    def are_spent(self) -> bool:
        """Whether every job that is still to come lacks room now, and cannot evict its way in."""
        fitting, plan, hopeful = self._fitting, self._fitting.plan, self._hopeful
        has_victims = bool(plan.state.index.preemptible)
        while hopeful:
            turn = hopeful[-1]
            if turn.is_open and not turn.is_blocked and (terms := turn.demand.shared):
                if (lack := fitting.lack_now(terms)) is None:
                    return False
                if has_victims and any(could_preempt(plan, one) for one in turn.demand.terms):
                    return False
                self._ruled_out.append((turn, lack))
            hopeful.pop()
        return True

    def unweighed(self) -> Iterator[tuple[int, Obstacle]]:
        """The first job of each lane that never had its turn, with what it lacks."""
        return ((turn.job_id, lack) for turn, lack in self._ruled_out if not turn.is_blocked)
