"""A node: a machine, what it offers, and whether it takes work."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self, TypeVar

from msgspec import Struct

from . import limits
from .aggregate import Aggregate
from .amounts import (
    BUILT_IN,
    GPU,
    INSTANCES,
    MODEL_ATTRIBUTE,
    MODEL_PREFIX,
    ONE,
    Amounts,
    is_model,
    parse_amount,
)
from .constraints import NODE_NAME
from .errors import Conflict, Invalid, bad_value
from .events import Event
from .text import Secret, check_name, check_size
from .times import Instant

Value = TypeVar("Value")

# Slips that would otherwise declare a new resource without a word.
_MISSPELT = {
    **{name: name for name in BUILT_IN},
    **{f"{name}s": name for name in BUILT_IN},
    **dict.fromkeys(("mem", "ram", "memroy", "memmory", "memeory", "memry", "memor"), "memory"),
    **dict.fromkeys(("core", "cores", "vcpu", "vcpus", "ncpus", "cup"), "cpu"),
    **dict.fromkeys(("ngpus", "gup"), "gpu"),
}


class NodeState(StrEnum):
    READY = "ready"
    DRAINING = "draining"
    DOWN = "down"
    REMOVED = "removed"


class NodeSettings(Struct, frozen=True):
    """`instance_id` is that of the instance, for a node that is rented."""

    resources: Amounts
    attributes: dict[str, str] = {}
    address: str | None = None
    owner: str | None = None
    instance_id: int | None = None


class NodeEvent(Event, frozen=True):
    node: str

    @property
    def stream(self) -> str:
        return f"node:{self.node}"


class NodeConfigured(NodeEvent, frozen=True):
    """`before` is None when the node is added, and `after` when it is removed."""

    TOPIC = "node.configured.v1"
    before: NodeSettings | None
    after: NodeSettings | None


class NodeStateChanged(NodeEvent, frozen=True):
    """At the `deadline` of a drain, whatever still runs on the node is stopped."""

    TOPIC = "node.state_changed.v1"
    before: NodeState
    after: NodeState
    deadline: Instant | None = None


class NodeFellSilent(NodeEvent, frozen=True):
    """It is down until its agent is heard again, and then goes back to the state that it was in."""

    TOPIC = "node.fell_silent.v1"


class NodeAgentJoined(NodeEvent, frozen=True):
    """`reported` is what the agent found, which tells the operator's settings apart from its own."""

    TOPIC = "node.agent_joined.v1"
    agent_digest: Secret
    reported: NodeSettings


@dataclass(eq=False)
class Node(Aggregate):
    name: str
    settings: NodeSettings
    state: NodeState = NodeState.READY
    drain_deadline: int | None = None
    agent_digest: str | None = None
    reported: NodeSettings | None = None
    state_before_silence: NodeState | None = None

    @classmethod
    def begin(cls, event: NodeConfigured, time: int) -> Self:
        return cls(event.node, event.after or NodeSettings({}))

    @property
    def removed(self) -> bool:
        return self.state is NodeState.REMOVED

    @property
    def is_rented(self) -> bool:
        return self.settings.instance_id is not None

    @property
    def model(self) -> str:
        """The model of its GPUs, or empty."""
        return self.settings.attributes.get(MODEL_ATTRIBUTE, "") if GPU in self.settings.resources else ""

    @property
    def capacity(self) -> Mapping[str, int]:
        """Its resources, with its GPUs counted a second time under their model."""
        resources = self.settings.resources
        return {**resources, MODEL_PREFIX + self.model: resources[GPU]} if self.model else resources

    def attribute(self, name: str) -> str | None:
        return self.name if name == NODE_NAME else self.settings.attributes.get(name)

    def change_state(
        self, state: NodeState, *, only_from: NodeState | None = None, deadline: int | None = None
    ) -> NodeStateChanged | None:
        if state is self.state and deadline == self.drain_deadline and not self.state_before_silence:
            return None
        if state is not self.state and only_from not in (None, self.state):
            mend = "Bring it up first." if self.state is NodeState.DOWN else "Undrain it instead."
            raise Conflict("node_state", f"Node {self.name} is {self.state}. {mend}")
        return NodeStateChanged(self.name, self.state, state, deadline)

    def settings_with(self, reported: NodeSettings) -> NodeSettings:
        """Follows an agent's report in all that the operator has not set otherwise."""
        settings, last = self.settings, self.reported or NodeSettings({})
        return NodeSettings(
            reported.resources | _set_by_operator(settings.resources, last.resources),
            reported.attributes | _set_by_operator(settings.attributes, last.attributes),
            reported.address if settings.address in (None, last.address) else settings.address,
            settings.owner,
            settings.instance_id,
        )

    def meet_deadline(self) -> NodeStateChanged:
        """It goes on draining, with its deadline spent."""
        return NodeStateChanged(self.name, self.state, self.state)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, NodeStateChanged):
            self.state, self.drain_deadline, self.state_before_silence = event.after, event.deadline, None
        elif isinstance(event, NodeFellSilent):
            self.state, self.drain_deadline, self.state_before_silence = NodeState.DOWN, None, self.state
        elif isinstance(event, NodeAgentJoined):
            self.agent_digest, self.reported = event.agent_digest, event.reported
        elif isinstance(event, NodeConfigured):
            self.settings = event.after or self.settings
            if event.after is None:
                self.state, self.drain_deadline = NodeState.REMOVED, None
                self.agent_digest = self.reported = self.state_before_silence = None
            elif event.before is None:
                self.state = NodeState.READY


def _set_by_operator(settings: Mapping[str, Value], reported: Mapping[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in settings.items() if reported.get(name) != value}


def parse_capacity(values: Mapping[str, float | str], field: str) -> dict[str, int]:
    check_size(values, field, limits.RESOURCE_NAMES)
    amounts: dict[str, int] = {}
    for resource, value in values.items():
        if is_model(resource):
            raise bad_value(
                field, resource, f"names a model. Declare gpu, and the attribute {MODEL_ATTRIBUTE}."
            )
        if resource == INSTANCES:
            raise bad_value(field, resource, "counts a project's allocations; a node cannot declare it.")
        if (meant := _MISSPELT.get(resource.lower(), resource)) != resource:
            raise bad_value(field, resource, f"looks like a slip. Did you mean {meant!r}?")
        if amount := parse_amount(check_name(resource, field), value, f"{field}.{resource}"):
            amounts[resource] = amount
    if not amounts:
        raise Invalid(
            "invalid_value", f"{field}: a node must offer something, such as cpu: 8.", {"field": field}
        )
    if amounts.get(GPU, 0) % ONE or amounts.get(GPU, 0) > limits.GPUS_ON_A_NODE * ONE:
        mend = f"must be a whole number of devices, at most {limits.GPUS_ON_A_NODE}."
        raise bad_value(f"{field}.{GPU}", values[GPU], mend)
    return amounts
