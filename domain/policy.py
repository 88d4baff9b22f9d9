"""The scheduler's own settings."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .events import Event
from .times import DAY, HOUR, MINUTE, WEEK, Duration


class Backfill(StrEnum):
    NONE = "none"
    EASY = "easy"
    CONSERVATIVE = "conservative"


class Scoring(StrEnum):
    BINPACK = "binpack"
    SPREAD = "spread"
    LEAST_FRAGMENTATION = "least-fragmentation"


class PolicySettings(Struct, frozen=True):
    """The two caps keep a job from outstaying its limit, or an eviction, for as long as it likes."""

    enabled: bool = True
    backfill: Backfill = Backfill.EASY
    backfill_depth: int = 1000
    placement: Scoring = Scoring.LEAST_FRAGMENTATION
    half_life: Duration = WEEK
    reservation_margin: Duration = 0
    max_grace: Duration = HOUR
    max_min_run: Duration = HOUR
    node_timeout: Duration = MINUTE
    output_limit: int = 16 << 20
    output_retention: Duration = 30 * DAY


class PolicyConfigured(Event, frozen=True):
    TOPIC = "scheduler.configured.v1"
    before: PolicySettings
    after: PolicySettings

    @property
    def stream(self) -> str:
        return "scheduler:"


@dataclass(eq=False)
class Policy(Aggregate):
    settings: PolicySettings

    @classmethod
    def begin(cls, event: PolicyConfigured, time: int) -> Self:
        return cls(event.after)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, PolicyConfigured):
            self.settings = event.after
