"""The settings of providers and of cloud overflow."""

from pathlib import Path
from urllib.parse import urlsplit

from ...domain import limits
from ...domain.amounts import MEMORY, ONE, parse_amount, parse_ratio
from ...domain.cloud import CloudSettings, WarmPool
from ...domain.errors import Invalid, bad_value
from ...domain.money import parse_money
from ...domain.node import parse_capacity
from ...domain.provider import VIRTUAL, InstanceType, ProviderSettings
from ...domain.text import check_name, check_range, check_size, check_text, check_texts, check_word
from ...domain.times import parse_duration, parse_positive_duration
from ...service.cloud.driver import Account
from ...service.cloud.drivers import load_driver
from ..schemas.cloud import CloudBody, InstanceTypeBody, ProviderBody, WarmPoolBody
from .values import parse_words

_PROVIDER_CHARACTERS = 40
# EC2 takes 16 KB of user data.
_SETUP_CHARACTERS = 12_000


def parse_provider(name: str, body: ProviderBody) -> ProviderSettings:
    check_text(name, "name", _PROVIDER_CHARACTERS)
    check_size(body.types, "types", limits.INSTANCE_TYPES)
    check_size(body.agent_arguments, "agent_arguments", limits.MAP_ENTRIES)
    most = body.max_instances
    settings = ProviderSettings(
        driver=check_word(body.driver, "driver"),
        types={
            check_name(name, "types"): _type(name, kind, f"types.{name}") for name, kind in body.types.items()
        },
        enabled=body.enabled,
        options=check_texts(body.options, "options"),
        zones=parse_words(body.zones, "zones", limits.MAP_ENTRIES),
        max_instances=None if most is None else check_range(most, "max_instances", 0, limits.GANG_SIZE),
        max_hourly_spend=_money_or_none(body.max_hourly_spend, "max_hourly_spend"),
        monthly_budget=_money_or_none(body.monthly_budget, "monthly_budget"),
        boot_timeout=parse_positive_duration(body.boot_timeout, "boot_timeout"),
        idle_timeout=parse_duration(body.idle_timeout, "idle_timeout"),
        join_url=None if body.join_url is None else _urls(body.join_url),
        setup=check_text(body.setup, "setup", _SETUP_CHARACTERS),
        agent_arguments=tuple(check_text(word, "agent_arguments") for word in body.agent_arguments),
    )
    if settings.driver != VIRTUAL:
        try:
            load_driver(settings.driver, Account("", name, settings.options, Path()))
        except ValueError as error:
            raise Invalid("invalid_value", str(error), {"field": "options"}) from None
    return settings


def parse_cloud(body: CloudBody) -> CloudSettings:
    check_size(body.warm_pools, "warm_pools", limits.INSTANCE_TYPES)
    if (factor := parse_ratio(body.price_factor, "price_factor", limits.UNITS)) < ONE:
        raise bad_value(
            "price_factor", body.price_factor, "would rule out even the cheapest. Give 1 or more."
        )
    most = body.max_running_jobs
    return CloudSettings(
        price_factor=factor,
        retry_after=parse_positive_duration(body.retry_after, "retry_after"),
        max_running_jobs=None if most is None else check_range(most, "max_running_jobs", 1, limits.UNITS),
        supervisor_fraction=parse_ratio(body.supervisor_fraction, "supervisor_fraction", 1),
        warm_pools={
            name: _warm_pool(pool, f"warm_pools.{name[:80]}") for name, pool in body.warm_pools.items()
        },
    )


def _type(name: str, body: InstanceTypeBody, field: str) -> InstanceType:
    resources = parse_capacity(body.resources, f"{field}.resources")
    overhead = parse_amount(MEMORY, body.memory_overhead, f"{field}.memory_overhead")
    if overhead and overhead >= resources.get(MEMORY, 0):
        raise bad_value(
            f"{field}.memory_overhead", body.memory_overhead, "leaves no memory for jobs. Lower it."
        )
    return InstanceType(
        resources=resources,
        price=parse_money(body.price, f"{field}.price"),
        flavor=check_word(name if body.flavor is None else body.flavor, f"{field}.flavor"),
        attributes=check_texts(body.attributes, f"{field}.attributes"),
        spot=body.spot,
        slots=check_range(body.slots, f"{field}.slots", 1, limits.GANG_SIZE),
        memory_overhead=overhead,
    )


def _warm_pool(body: WarmPoolBody, field: str) -> WarmPool:
    for queue, weight in body.queues.items():
        check_range(weight, f"{field}.queues.{queue[:80]}", 1, limits.QUEUE_PRIORITY)
    return WarmPool(check_range(body.min_ready, f"{field}.min_ready", 0, limits.WARM_NODES), body.queues)


def _money_or_none(value: float | str | None, field: str) -> int | None:
    return None if value is None else parse_money(value, field)


def _urls(text: str) -> str:
    """One, or several with commas between them, as in `TENURE_URL`."""
    return ",".join(_url(one.strip()) for one in check_text(text, "join_url").split(","))


def _url(text: str) -> str:
    try:
        parts = urlsplit(check_word(text, "join_url"))
        if parts.scheme in ("http", "https") and parts.hostname and not parts.username:
            return text
    except ValueError:
        pass
    raise bad_value("join_url", text, "is not a server's URL. Write it like https://tenure.example.org:7460.")
