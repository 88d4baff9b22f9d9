"""The log's own history: when it was opened, and each writer that took it over."""

from dataclasses import dataclass
from typing import Self

from .aggregate import Aggregate
from .events import Event

LOG_FORMAT = 1


class LedgerEvent(Event, frozen=True):
    @property
    def stream(self) -> str:
        return "log:"


class LogOpened(LedgerEvent, frozen=True):
    TOPIC = "log.opened.v1"
    cluster_id: str
    format: int


class WriterStarted(LedgerEvent, frozen=True):
    """Committed before a writer serves. It takes the next position, which fences any earlier writer."""

    TOPIC = "log.writer_started.v1"
    term: int
    url: str | None = None


@dataclass(eq=False)
class Ledger(Aggregate):
    cluster_id: str
    term: int = 0
    url: str | None = None

    @classmethod
    def begin(cls, event: LogOpened, time: int) -> Self:
        return cls(event.cluster_id)

    def start_writer(self, url: str | None = None) -> WriterStarted:
        return WriterStarted(self.term + 1, url)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, WriterStarted):
            self.term, self.url = event.term, event.url
