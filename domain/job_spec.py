"""What a job asks for, and what it is given."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from . import limits
from .amounts import (
    GPU,
    INSTANCES,
    MODEL_ATTRIBUTE,
    MODEL_PREFIX,
    ONE,
    Amounts,
    check_resource,
    is_model,
    parse_amount,
)
from .arrays import ArrayMember
from .constraints import Constraint, make_constraint
from .dependencies import Dependency
from .errors import Invalid, bad_value
from .project import DEFAULT_PRIORITY, Tier
from .text import Secret, check_size, check_word
from .times import SECOND, Duration

DEFAULT_QUEUE = "default"
COMMAND_GRACE = 30 * SECOND


class Allocation(Struct, frozen=True, omit_defaults=True, gc=False):
    """One member of a job on a node. `model` is that of its GPUs when it started, as it was charged."""

    node: str
    gpus: tuple[int, ...] = ()
    model: str = ""


class Affinity(Struct, frozen=True):
    """A liking, or with a negative weight a dislike, for nodes that meet a constraint."""

    constraint: Constraint
    weight: int


class JobSpec(Struct, frozen=True, omit_defaults=True, gc=False):
    """A checked request. `resources` are for each of `count` allocations.

    The environment must be erasable, so the log has only the key under which it is kept.
    """

    project: str
    user: str
    resources: Amounts
    count: int = 1
    tier: Tier = Tier.AUTO
    queue: str = DEFAULT_QUEUE
    priority: int = DEFAULT_PRIORITY
    preemptible: bool = False
    time_limit: Duration | None = None
    grace: Duration = 0
    ttl: Duration | None = None
    requeue: bool = False
    constraints: tuple[Constraint, ...] = ()
    name: str | None = None
    labels: dict[str, str] = {}
    command: tuple[str, ...] | None = None
    refuse_if_busy: bool = False
    external_id: str | None = None
    min_run: Duration = 0
    reservation: str | None = None
    affinities: tuple[Affinity, ...] = ()
    spread_over: str | None = None
    after: tuple[Dependency, ...] = ()
    array: ArrayMember | None = None
    retries: int = 0
    supervisor: bool = False
    directory: str | None = None
    environment_key: Secret | None = None

    @property
    def is_lease(self) -> bool:
        return self.command is None

    def least_charge(self) -> dict[str, int]:
        """What it costs wherever it lands: all but its GPUs' model."""
        charge = self._times(self.count)
        charge[INSTANCES] = self.count * ONE
        return charge

    def charge(self, allocations: Sequence[Allocation]) -> dict[str, int]:
        """What these allocations cost. A device is charged both as `gpu` and as its model."""
        if not allocations:
            return {}
        charge = self._times(len(allocations))
        for allocation in allocations if GPU in charge else ():
            if allocation.model:
                model = MODEL_PREFIX + allocation.model
                charge[model] = charge.get(model, 0) + self.resources[GPU]
        charge[INSTANCES] = len(allocations) * ONE
        return charge

    def _times(self, count: int) -> dict[str, int]:
        if count == 1:
            return self.resources.copy()
        return {resource: amount * count for resource, amount in self.resources.items()}


def parse_request(
    values: Mapping[str, float | str], field: str, declared: Mapping[str, int]
) -> tuple[dict[str, int], tuple[Constraint, ...]]:
    """Reads what one allocation takes. `gpu:MODEL` becomes `gpu` and a constraint."""
    check_size(values, field, limits.RESOURCE_NAMES)
    amounts: dict[str, int] = {}
    constraints: tuple[Constraint, ...] = ()
    for name, value in values.items():
        resource = GPU if is_model(name) else name
        check_resource(resource, field, declared)
        amount = parse_amount(resource, value, f"{field}.{name}")
        if not amount:
            continue
        if resource in amounts:
            raise bad_value(field, name, "asks for GPUs a second time. Name either gpu or one model.")
        if resource == GPU and amount > ONE and amount % ONE:
            raise bad_value(
                f"{field}.{name}", value, "must be part of one device (0.5) or whole devices (2)."
            )
        if is_model(name):
            model = check_word(name.removeprefix(MODEL_PREFIX), field)
            constraints = (make_constraint(MODEL_ATTRIBUTE, "=", model, field),)
        amounts[resource] = amount
    if not amounts:
        raise Invalid(
            "invalid_value",
            f"{field}: the total is zero. Ask for something, such as cpu: 1.",
            {"field": field},
        )
    return dict(sorted(amounts.items())), constraints
