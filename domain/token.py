"""A token: who may call, in which role. Only a hash of its secret is kept."""

from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from typing import Self

from .aggregate import Aggregate
from .errors import Forbidden, Unauthenticated
from .events import Actor, Event
from .job_spec import JobSpec
from .project import Project
from .text import Secret
from .times import Instant, format_instant


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"
    AUDITOR = "auditor"
    NODE = "node"


class TokenEvent(Event, frozen=True):
    token_id: int

    @property
    def stream(self) -> str:
        return f"token:{self.token_id}"


class TokenIssued(TokenEvent, frozen=True):
    TOPIC = "token.issued.v1"
    user: str
    role: Role
    digest: Secret
    projects: tuple[str, ...] | None = None
    expires_at: Instant | None = None
    node: str | None = None


class TokenBound(TokenEvent, frozen=True):
    """A node token that named no node belongs to the first for which it speaks."""

    TOPIC = "token.bound.v1"
    node: str


class TokenRevoked(TokenEvent, frozen=True):
    TOPIC = "token.revoked.v1"


@dataclass(eq=False)
class Token(Aggregate):
    token_id: int
    user: str
    role: Role
    digest: str
    projects: tuple[str, ...] | None
    created_at: int
    expires_at: int | None
    node: str | None = None
    revoked_at: int | None = None

    @classmethod
    def begin(cls, event: TokenIssued, time: int) -> Self:
        return cls(
            event.token_id,
            event.user,
            event.role,
            event.digest,
            event.projects,
            time,
            event.expires_at,
            event.node,
        )

    @property
    def actor(self) -> Actor:
        return Actor("user", self.user, self.token_id)

    def is_expired(self, now: int) -> bool:
        return self.expires_at is not None and self.expires_at <= now

    def check_valid(self, now: int) -> None:
        if self.revoked_at is not None:
            raise Unauthenticated(
                "token_revoked", f"This token was revoked at {format_instant(self.revoked_at)}."
            )
        if self.is_expired(now):
            raise Unauthenticated(
                "token_expired", f"This token expired at {format_instant(self.expires_at or 0)}."
            )

    def acts_in(self, project: Project) -> bool:
        if self.role is not Role.MEMBER:
            return self.role is Role.ADMIN
        return self.user in project.members and (self.projects is None or project.name in self.projects)

    def check_acts_in(self, project: Project) -> None:
        if self.acts_in(project):
            return
        if self.user in project.members:
            raise Forbidden("not_a_member", f"This token does not cover project {project.name}.")
        raise Forbidden("not_a_member", f"{self.user} is not a member of project {project.name}.")

    def check_steers(self, job_id: int, spec: JobSpec) -> None:
        """A user who has left a project may still give back what they hold in it."""
        if self.role is Role.ADMIN:
            return
        if spec.user != self.user:
            raise Forbidden("not_your_job", f"Job {job_id} belongs to {spec.user}.")
        if self.projects is not None and spec.project not in self.projects:
            raise Forbidden("not_a_member", f"This token does not cover project {spec.project}.")

    def check_speaks_for(self, node: str) -> None:
        if self.node != node:
            bound = f"node {self.node}" if self.node else "no node until it joins as one"
            raise Forbidden("not_your_node", f"This token speaks for {bound}, not for {node}.")

    def revoke(self) -> TokenRevoked | None:
        return TokenRevoked(self.token_id) if self.revoked_at is None else None

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, TokenRevoked):
            self.revoked_at = time
        elif isinstance(event, TokenBound):
            self.node = event.node


def digest_of(secret: str) -> str:
    """Secrets are 256 random bits, so a fast hash is enough."""
    return sha256(secret.encode(errors="replace")).hexdigest()
