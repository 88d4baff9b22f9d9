"""The base of every aggregate."""

from abc import abstractmethod
from typing import Any, Self

from eventsourcing.domain import BaseAggregate, MetaAggregate

from .events import Event, Record


class _PlainConstruction(MetaAggregate[Any]):
    """eventsourcing would make a creation event, with the wall clock's time, out of each constructor call."""

    __call__ = type.__call__  # pyright: ignore[reportAssignmentType]


class Aggregate(BaseAggregate[str], metaclass=_PlainConstruction):
    """State that one stream of events rebuilds.

    A command method checks and returns an event; it changes nothing. `apply` changes state, and never fails,
    reads a clock or decides. The annotated fields are all that a snapshot keeps.
    """

    @classmethod
    @abstractmethod
    def begin(cls, event: Any, time: int) -> Self:
        """The aggregate as its first event leaves it."""

    @abstractmethod
    def apply(self, event: Event, time: int) -> None: ...

    def identify(self, stream: str, version: int) -> Self:
        self._id = stream
        self._version = version
        return self

    def mutate(self, record: Record) -> None:
        self.apply(record.event, record.time)
        self._version = record.originator_version
