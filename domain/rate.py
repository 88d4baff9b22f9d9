"""A rate: what owned resources cost in each tier, from a date on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .amounts import GPU, MODEL_PREFIX, ONE, in_bytes
from .events import Event
from .money import Money
from .project import Tier
from .times import Instant

GIBIBYTE = 1 << 30
# Prices of parts of a unit are counted in this fraction of a millionth, in which they are all whole.
FINE = ONE * GIBIBYTE


def unit_of(resource: str) -> int:
    """The amount that is priced, and whose hours are counted."""
    return GIBIBYTE if in_bytes(resource) else ONE


class RateSettings(Struct, frozen=True):
    """Prices are for an hour of one unit. They hold until the next rate starts."""

    start: Instant
    private: dict[str, Money] = {}
    shared: dict[str, Money] = {}
    reserved: dict[str, Money] = {}

    def fine_price(self, tier: Tier, amounts: Mapping[str, int], model: str) -> int:
        """For an hour of these amounts. The price of the GPUs' model takes the place of that of `gpu`."""
        prices = {Tier.PRIVATE: self.private, Tier.RESERVED: self.reserved}.get(tier, self.shared)
        if MODEL_PREFIX + model in prices:
            prices = prices | {GPU: prices[MODEL_PREFIX + model]}
        return sum(prices.get(name, 0) * amount * (FINE // unit_of(name)) for name, amount in amounts.items())


class RateConfigured(Event, frozen=True):
    """`before` is None when the rate is added, and `after` when it is removed."""

    TOPIC = "rate.configured.v1"
    rate: str
    before: RateSettings | None
    after: RateSettings | None

    @property
    def stream(self) -> str:
        return f"rate:{self.rate}"


@dataclass(eq=False)
class Rate(Aggregate):
    name: str
    settings: RateSettings
    removed: bool = False

    @classmethod
    def begin(cls, event: RateConfigured, time: int) -> Self:
        assert event.after is not None
        return cls(event.rate, event.after)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, RateConfigured):
            self.settings, self.removed = event.after or self.settings, event.after is None
