"""The settings of cloud overflow that no one provider owns."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import Ratio
from .events import Event
from .times import MINUTE, Duration


class WarmPool(Struct, frozen=True):
    """Idle nodes of one type. With `queues`, they are dealt to those by weight, and kept for them."""

    min_ready: int
    queues: dict[str, int] = {}


class CloudSettings(Struct, frozen=True):
    price_factor: Ratio = 1500
    retry_after: Duration = MINUTE
    max_running_jobs: int | None = None
    supervisor_fraction: Ratio = 500
    warm_pools: dict[str, WarmPool] = {}


class CloudEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return "cloud:"


class CloudConfigured(CloudEvent, frozen=True):
    TOPIC = "cloud.configured.v1"
    before: CloudSettings
    after: CloudSettings


class CloudApportioned(CloudEvent, frozen=True):
    """In a round in which other types got instances, the `starved` ones got none."""

    TOPIC = "cloud.apportioned.v1"
    starved: tuple[str, ...]


@dataclass(eq=False)
class Cloud(Aggregate):
    settings: CloudSettings = field(default_factory=CloudSettings)
    starved_rounds: dict[str, int] = field(default_factory=dict[str, int])

    @classmethod
    def begin(cls, event: CloudEvent, time: int) -> Self:
        cloud = cls()
        cloud.apply(event, time)
        return cloud

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, CloudConfigured):
            self.settings = event.after
        elif isinstance(event, CloudApportioned):
            self.starved_rounds = {name: self.starved_rounds.get(name, 0) + 1 for name in event.starved}
