"""A quota: upper bounds on the resources that it names."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from . import limits
from .amounts import GPU, INSTANCES, MODEL_PREFIX, ONE, check_resource, is_model, parse_amount
from .errors import bad_value
from .text import check_size, check_word

QuotaAmounts = Annotated[dict[str, int], "quota"]

UNLIMITED = -1


class Quota:
    """With GPU models it bounds and promises `gpu` at their sum, and covers no other model."""

    def __init__(self, amounts: Mapping[str, int]) -> None:
        models = [amount for resource, amount in amounts.items() if is_model(resource)]
        self.by_model = bool(models)
        self.named = set(amounts)
        self.bounds = {resource: amount for resource, amount in amounts.items() if amount != UNLIMITED}
        self.promise = {name: amount for name, amount in self.bounds.items() if amount and name != INSTANCES}
        if models:
            self.named.add(GPU)
            if total := sum(amount for amount in models if amount != UNLIMITED):
                self.promise[GPU] = total
            if UNLIMITED not in models:
                self.bounds[GPU] = total

    def applies_to(self, charge: Mapping[str, int]) -> bool:
        return not self.named.isdisjoint(charge)

    def room(self, used: Mapping[str, int], models: Iterable[str] = ()) -> dict[str, int]:
        """What is left of each bound, negative if overdrawn. Of `models`, those not covered have no room."""
        room = {resource: bound - used.get(resource, 0) for resource, bound in self.bounds.items()}
        if self.by_model:
            for model in models:
                if (resource := MODEL_PREFIX + model) not in self.named:
                    room[resource] = -used.get(resource, 0)
        return room

    def unbounded(self, charge: Mapping[str, int]) -> dict[str, int]:
        """The part of a charge that this quota does not bound, and so does not guarantee."""
        part = {name: amount for name, amount in charge.items() if name not in self.bounds}
        if self.by_model and part.pop(GPU, None):
            unlimited = sum(amount for resource, amount in part.items() if is_model(resource))
            if unlimited:
                part[GPU] = unlimited
        return part

    def is_exceeded(self, used: Mapping[str, int]) -> bool:
        models = (resource.removeprefix(MODEL_PREFIX) for resource in used if is_model(resource))
        return any(left < 0 for left in self.room(used, models).values())


def parse_quota(values: Mapping[str, float | str], field: str, declared: Mapping[str, int]) -> dict[str, int]:
    """Reads a quota. Unlike in a request, 0 means something here: none of this may be used."""
    check_size(values, field, limits.RESOURCE_NAMES)
    amounts: dict[str, int] = {}
    for resource, value in values.items():
        if is_model(resource):
            check_word(resource.removeprefix(MODEL_PREFIX), field)
        elif resource != INSTANCES:
            check_resource(resource, field, declared)
        if str(value).strip().lower() in ("unlimited", "-1", "-1.0"):
            amounts[resource] = UNLIMITED
            continue
        amounts[resource] = parse_amount(resource, value, f"{field}.{resource}")
        if resource == INSTANCES and amounts[resource] % ONE:
            raise bad_value(f"{field}.{resource}", value, "must be a whole number.")
    if GPU in amounts and (model := next(filter(is_model, amounts), None)):
        raise bad_value(field, model, "cannot stand beside 'gpu'. Name either gpu or GPU models.")
    return amounts
