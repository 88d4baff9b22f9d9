"""An event, and the record that says where it stands in the log and what brought it about.

Values that are made for every job have `gc=False`: being frozen, they form no cycles, so need no scanning.
"""

from typing import ClassVar

from msgspec import Struct

from .times import Instant


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """A fact about one aggregate.

    `TOPIC` is the type and its version, as stored. Defaults are not stored, so a default never changes. Any
    change but a new field with a default needs a new version and an upcaster.
    """

    TOPIC: ClassVar[str]

    @property
    def stream(self) -> str:
        """The id of the aggregate, as `kind:name`."""
        raise TypeError(f"{type(self).__name__} belongs to no aggregate")


class Actor(Struct, frozen=True, omit_defaults=True):
    kind: str
    user: str | None = None
    token_id: int | None = None


class Cause(Struct, frozen=True, omit_defaults=True, gc=False):
    kind: str
    request: str | None = None
    position: int | None = None
    scheduler_version: int | None = None


class Origin(Struct, frozen=True, gc=False):
    actor: Actor
    cause: Cause
    reason: str | None = None


class RequestKey(Struct, frozen=True):
    """An idempotency key, and a digest of the request that used it."""

    key: str
    fingerprint: str


class Record(Struct, frozen=True, gc=False):
    """An event in the log. The two `originator` fields are eventsourcing's names for stream and version."""

    position: int
    originator_id: str
    originator_version: int
    time: Instant
    origin: Origin
    event: Event
    request_key: RequestKey | None = None


SYSTEM = Actor("system")
SCHEDULER = Actor("scheduler")
STARTUP = Origin(SYSTEM, Cause("startup"))
DEADLINE = Origin(SYSTEM, Cause("deadline"))
