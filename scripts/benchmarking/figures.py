"""What is measured, on which systems, and against which targets. Titles give the sizes at scale 1."""

from dataclasses import dataclass
from enum import StrEnum

COMMIT_DELAY_MS = 2


class System(StrEnum):
    SQLITE = "sqlite"
    POSTGRESQL = "postgresql"
    DELAYED = "delayed"
    NOMAD = "nomad"


@dataclass(frozen=True)
class Figure:
    """More is better for a rate, and less for all else. The target is a `bound`, or a `lead` over Nomad."""

    title: str
    unit: str
    bound: float | None = None
    lead: float | None = None

    @property
    def is_rate(self) -> bool:
        return self.unit == "/s"

    @property
    def target(self) -> str:
        if self.bound:
            return f"{'at least' if self.is_rate else 'at most'} {self.spell(self.bound)}"
        return f"{self.lead:g}x" if self.lead else ""

    def spell(self, value: float) -> str:
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return number + ("" if self.unit in ("/s", "x") else " ") + self.unit

    def ratio(self, ours: float, nomads: float) -> float:
        """How many times better than Nomad."""
        return ours / nomads if self.is_rate else nomads / ours

    def is_met(self, ours: float, nomads: float | None) -> bool | None:
        if self.bound:
            return ours >= self.bound if self.is_rate else ours <= self.bound
        return self.ratio(ours, nomads) >= self.lead if self.lead and nomads else None
