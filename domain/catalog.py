"""Every kind of aggregate and event, by the name under which it is stored."""

from collections.abc import Iterable, Iterator

from .aggregate import Aggregate
from .cloud import Cloud
from .events import Event, Record
from .instance import Instance
from .job import Job
from .ledger import Ledger
from .node import Node
from .policy import Policy
from .pool import Pool
from .project import Project
from .provider import Provider
from .queue import Queue
from .rate import Rate
from .reservation import Reservation
from .token import Token

AGGREGATES: dict[str, type[Aggregate]] = {
    "cloud": Cloud,
    "instance": Instance,
    "job": Job,
    "log": Ledger,
    "node": Node,
    "pool": Pool,
    "project": Project,
    "provider": Provider,
    "queue": Queue,
    "rate": Rate,
    "reservation": Reservation,
    "scheduler": Policy,
    "token": Token,
}


def _event_types(base: type[Event]) -> Iterator[type[Event]]:
    for subclass in base.__subclasses__():
        if "TOPIC" in vars(subclass):
            yield subclass
        yield from _event_types(subclass)


EVENTS = {event_type.TOPIC: event_type for event_type in _event_types(Event)}


def aggregate_type(stream: str) -> type[Aggregate]:
    return AGGREGATES[stream.partition(":")[0]]


def begin(record: Record) -> Aggregate:
    stream = record.originator_id
    return aggregate_type(stream).begin(record.event, record.time).identify(stream, record.originator_version)


def fold(aggregate: Aggregate | None, records: Iterable[Record]) -> Aggregate | None:
    """Rebuilds one aggregate from its own stream: the projector for eventsourcing's repository."""
    for record in records:
        if aggregate is None:
            aggregate = begin(record)
        else:
            aggregate.mutate(record)
    return aggregate
