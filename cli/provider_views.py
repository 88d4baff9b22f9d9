"""Providers and instances, printed for people."""

import shlex

from ..api.schemas.cloud import InstanceTypeView, InstanceView, ProviderView, SetbackView
from ..domain.amounts import MEMORY
from . import formats
from .output import print_fields, print_table, say


def describe(provider: ProviderView) -> str:
    return f"Provider {provider.name} is {_state(provider)}."


def print_providers(providers: list[ProviderView]) -> None:
    headings = ["PROVIDER", "DRIVER", "STATE", "SLOTS", "HOURLY", "THIS MONTH", "BUDGET LEFT", "INSTANCES"]
    rows = [
        [one.name, one.driver, _state(one), *_use(one).values(), formats.counts(one.instances)]
        for one in providers
    ]
    print_table(headings, rows, "No providers.")
    for provider in providers:
        for setback in provider.setbacks:
            say(f"{provider.name}: {_setback(setback)}")


def print_provider(provider: ProviderView) -> None:
    say(describe(provider))
    settings = {
        "driver": provider.driver,
        "options": formats.pairs(provider.options),
        "zones": ", ".join(provider.zones),
        **_use(provider),
        "monthly budget": formats.money(provider.monthly_budget),
        "boot timeout": formats.duration(provider.boot_timeout),
        "idle timeout": formats.duration(provider.idle_timeout),
        "join URL": provider.join_url,
        "setup": provider.setup,
        "agent arguments": shlex.join(provider.agent_arguments),
    }
    print_fields([*settings.items(), *(("setback", _setback(setback)) for setback in provider.setbacks)])
    say()
    rows = [_type_row(name, kind) for name, kind in provider.types.items()]
    print_table(
        ["TYPE", "FLAVOR", "PRICE", "SLOTS", "OVERHEAD", "RESOURCES", "ATTRIBUTES"], rows, "No types."
    )


def print_instances(instances: list[InstanceView]) -> None:
    headings = ["INSTANCE", "TYPE", "ZONE", "STATE", "MACHINE", "PRICE", "COST", "JOBS", "NOTE"]
    print_table(headings, map(_instance_row, instances), "No instances.")


def _state(provider: ProviderView) -> str:
    return "enabled" if provider.enabled else "disabled"


def _use(provider: ProviderView) -> dict[str, str]:
    most, hourly = provider.max_instances, formats.money(provider.max_hourly_spend)
    return {
        "slots": f"{provider.slots_used:,}" + ("" if most is None else f"/{most:,}"),
        "hourly spend": formats.money(provider.hourly_spend) + (hourly and f"/{hourly}"),
        "this month": formats.money(provider.spent_this_month),
        "budget left": formats.money(provider.budget_left),
    }


def _setback(setback: SetbackView) -> str:
    about = (f" for {setback.type}" if setback.type else "") + (f" in {setback.zone}" if setback.zone else "")
    return (
        f"{setback.fault.replace('_', ' ')}{about} until {formats.moment(setback.until)}: {setback.message}"
    )


def _type_row(name: str, kind: InstanceTypeView) -> list[object]:
    price = formats.money(kind.price) + (" spot" if kind.spot else "")
    overhead = formats.amount(MEMORY, kind.memory_overhead) if kind.memory_overhead else ""
    machine = formats.resources(kind.resources), formats.pairs(kind.attributes)
    return [name, kind.flavor, price, kind.slots, overhead, *machine]


def _instance_row(instance: InstanceView) -> list[object]:
    notes = (
        instance.end_reason,
        "held" if instance.held else None,
        instance.queue and f"kept for {instance.queue}",
        instance.idle_since
        and not instance.end_reason
        and f"idle since {formats.moment(instance.idle_since)}",
    )
    return [
        *(instance.name, instance.type, instance.zone, instance.state, instance.external_id),
        *(formats.money(instance.price), formats.money(instance.cost)),
        formats.some([str(job_id) for job_id in instance.jobs]),
        "; ".join(note for note in notes if note),
    ]
