"""Providers, their instances, and the settings of cloud overflow."""

from collections import Counter
from typing import Any

from msgspec import structs

from ...domain.amounts import from_thousandths, to_numbers
from ...domain.instance import Instance
from ...domain.money import to_currency
from ...domain.provider import InstanceType, Provider, Setback
from ...domain.times import to_datetime, to_seconds
from ...scheduler.fleet import spending
from ...service.commands.providers import find_instance
from ...service.moment import Moment
from ..schemas.cloud import CloudView, InstanceTypeView, InstanceView, ProviderView, SetbackView, WarmPoolBody
from ..schemas.common import Page
from ..schemas.queries import InstancesQuery
from .common import page_of_numbers, time_or_none
from .viewer import Viewer


def provider_view(moment: Moment, provider: Provider) -> ProviderView:
    settings, (slots, hourly, this_month) = provider.settings, spending(moment.state, provider, moment.now)
    budget, live = settings.monthly_budget, moment.state.instances_of.get(provider.name, {}).values()
    return ProviderView(
        name=provider.name,
        driver=settings.driver,
        types={name: _type_view(kind) for name, kind in settings.types.items()},
        enabled=settings.enabled,
        options=settings.options,
        zones=list(settings.zones),
        max_instances=settings.max_instances,
        max_hourly_spend=None
        if settings.max_hourly_spend is None
        else to_currency(settings.max_hourly_spend),
        monthly_budget=None if budget is None else to_currency(budget),
        boot_timeout=to_seconds(settings.boot_timeout),
        idle_timeout=to_seconds(settings.idle_timeout),
        join_url=settings.join_url,
        setup=settings.setup,
        agent_arguments=list(settings.agent_arguments),
        instances=dict(Counter(instance.state.value for instance in live)),
        slots_used=slots,
        hourly_spend=to_currency(hourly),
        spent_this_month=to_currency(this_month),
        budget_left=None if budget is None else to_currency(max(0, budget - this_month)),
        setbacks=[_setback_view(setback) for setback in provider.setbacks if setback.until > moment.now],
    )


def cloud_view(moment: Moment) -> CloudView:
    settings = moment.state.cloud.settings
    return CloudView(
        price_factor=from_thousandths(settings.price_factor),
        retry_after=to_seconds(settings.retry_after),
        max_running_jobs=settings.max_running_jobs,
        supervisor_fraction=from_thousandths(settings.supervisor_fraction),
        warm_pools={name: WarmPoolBody(**structs.asdict(pool)) for name, pool in settings.warm_pools.items()},
        running_jobs=len(moment.state.index.on_cloud),
    )


def instance_page(query: InstancesQuery, moment: Moment, viewer: Viewer) -> Page[InstanceView]:
    instances = moment.state.instances
    wanted = (number for number, one in instances.items() if query.provider in (None, one.request.provider))
    return page_of_numbers(wanted, query, lambda number: instance_view(moment, instances[number]))


def instance_by_id(instance_id: int, moment: Moment, viewer: Viewer) -> InstanceView:
    return instance_view(moment, find_instance(moment.state, instance_id))


def instance_view(moment: Moment, instance: Instance) -> InstanceView:
    request = instance.request
    return InstanceView(
        id=instance.instance_id,
        name=instance.name,
        provider=request.provider,
        type=request.type_name,
        zone=request.zone,
        state=instance.state.value,
        held=instance.held,
        external_id=instance.external_id,
        price=to_currency(request.type.price),
        cost=to_currency(instance.cost_between(0, moment.now)),
        queue=None if instance.was_used else request.queue,
        jobs=[job.job_id for job in moment.state.index.held_on(instance.name)],
        requested_at=to_datetime(instance.requested_at),
        idle_since=time_or_none(instance.idle_since),
        end_reason=instance.ending and instance.ending.message,
    )


def _setback_view(setback: Setback) -> SetbackView:
    until: dict[str, Any] = {"until": to_datetime(setback.until)}
    return SetbackView(**structs.asdict(setback) | until)


def _type_view(kind: InstanceType) -> InstanceTypeView:
    numbers: dict[str, Any] = {"resources": to_numbers(kind.resources), "price": to_currency(kind.price)}
    return InstanceTypeView(**structs.asdict(kind) | numbers)
