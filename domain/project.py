"""A project: a team's settings, and what is charged to it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import ONE, Amounts, Ratio, add
from .errors import Conflict
from .events import Event
from .quota import Quota, QuotaAmounts
from .text import plural
from .times import Duration

DEFAULT_PRIORITY = 50
HIGHEST_PRIORITY = 100


class Tier(StrEnum):
    """`reserved` is never asked for: it is the tier of a reservation's jobs, which are not charged."""

    AUTO = "auto"
    PRIVATE = "private"
    SHARED = "shared"
    RESERVED = "reserved"


PRIVATE, SHARED, RESERVED = Tier.PRIVATE, Tier.SHARED, Tier.RESERVED


class ProjectSettings(Struct, frozen=True):
    private: QuotaAmounts = {}
    shared_limit: QuotaAmounts = {}
    share: Ratio = ONE
    lend: bool = False
    max_lifetime: Duration | None = None
    max_priority: int = DEFAULT_PRIORITY
    members: tuple[str, ...] = ()


class ProjectEvent(Event, frozen=True):
    project: str

    @property
    def stream(self) -> str:
        return f"project:{self.project}"


class ProjectConfigured(ProjectEvent, frozen=True):
    """`before` is None when the project is created, and `after` when it is removed."""

    TOPIC = "project.configured.v1"
    before: ProjectSettings | None
    after: ProjectSettings | None


class ProjectCharged(ProjectEvent, frozen=True):
    TOPIC = "project.charged.v1"
    job_id: int
    tier: Tier
    amounts: Amounts


class ProjectRefunded(ProjectEvent, frozen=True):
    TOPIC = "project.refunded.v1"
    job_id: int
    tier: Tier
    amounts: Amounts


@dataclass(eq=False)
class Project(Aggregate):
    name: str
    settings: ProjectSettings
    removed: bool = False
    private_use: dict[str, int] = field(default_factory=dict[str, int])
    shared_use: dict[str, int] = field(default_factory=dict[str, int])

    def __post_init__(self) -> None:
        self.private = Quota(self.settings.private)
        self.shared_limit = Quota(self.settings.shared_limit)
        self.members = frozenset(self.settings.members)

    @classmethod
    def begin(cls, event: ProjectConfigured, time: int) -> Self:
        return cls(event.project, event.after or ProjectSettings())

    @property
    def is_over_quota(self) -> bool:
        return self.private.is_exceeded(self.private_use) or self.shared_limit.is_exceeded(self.shared_use)

    def use(self, tier: Tier) -> dict[str, int]:
        return self.private_use if tier is PRIVATE else self.shared_use

    def remove(self, live_jobs: int) -> ProjectConfigured:
        if live_jobs:
            detail = f"Project {self.name} has {plural(live_jobs, 'live job')}. Release or cancel them first."
            raise Conflict("project_in_use", detail)
        return ProjectConfigured(self.name, self.settings, None)

    def charge(
        self, job_id: int, tier: Tier, amounts: Amounts, *, already_runs: bool = False
    ) -> ProjectCharged:
        """The last line of defence against a wrong plan. Only work that already runs may pass a bound."""
        quota, used = self.private if tier is PRIVATE else self.shared_limit, self.use(tier)
        for resource, bound in quota.bounds.items():
            if not already_runs and resource in amounts and used.get(resource, 0) + amounts[resource] > bound:
                raise AssertionError(f"job {job_id} would take {self.name} past its {tier} {resource}")
        return ProjectCharged(self.name, job_id, tier, amounts)

    def refund(self, job_id: int, tier: Tier, amounts: Amounts) -> ProjectRefunded:
        used = self.use(tier)
        for resource, amount in amounts.items():
            if amount > used.get(resource, 0):
                raise AssertionError(f"job {job_id} would refund {resource} that {self.name} does not hold")
        return ProjectRefunded(self.name, job_id, tier, amounts)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, ProjectCharged):
            add(self.use(event.tier), event.amounts)
        elif isinstance(event, ProjectRefunded):
            add(self.use(event.tier), event.amounts, -1)
        elif isinstance(event, ProjectConfigured):
            self.settings = event.after or self.settings
            self.removed = event.after is None
            self.__post_init__()
