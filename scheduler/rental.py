"""The types of instance that a job could rent, cheapest first."""

from collections.abc import Mapping
from typing import NamedTuple

from ..domain.amounts import CPU, DISK, GPU, MEMORY, MODEL_ATTRIBUTE, MODEL_PREFIX, ONE
from ..domain.constraints import DISTINCT_HOSTS, DISTINCT_PROPERTY, Constraint
from ..domain.job_spec import JobSpec
from ..domain.project import Tier
from ..domain.provider import InstanceType, Provider
from ..projections.state import State
from .rooms import Draw, empty_rooms, own_draws_of


class Offer(NamedTuple):
    """One provider's type. The job needs `instances` of it, and `draws` on its own limits there."""

    provider: str
    name: str
    type: InstanceType
    instances: int
    draws: list[Draw]

    @property
    def price(self) -> int:
        return self.type.price * self.instances


class Rental:
    """A gang rents one type from one provider. `refusals` says what is wrong with each of the other types."""

    def __init__(self, state: State, spec: JobSpec, time_limit: int | None) -> None:
        self.spec, self.time_limit = spec, time_limit
        self._constraints = (*state.queues[spec.queue].settings.constraints, *spec.constraints)
        is_distinct = any(rule.operator == DISTINCT_HOSTS for rule in spec.constraints)
        self._most_on_a_node = 1 if is_distinct else spec.count
        self.refusals: dict[str, str] = {}
        fitting: list[Offer] = []
        for _, provider in sorted(state.providers.items()):
            for name in sorted(provider.settings.types):
                if isinstance(found := self._offer(state, provider, name), Offer):
                    fitting.append(found)
                else:
                    self.refusals[f"{name} of {provider.name}"] = found
        fitting.sort(key=_preference)
        # A provider that is disabled must not price the others out.
        open_now = [offer for offer in fitting if state.providers[offer.provider].settings.enabled] or fitting
        factor = state.cloud.settings.price_factor
        self.offers = [offer for offer in open_now if offer.price * ONE <= open_now[0].price * factor]

    def slots(self, free: Mapping[str, int], devices: list[int]) -> int:
        """How many allocations fit in this room on one instance."""
        resources = self.spec.resources
        slots = min(
            [self._most_on_a_node, *(free.get(name, 0) // amount for name, amount in resources.items())]
        )
        if slots > 0 and (gpu := resources.get(GPU)):
            part = min(gpu, ONE)
            slots = min(slots, sum(max(left, 0) // part for left in devices) // (gpu // part))
        return max(slots, 0)

    def _offer(self, state: State, provider: Provider, name: str) -> Offer | str:
        spec, settings = self.spec, provider.settings
        kind = settings.types[name]
        attributes = kind.node_attributes(provider.name, name)
        if failed := next((one for one in self._constraints if not self._meets(one, attributes)), None):
            return f"fails {failed}"
        if kind.spot and not spec.preemptible:
            return "is spot, which only preemptible jobs use"
        if not (slots := self.slots(*empty_room(state, kind))):
            return "is too small"
        charge = spec.least_charge()
        if GPU in charge and (model := attributes.get(MODEL_ATTRIBUTE)):
            charge[MODEL_PREFIX + model] = charge[GPU]
        offer = Offer(
            provider.name, name, kind, -(-spec.count // slots), own_draws_of(state, spec, Tier.SHARED, charge)
        )
        if empty_rooms(state, {}).first_short(offer.draws) or not _covers(state, spec, attributes):
            return f"is beyond the shared_limit of {spec.project}"
        limits = {
            "max_instances": (settings.max_instances, kind.slots * offer.instances),
            "max_hourly_spend": (settings.max_hourly_spend, offer.price),
            "monthly_budget": (settings.monthly_budget, offer.price),
        }
        passed = next(
            (limit for limit, (most, asked) in limits.items() if most is not None and asked > most), None
        )
        return f"would pass the {passed} of {provider.name}" if passed else offer

    def _meets(self, constraint: Constraint, attributes: Mapping[str, str]) -> bool:
        if constraint.operator == DISTINCT_PROPERTY and self.spec.count > int(constraint.value or 1):
            return False
        return constraint.matches(attributes.get(constraint.attribute))


def empty_room(state: State, kind: InstanceType) -> tuple[dict[str, int], list[int]]:
    """The resources and the GPU devices of an instance that runs nothing."""
    free = {name: state.pool.settings.stretch(name, amount) for name, amount in kind.usable.items()}
    return free, [ONE] * (free.get(GPU, 0) // ONE)


def _covers(state: State, spec: JobSpec, attributes: Mapping[str, str]) -> bool:
    """A limit by GPU model covers no other model."""
    limit = state.projects[spec.project].shared_limit
    return (
        not (GPU in spec.resources and limit.by_model)
        or MODEL_PREFIX + attributes.get(MODEL_ATTRIBUTE, "") in limit.named
    )


def _preference(offer: Offer) -> tuple[object, ...]:
    sizes = [-offer.type.usable.get(resource, 0) for resource in (MEMORY, CPU, DISK)]
    return offer.price, sizes, not offer.type.spot, offer.name, offer.provider
