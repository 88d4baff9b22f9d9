"""Keeps the fleet no larger than it must be: time-outs, spares, and warm pools."""

from collections import Counter

from ..domain.cloud import WarmPool
from ..domain.instance import (
    COMING,
    JOINED,
    Instance,
    InstanceDraining,
    InstanceIdled,
    InstanceReady,
    InstanceState,
    InstanceTerminating,
    InstanceUsed,
)
from ..domain.money import month_of
from ..domain.node import NodeState
from ..domain.times import HOUR, format_duration
from .apportioning import Cost, Want, apportion, deal
from .cloud_plan import Purchase
from .fleet import Account, Berth, Fleet
from .plan import Plan

BOOT_TIMEOUT = "boot_timeout"


class Upkeep:
    """Runs after the jobs have had their turn, so that it knows which instances are spare."""

    def __init__(self, plan: Plan, fleet: Fleet) -> None:
        self._plan, self._fleet, self._state = plan, fleet, plan.state
        self._ended: set[int] = set()
        # Jobs for which some provider will have room, so that no other need make any.
        self._provided_for: set[int] = set()

    def run(self, *, saw_every_job: bool) -> None:
        started_on = {
            instance.instance_id for instance, berth in self._fleet.all_berths() if berth.is_started_on
        }
        for instance in self._state.instances.values():
            self._follow(instance, instance.instance_id in started_on)
        if not saw_every_job:
            return
        for account in self._fleet.accounts.values():
            self._make_room(account)
            if (
                account.takes_work
                and account.spending.hourly
                and account.provider.settings.monthly_budget is not None
            ):
                runs_out = self._plan.now + -(-account.budget_left * HOUR // account.spending.hourly)
                self._plan.run_again(min(runs_out, month_of(self._plan.now)[2]))
        for name, pool in sorted(self._state.cloud.settings.warm_pools.items()):
            self._keep_warm(name, pool)
        for instance, berth in self._spares():
            self._end_if_idle(instance, berth)

    def _follow(self, instance: Instance, is_started_on: bool) -> None:
        """Keeps an instance in step with its node."""
        plan, settings = self._plan, self._state.providers[instance.request.provider].settings
        if instance.state in COMING and not instance.held:
            since = instance.requested_at if instance.launched_at is None else instance.launched_at
            if plan.now >= (deadline := since + settings.boot_timeout):
                what = "No agent joined" if instance.had_machine else "The cloud gave no machine"
                self._end(instance, BOOT_TIMEOUT, f"{what} within {format_duration(settings.boot_timeout)}.")
            else:
                plan.run_again(deadline)
        if instance.state not in JOINED:
            return
        node, changes = self._state.nodes[instance.name], plan.cloud.changes
        is_busy = is_started_on or instance.name in self._state.index.on_node
        if is_busy == (instance.idle_since is not None):
            changes.append((InstanceUsed if is_busy else InstanceIdled)(instance.instance_id))
            plan.run_again(plan.now)
        if (node.state is NodeState.DRAINING) != (
            instance.state is InstanceState.DRAINING
        ) and node.state is not NodeState.DOWN:
            changes.append(
                (InstanceReady if node.state is NodeState.READY else InstanceDraining)(instance.instance_id)
            )
        if not instance.held and node.state is NodeState.DOWN:
            self._end(instance, "node_down", "Its node went down.")
        elif not (instance.held or is_busy) and node.state is NodeState.DRAINING:
            self._end(instance, "drained", "It was drained, and is empty.")

    def _make_room(self, account: Account) -> None:
        """Shuts down spares for the job that waits here: those still to come first, then the longest idle."""
        if account.closed_by is None or account.closed_by in self._provided_for:
            return
        name = account.provider.name
        freed = [one for one in self._state.instances_of.get(name, {}).values() if self._is_leaving(one)]
        for instance in freed:
            account.take(Cost(-instance.request.type.slots, -instance.request.type.price))
        spares = [
            one for one, berth in self._spares() if one.request.provider == name and not berth.is_counted_on
        ]

        def will_have_room() -> bool:
            short = account.short_of(account.wanted)
            return short is None or (short == "quota" and bool(freed))

        for instance in sorted(
            spares, key=lambda one: (one.has_joined, one.idle_since or 0, -one.instance_id)
        ):
            if will_have_room():
                break
            self._end(instance, "room_wanted", f"Job {account.closed_by} needs its place at {name}.")
            account.take(Cost(-instance.request.type.slots, -instance.request.type.price))
            freed.append(instance)
        if will_have_room():
            self._provided_for.add(account.closed_by)

    def _keep_warm(self, name: str, pool: WarmPool) -> None:
        accounts, now = self._fleet.accounts, self._plan.now
        kept: Counter[str] = Counter()
        for instance, berth in self._spares():
            request, account = instance.request, accounts[instance.request.provider]
            is_current = (kind := account.provider.settings.types.get(name)) and kind.is_same_machine(
                request.type
            )
            queue = None if instance.was_used else request.queue
            is_wanted = request.type_name == name and is_current and queue in (None, *pool.queues)
            if is_wanted and account.takes_work and kept.total() < pool.min_ready:
                berth.is_claimed = True
                kept[queue or ""] += 1
        if not self._state.policy.enabled or kept.total() >= pool.min_ready:
            return
        offers: dict[str, Cost] = {}
        for provider, account in accounts.items():
            if (kind := account.provider.settings.types.get(name)) and account.provider.settings.enabled:
                for setback in account.provider.setbacks:
                    if setback.until > now:
                        self._plan.run_again(setback.until)
                if account.provider.settings.monthly_budget is not None:
                    self._plan.run_again(month_of(now)[2])
                if (
                    account.closed_by is None
                    and account.takes_work
                    and account.provider.open_zones(name, now)
                ):
                    offers[provider] = Cost(kind.slots, kind.price)
        want = Want(name, pool.min_ready - kept.total(), offers)
        granted = apportion([want], {provider: accounts[provider].room for provider in offers}).get(name, {})
        dealt = deal(sum(granted.values()), dict(sorted(pool.queues.items())), kept)
        queues = Counter(dealt).elements()
        for provider, count in granted.items():
            accounts[provider].take(Cost(offers[provider].slots * count, offers[provider].price * count))
            zone = accounts[provider].provider.open_zones(name, now)[0]
            self._plan.cloud.purchases += (
                Purchase(provider, name, zone, None, True, next(queues, None)) for _ in range(count)
            )

    def _end_if_idle(self, instance: Instance, berth: Berth) -> None:
        account = self._fleet.accounts[instance.request.provider]
        settings = account.provider.settings
        if instance.launch is None and not instance.has_joined:
            self._end(instance, "not_needed", "No job needs it any more.")
        elif not account.takes_work:
            why = "has spent its budget" if settings.enabled else "is disabled"
            self._end(instance, "provider_closed", f"Provider {account.provider.name} {why}.")
        elif berth.is_ready and instance.idle_since is not None:
            if self._plan.now >= (deadline := instance.idle_since + settings.idle_timeout):
                self._end(instance, "idle", f"It was idle for {format_duration(settings.idle_timeout)}.")
            else:
                self._plan.run_again(deadline)

    def _spares(self) -> list[tuple[Instance, Berth]]:
        berths = self._fleet.all_berths()
        return [
            (one, berth) for one, berth in berths if berth.is_spare and one.instance_id not in self._ended
        ]

    def _is_leaving(self, instance: Instance) -> bool:
        return instance.state is InstanceState.TERMINATING or instance.instance_id in self._ended

    def _end(self, instance: Instance, code: str, message: str) -> None:
        self._ended.add(instance.instance_id)
        self._plan.cloud.changes.append(InstanceTerminating(instance.instance_id, code, message))
        self._plan.run_again(self._plan.now)
