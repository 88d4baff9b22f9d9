"""An instance: a rented machine, from the decision to rent it until the cloud has it no more."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from .aggregate import Aggregate
from .events import Event
from .money import cost, costs_by_month
from .node import NodeSettings
from .provider import InstanceType
from .text import Secret

_NAME = re.compile(r".+@([0-9]{1,18})")


class InstanceState(StrEnum):
    REQUESTED = "requested"
    BOOTING = "booting"
    READY = "ready"
    DRAINING = "draining"
    TERMINATING = "terminating"
    GONE = "gone"


COMING = frozenset({InstanceState.REQUESTED, InstanceState.BOOTING})
JOINED = frozenset({InstanceState.READY, InstanceState.DRAINING})


class InstanceEvent(Event, frozen=True):
    instance_id: int

    @property
    def stream(self) -> str:
        return f"instance:{self.instance_id}"


class InstanceRequested(InstanceEvent, frozen=True):
    """It is for the `gang` of that id, or warm, or for single jobs. A warm one may be kept for a `queue`."""

    TOPIC = "instance.requested.v1"
    provider: str
    type_name: str
    type: InstanceType
    client_token: str
    zone: str | None = None
    gang: int | None = None
    is_warm: bool = False
    queue: str | None = None


class InstanceLaunching(InstanceEvent, frozen=True):
    """The cloud is about to be called. What the call holds is kept beside the log, under `launch_key`."""

    TOPIC = "instance.launching.v1"
    token_id: int
    launch_key: Secret


class InstanceBooting(InstanceEvent, frozen=True):
    """The cloud has confirmed the machine. Its agent may have been quicker."""

    TOPIC = "instance.booting.v1"
    external_id: str


class InstanceNotBuilt(InstanceEvent, frozen=True):
    """The cloud said yes, and then found no room for the machine. It costs nothing."""

    TOPIC = "instance.not_built.v1"


class InstanceReady(InstanceEvent, frozen=True):
    TOPIC = "instance.ready.v1"


class InstanceUsed(InstanceEvent, frozen=True):
    TOPIC = "instance.used.v1"


class InstanceIdled(InstanceEvent, frozen=True):
    TOPIC = "instance.idled.v1"


class InstanceHeld(InstanceEvent, frozen=True):
    """A held instance takes no new work, and is never shut down."""

    TOPIC = "instance.held.v1"
    held: bool


class InstanceDraining(InstanceEvent, frozen=True):
    TOPIC = "instance.draining.v1"


class InstanceTerminating(InstanceEvent, frozen=True):
    TOPIC = "instance.terminating.v1"
    code: str
    message: str


class InstanceGone(InstanceEvent, frozen=True):
    TOPIC = "instance.gone.v1"


@dataclass(eq=False)
class Instance(Aggregate):
    """It is paid for from the call that made its machine, `launched_at`, until it is gone."""

    request: InstanceRequested
    requested_at: int
    state: InstanceState = InstanceState.REQUESTED
    launch: InstanceLaunching | None = None
    launched_at: int | None = None
    last_call_at: int | None = None
    external_id: str | None = None
    is_not_built: bool = False
    has_joined: bool = False
    was_used: bool = False
    idle_since: int | None = None
    held: bool = False
    ending: InstanceTerminating | None = None

    @classmethod
    def begin(cls, event: InstanceRequested, time: int) -> Self:
        return cls(event, time)

    @property
    def instance_id(self) -> int:
        return self.request.instance_id

    @property
    def name(self) -> str:
        """Also that of its node."""
        return f"{self.request.provider}@{self.instance_id}"

    @property
    def had_machine(self) -> bool:
        return self.has_joined or (self.external_id is not None and not self.is_not_built)

    def node_settings(self) -> NodeSettings:
        request = self.request
        attributes = request.type.node_attributes(request.provider, request.type_name)
        return NodeSettings(request.type.usable, attributes, instance_id=self.instance_id)

    def cost_between(self, start: int, end: int) -> int:
        if self.launched_at is None or self.is_not_built:
            return 0
        return cost(self.request.type.price, end - max(start, self.launched_at))

    def costs_until(self, now: int) -> dict[str, int]:
        start = now if self.launched_at is None else self.launched_at
        return dict(costs_by_month(self.request.type.price, start, now))

    def apply(self, event: Event, time: int) -> None:
        match event:
            case InstanceLaunching():
                self.launch, self.last_call_at = event, time
                self.launched_at = time if self.launched_at is None else self.launched_at
            case InstanceBooting():
                self.external_id = event.external_id
                if self.state is InstanceState.REQUESTED:
                    self.state = InstanceState.BOOTING
            case InstanceNotBuilt():
                self.is_not_built = True
            case InstanceReady():
                self.idle_since = self.idle_since if self.has_joined else time
                self.state, self.has_joined = InstanceState.READY, True
            case InstanceUsed():
                self.was_used, self.idle_since = True, None
            case InstanceIdled():
                self.idle_since = time
            case InstanceHeld():
                self.held = event.held
            case InstanceDraining():
                self.state = InstanceState.DRAINING
            case InstanceTerminating():
                self.state, self.ending = InstanceState.TERMINATING, event
            case InstanceGone():
                self.state = InstanceState.GONE
            case _:
                pass


def instance_id_in(name: str) -> int | None:
    """Names that end in @ and a number are kept for instances."""
    return int(match[1]) if "@" in name and (match := _NAME.fullmatch(name)) else None
