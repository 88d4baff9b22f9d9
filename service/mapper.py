"""Records to stored bytes and back. Decoding is always typed, so no text of a user's can steer it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec
from eventsourcing.persistence import Mapper, Notification, StoredEvent

from ..domain.catalog import EVENTS
from ..domain.events import Actor, Cause, Event, Origin, Record, RequestKey
from .errors import LogDamaged, LogTooNew

Data = TypeVar("Data")

# Turns the `data` of an old topic into that of its next version.
Upcaster = Callable[[dict[str, Any]], dict[str, Any]]

# An entry is added when an event's TOPIC moves on to a new version, and is never removed.
UPCASTERS: dict[str, Upcaster] = {}


class _Stored(msgspec.Struct, Generic[Data], omit_defaults=True):
    time: int
    actor: Actor
    cause: Cause
    data: Data
    reason: str | None = None
    request_key: RequestKey | None = None


def split_topic(topic: str) -> tuple[str, int]:
    """`job.started.v2` is version 2 of the type `job.started`."""
    name, _, version = topic.rpartition(".v")
    return name, int(version)


@cache
def _decoder(topic: str) -> msgspec.json.Decoder[_Stored[Event]]:
    stored: Any = _Stored
    return msgspec.json.Decoder(stored[EVENTS[topic]])


class RecordMapper(Mapper[str]):
    def __init__(self, upcasters: Mapping[str, Upcaster] = UPCASTERS) -> None:
        self._upcasters = upcasters
        self._encoder = msgspec.json.Encoder()

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        record: Record = domain_event
        origin = record.origin
        stored = _Stored(
            record.time, origin.actor, origin.cause, record.event, origin.reason, record.request_key
        )
        return StoredEvent(
            record.originator_id, record.originator_version, record.event.TOPIC, self._encoder.encode(stored)
        )

    def to_domain_event(self, stored_event: StoredEvent) -> Record:
        assert isinstance(stored_event, Notification)
        stream, version = str(stored_event.originator_id), stored_event.originator_version
        return self.decode(stored_event.id, stream, version, stored_event.topic, stored_event.state)

    def decode(self, position: int, stream: str, version: int, topic: str, state: bytes) -> Record:
        try:
            if topic not in EVENTS:
                topic, state = self._upcast(position, topic, state)
            stored = _decoder(topic).decode(state)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise LogDamaged(position, f"its {topic} event cannot be read ({error})") from None
        origin = Origin(stored.actor, stored.cause, stored.reason)
        return Record(position, stream, version, stored.time, origin, stored.data, stored.request_key)

    def _upcast(self, position: int, topic: str, state: bytes) -> tuple[str, bytes]:
        stored = msgspec.json.decode(state, type=_Stored[dict[str, Any]])
        while topic not in EVENTS:
            if topic not in self._upcasters:
                raise LogTooNew(f"position {position} is a {topic} event")
            stored.data = self._upcasters[topic](stored.data)
            name, version = split_topic(topic)
            topic = f"{name}.v{version + 1}"
        return topic, self._encoder.encode(stored)
