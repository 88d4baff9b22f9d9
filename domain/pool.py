"""The shared pool's settings. Its size and use are derived; see `projections.pool`."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import ONE, Ratio
from .events import Event


class PoolSettings(Struct, frozen=True):
    enabled: bool = True
    overcommit: dict[str, Ratio] = {}

    def stretch(self, resource: str, capacity: int) -> int:
        """How much may be allocated of this much real capacity."""
        return capacity * self.overcommit.get(resource, ONE) // ONE


class PoolConfigured(Event, frozen=True):
    TOPIC = "pool.configured.v1"
    before: PoolSettings
    after: PoolSettings

    @property
    def stream(self) -> str:
        return "pool:"


@dataclass(eq=False)
class Pool(Aggregate):
    settings: PoolSettings

    @classmethod
    def begin(cls, event: PoolConfigured, time: int) -> Self:
        return cls(event.after)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, PoolConfigured):
            self.settings = event.after
