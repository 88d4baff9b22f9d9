"""A provider: a cloud account, the types of instance that it offers, and what may be spent there."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import MEMORY, Amounts
from .events import Event
from .money import Money
from .times import MINUTE, Duration, Instant

PROVIDER_ATTRIBUTE, TYPE_ATTRIBUTE, SPOT_ATTRIBUTE = "cloud.provider", "cloud.type", "cloud.spot"
# The driver of a simulation, for which a server launches nothing.
VIRTUAL = "virtual"


class Fault(StrEnum):
    """How a call to a cloud failed. Only `unknown` leaves it open whether the call took effect."""

    AT_CAPACITY = "at_capacity"
    AT_QUOTA = "at_quota"
    THROTTLED = "throttled"
    REFUSED = "refused"
    UNKNOWN = "unknown"


class InstanceType(Struct, frozen=True):
    """`flavor` is the cloud's own name for it. `slots` is what one takes of a provider's `max_instances`."""

    resources: Amounts
    price: Money
    flavor: str
    attributes: dict[str, str] = {}
    spot: bool = False
    slots: int = 1
    memory_overhead: int = 0

    @property
    def usable(self) -> dict[str, int]:
        """What is left for jobs."""
        overhead = {MEMORY: self.memory_overhead}
        return {name: amount - overhead.get(name, 0) for name, amount in self.resources.items()}

    def node_attributes(self, provider: str, name: str) -> dict[str, str]:
        own = {PROVIDER_ATTRIBUTE: provider, TYPE_ATTRIBUTE: name, SPOT_ATTRIBUTE: str(self.spot).lower()}
        return self.attributes | own

    def is_same_machine(self, other: "InstanceType") -> bool:
        return (self.usable, self.attributes, self.spot) == (other.usable, other.attributes, other.spot)


class ProviderSettings(Struct, frozen=True):
    """`zones` are tried in order. `setup` is a script that runs on a new instance before its agent."""

    driver: str
    types: dict[str, InstanceType]
    enabled: bool = True
    options: dict[str, str] = {}
    zones: tuple[str, ...] = ()
    max_instances: int | None = None
    max_hourly_spend: Money | None = None
    monthly_budget: Money | None = None
    boot_timeout: Duration = 10 * MINUTE
    idle_timeout: Duration = MINUTE
    join_url: str | None = None
    setup: str = ""
    agent_arguments: tuple[str, ...] = ()


class Setback(Struct, frozen=True):
    """A fault that is remembered. It concerns one type in one zone, or with no `type` the whole provider."""

    fault: Fault
    message: str
    until: Instant
    type: str | None = None
    zone: str | None = None


class ProviderEvent(Event, frozen=True):
    provider: str

    @property
    def stream(self) -> str:
        return f"provider:{self.provider}"


class ProviderConfigured(ProviderEvent, frozen=True):
    """`before` is None when the provider is added, and `after` when it is removed."""

    TOPIC = "provider.configured.v1"
    before: ProviderSettings | None
    after: ProviderSettings | None


class ProviderSetBack(ProviderEvent, frozen=True):
    TOPIC = "provider.set_back.v1"
    setback: Setback


class ProviderCharged(ProviderEvent, frozen=True):
    """What an instance that is now gone cost, by month. With `frees_quota`, the cloud has room again."""

    TOPIC = "provider.charged.v1"
    instance_id: int
    costs: dict[str, Money]
    frees_quota: bool


class StrayFound(ProviderEvent, frozen=True):
    """A machine with this cluster's tag that belongs to no live instance. It is about to be ended."""

    TOPIC = "provider.stray_found.v1"
    external_id: str
    name: str


@dataclass(eq=False)
class Provider(Aggregate):
    """`spent` is by month, on instances that are gone."""

    name: str
    settings: ProviderSettings
    removed: bool = False
    setbacks: tuple[Setback, ...] = ()
    spent: dict[str, int] = field(default_factory=dict[str, int])

    @classmethod
    def begin(cls, event: ProviderConfigured, time: int) -> Self:
        assert event.after is not None
        return cls(event.provider, event.after)

    def setback(self, now: int, type_name: str | None = None, zone: str | None = None) -> Setback | None:
        return next(
            (one for one in self.setbacks if (one.type, one.zone) == (type_name, zone) and now < one.until),
            None,
        )

    def open_zones(self, type_name: str, now: int) -> list[str | None]:
        """None stands for the cloud's own choice."""
        return [zone for zone in self.settings.zones or [None] if not self.setback(now, type_name, zone)]

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, ProviderSetBack):
            new = event.setback
            kept = (
                one
                for one in self.setbacks
                if one.until > time and (one.type, one.zone) != (new.type, new.zone)
            )
            self.setbacks = (*kept, new)
        elif isinstance(event, ProviderCharged):
            for month, amount in event.costs.items():
                self.spent[month] = self.spent.get(month, 0) + amount
            if event.frees_quota:
                self.setbacks = tuple(one for one in self.setbacks if one.fault is not Fault.AT_QUOTA)
        elif isinstance(event, ProviderConfigured):
            self.settings, self.removed, self.setbacks = event.after or self.settings, event.after is None, ()
