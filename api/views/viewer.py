"""What a caller may see."""

from typing import NamedTuple, Self

from ...domain.job_spec import JobSpec
from ...domain.token import Role, Token
from ...projections.state import State


class Viewer(NamedTuple):
    """`projects` are a member's own; None for a role that sees all."""

    user: str
    projects: frozenset[str] | None

    @classmethod
    def of(cls, token: Token, state: State) -> Self:
        if token.role in (Role.ADMIN, Role.AUDITOR):
            return cls(token.user, None)
        if (viewer := state.memo.get(key := (cls, token.token_id))) is None:
            own = frozenset(name for name, project in state.projects.items() if token.acts_in(project))
            viewer = state.memo[key] = cls(token.user, own)
        return viewer

    def sees_command(self, spec: JobSpec) -> bool:
        return self.projects is None or spec.project in self.projects

    def sees_token_of(self, user: str) -> bool:
        return self.projects is None or user == self.user
