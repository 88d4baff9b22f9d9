"""The fair-share order of all projects, for showing."""

from bisect import bisect_left

from ..domain.project import Project
from ..projections.fair_share import dominant_part
from ..projections.state import State
from .order import Shares


class Standings:
    def __init__(self, state: State, now: int) -> None:
        self.shares = Shares(state, now)
        self._scores = {name: self.shares.score(name) for name in state.projects}
        self._ordered = sorted(self._scores.values())
        self._all_shares = sum(project.settings.share for project in state.projects.values())
        self._use = {
            name: dominant_part(state.fair_share.use(name, "", now), state.declared)
            for name in state.projects
        }
        self._all_use = sum(self._use.values())

    def rank(self, project: str) -> int:
        """From 1, for the project that goes first. Equal scores share a rank."""
        return bisect_left(self._ordered, self._scores[project]) + 1

    def entitled(self, project: Project) -> float:
        return project.settings.share / self._all_shares

    def received(self, project: str) -> float:
        return self._use[project] / self._all_use if self._all_use else 0
