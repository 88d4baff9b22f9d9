"""The rented instances as one pass sees them: the room on each, and what each provider has left."""

from collections.abc import Iterator
from typing import NamedTuple

from ..domain.amounts import GPU, MODEL_ATTRIBUTE, add
from ..domain.instance import COMING, Instance, InstanceState
from ..domain.job_spec import Allocation, JobSpec
from ..domain.money import month_of
from ..domain.node import NodeState
from ..domain.provider import InstanceType, Provider
from ..projections.state import State
from .apportioning import Cost
from .rental import empty_room
from .scoring import take_devices

UNBOUNDED = 10**18


class Spending(NamedTuple):
    slots: int
    hourly: int
    this_month: int


def spending(state: State, provider: Provider, now: int) -> Spending:
    month, start, _ = month_of(now)
    live = state.instances_of.get(provider.name, {}).values()
    return Spending(
        sum(instance.request.type.slots for instance in live),
        sum(instance.request.type.price for instance in live),
        provider.spent.get(month, 0) + sum(instance.cost_between(start, now) for instance in live),
    )


class Account:
    """What a provider has room for. A budget must cover one more hour of every instance."""

    def __init__(self, state: State, provider: Provider, now: int) -> None:
        settings = provider.settings
        self.provider, self.spending = provider, spending(state, provider, now)
        self.budget_left = (
            UNBOUNDED
            if settings.monthly_budget is None
            else settings.monthly_budget - self.spending.this_month
        )
        self.quota = provider.setback(now)
        self._slots = (
            UNBOUNDED if settings.max_instances is None else settings.max_instances
        ) - self.spending.slots
        self._spend = (
            UNBOUNDED if settings.max_hourly_spend is None else settings.max_hourly_spend
        ) - self.spending.hourly
        self._budget = self.budget_left - self.spending.hourly
        # The job that is waiting for room here, which later jobs must not pass, and what it wants.
        self.closed_by: int | None = None
        self.wanted = Cost(0, 0)

    @property
    def room(self) -> Cost:
        return Cost(0 if self.quota else self._slots, max(0, min(self._spend, self._budget)))

    @property
    def takes_work(self) -> bool:
        settings = self.provider.settings
        return settings.enabled and (self.budget_left > 0 or not self.spending.hourly)

    def short_of(self, cost: Cost) -> str | None:
        """The first limit that has no room for this. The budget is first, since waiting does not mend it."""
        short = {
            "monthly_budget": cost.price > max(self._budget, 0) or not self.takes_work,
            "max_instances": cost.slots > self._slots,
            "max_hourly_spend": cost.price > max(self._spend, 0),
            "quota": self.quota is not None,
        }
        return next((limit for limit, is_short in short.items() if is_short), None)

    def take(self, cost: Cost) -> None:
        self._slots, self._spend, self._budget = (
            self._slots - cost.slots,
            self._spend - cost.price,
            self._budget - cost.price,
        )


class Berth:
    """The room on one instance, or on one that is only planned."""

    def __init__(self, state: State, kind: InstanceType, instance: Instance | None = None) -> None:
        self.kind, self.instance = kind, instance
        self.free, self.devices = empty_room(state, kind)
        self.is_ready = instance is not None and instance.state is InstanceState.READY
        self.is_busy = instance is not None and instance.name in state.index.on_node
        self.is_claimed = self.is_started_on = False
        # By a gang that is waiting for the rest of its instances.
        self.is_counted_on = False
        if instance and self.is_busy:
            table = state.table
            free: list[int] = table.free[:, table.column[instance.name]].tolist()
            self.free, self.devices = dict(zip(table.row, free, strict=False)), free[table.devices]

    @property
    def is_spare(self) -> bool:
        return not (self.is_busy or self.is_claimed)

    @property
    def is_fresh(self) -> bool:
        """It was rented for jobs that have yet to run on it. Taking it from them would only churn."""
        return self.instance is not None and not (self.instance.was_used or self.instance.request.is_warm)

    def is_open_to(self, spec: JobSpec) -> bool:
        return (
            self.instance is None
            or self.instance.was_used
            or self.instance.request.queue in (None, spec.queue)
        )

    def take(self, spec: JobSpec) -> Allocation:
        self.is_claimed = True
        add(self.free, spec.resources, -1)
        name, gpu = self.instance.name if self.instance else "", spec.resources.get(GPU)
        if not gpu:
            return Allocation(name)
        return Allocation(
            name, take_devices(self.devices, gpu), self.kind.attributes.get(MODEL_ATTRIBUTE, "")
        )


class Fleet:
    """`berths` are by provider and type: the ready first, and of those the busy, so that others can go."""

    def __init__(self, state: State, now: int) -> None:
        self.accounts = {name: Account(state, state.providers[name], now) for name in sorted(state.providers)}
        self.berths: dict[tuple[str, str], list[Berth]] = {}
        for instance in state.instances.values():
            request = instance.request
            if _takes_work(state, instance):
                self.berths.setdefault((request.provider, request.type_name), []).append(
                    Berth(state, request.type, instance)
                )
        for berths in self.berths.values():
            berths.sort(key=_order_of_use)

    def all_berths(self) -> Iterator[tuple[Instance, Berth]]:
        for berths in self.berths.values():
            yield from ((berth.instance, berth) for berth in berths if berth.instance)


def _takes_work(state: State, instance: Instance) -> bool:
    if instance.held or instance.state in COMING:
        return not instance.held
    return instance.state is InstanceState.READY and state.nodes[instance.name].state is NodeState.READY


def _order_of_use(berth: Berth) -> tuple[int, ...]:
    instance = berth.instance
    assert instance is not None
    return (
        not berth.is_ready,
        not berth.is_busy,
        -(instance.idle_since or 0),
        instance.launch is None,
        instance.instance_id,
    )
