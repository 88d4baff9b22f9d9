"""`tenure provider`: the clouds that instances are rented from, and those instances."""

from contextlib import suppress
from typing import Annotated

import msgspec
import typer

from ..api.client import NotFound, ProviderBody
from ..api.schemas.cloud import InstanceView
from ..domain.errors import Conflict, bad_value, not_found
from . import provider_views
from .batch import for_each
from .options import At, Json, Name, Names, Reason, connect, noun, text_option
from .output import print_json, report, say
from .values import (
    only_given,
    read_amounts,
    read_at,
    read_delay,
    read_duration,
    read_list,
    read_pairs,
    read_unset,
)

app = typer.Typer()
verbs = noun(app, "provider", "See and change cloud providers, and steer their instances.")

Instances = Annotated[list[str], typer.Argument(metavar="INSTANCE", help="Such as aws@17, or 17.")]

# The setting behind each option.
_FIELDS = {name.replace("_", "-"): name for name in ProviderBody.__struct_fields__} | {
    "option": "options",
    "zone": "zones",
    "agent-argument": "agent_arguments",
}


@verbs.command("list")
def list_providers(at: At = None, as_json: Json = False) -> None:
    """List the providers, with their instances, spend and budget left."""
    providers = list(connect().providers.list(at=read_at(at)))
    (print_json if as_json else provider_views.print_providers)(providers)


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show a provider's settings, types and instances."""
    client, when = connect(), read_at(at)
    provider = client.providers.get(name, at=when)
    if as_json:
        print_json(provider)
        return
    provider_views.print_provider(provider)
    say()
    provider_views.print_instances(list(client.instances.list(provider=name, at=when)))


@verbs.command()
def instances(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)] = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """List the instances that are not gone, of one provider or of all."""
    client, when = connect(), read_at(at)
    if name is not None:
        client.providers.get(name, at=when)
    found = list(client.instances.list(provider=name, at=when))
    (print_json if as_json else provider_views.print_instances)(found)


@verbs.command("add", help="Add a provider. A cluster file can say the same, and more.")
@verbs.command("set", help="Change some of a provider's settings. --type and --option add to what it has.")
def configure(
    context: typer.Context,
    name: Name,
    driver: Annotated[str | None, text_option("--driver", "NAME", "ec2, openstack or local.")] = None,
    types: Annotated[
        list[str] | None,
        text_option("--type", "NAME:K=V,...", "Such as m5.large:cpu=2,memory=8GiB,price=0.096. Repeatable."),
    ] = None,
    remove_type: Annotated[
        list[str] | None, text_option("--remove-type", "NAME", "Offer it no more.")
    ] = None,
    option: Annotated[
        list[str] | None, text_option("--option", "NAME=VALUE", "For the driver. No value removes it.")
    ] = None,
    zone: Annotated[list[str] | None, text_option("--zone", "NAME", "Zones, in the order to try.")] = None,
    max_instances: Annotated[int | None, text_option("--max-instances", "N", "The most slots.")] = None,
    max_hourly_spend: Annotated[
        str | None, text_option("--max-hourly-spend", "MONEY", "The most that its prices may add up to.")
    ] = None,
    monthly_budget: Annotated[
        str | None, text_option("--monthly-budget", "MONEY", "For each calendar month, in UTC.")
    ] = None,
    boot_timeout: Annotated[
        str | None, text_option("--boot-timeout", "DURATION", "How long an instance has to join.")
    ] = None,
    idle_timeout: Annotated[
        str | None, text_option("--idle-timeout", "DURATION", "How long an empty instance is kept.")
    ] = None,
    join_url: Annotated[
        str | None, text_option("--join-url", "URL", "Where instances reach this server.")
    ] = None,
    setup: Annotated[str | None, text_option("--setup", "SCRIPT", "Runs before the agent.")] = None,
    agent_argument: Annotated[
        list[str] | None, text_option("--agent-argument", "WORD", "For `tenure agent`. Repeatable.")
    ] = None,
    unset: Annotated[
        list[str] | None, text_option("--unset", "OPTION", "Return a setting to its default.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    given = {
        "driver": driver,
        "types": dict.fromkeys(read_list(remove_type)) | dict(map(_read_type, types or ())) or None,
        "options": {key: text or None for key, text in read_pairs(option, "--option").items()} or None,
        "zones": read_list(zone) or None,
        "max_instances": max_instances,
        "max_hourly_spend": max_hourly_spend,
        "monthly_budget": monthly_budget,
        "boot_timeout": read_duration(boot_timeout, "--boot-timeout"),
        "idle_timeout": read_delay(idle_timeout, "--idle-timeout"),
        "join_url": join_url,
        "setup": setup,
        "agent_arguments": agent_argument or None,
    }
    settings = only_given(given)
    changes = read_unset(unset, _FIELDS, "provider") | settings
    creating, providers = context.info_name == "add", connect().providers
    if creating:
        try:
            body = msgspec.convert(settings, ProviderBody)
        except msgspec.ValidationError:
            mend = "Give a --driver, a --type with resources and a price, and a value for each --option."
            raise typer.BadParameter(mend) from None
        with suppress(NotFound):
            providers.get(name)
            raise Conflict(
                "provider_exists", f"Provider {name} exists. Change it with `tenure provider set`."
            )
        provider = providers.put(name, body, reason=reason)
    elif changes:
        provider = providers.patch(name, changes, reason=reason)
    else:
        raise typer.BadParameter("Name a setting to change, such as --monthly-budget 500.")
    report(provider, as_json, f"Provider {provider.name} is {'added' if creating else 'changed'}.")


@verbs.command("disable", help="Rent and start nothing there. Its instances go as they empty.")
@verbs.command("enable", help="Let jobs rent there again.")
def switch(context: typer.Context, names: Names, reason: Reason = None, as_json: Json = False) -> None:
    providers, changes = connect().providers, {"enabled": context.info_name == "enable"}
    for_each(
        names, lambda name: providers.patch(name, changes, reason=reason), provider_views.describe, as_json
    )


@verbs.command()
def remove(names: Names, reason: Reason = None, as_json: Json = False) -> None:
    """Remove providers that have no instances."""
    providers = connect().providers
    for_each(
        names,
        lambda name: providers.remove(name, reason=reason),
        lambda gone: f"Provider {gone.name} is removed.",
        as_json,
    )


@verbs.command("terminate", help="Shut instances down now. Their jobs lose their node.")
@verbs.command("drain", help="Shut instances down once they are empty.")
@verbs.command("resume", help="End the hold on instances.")
@verbs.command("hold", help="Keep instances, with no new work on them.")
def steer(context: typer.Context, names: Instances, reason: Reason = None, as_json: Json = False) -> None:
    calls = connect().instances
    act = getattr(calls, str(context.info_name))
    ids = {name: _read_instance(name) for name in names}
    for name, instance_id in ids.items():
        # A slip in the number must not end an instance of another provider.
        with suppress(NotFound):
            if "@" in name and calls.get(instance_id).name != name:
                raise not_found("instance", name)
    for_each(list(ids.values()), lambda number: act(number, reason=reason), _describe_instance, as_json)


def _describe_instance(instance: InstanceView) -> str:
    return f"Instance {instance.name} is {instance.state}{', and held' if instance.held else ''}."


def _read_instance(text: str) -> int:
    from ..domain.instance import instance_id_in

    if (instance_id := instance_id_in(text if "@" in text else f"any@{text}")) is None:
        raise bad_value("INSTANCE", text, "is not an instance. Write it like aws@17, or 17.")
    return instance_id


def _read_type(text: str) -> tuple[str, dict[str, object]]:
    """A key is a field of a type, or an attribute if it has a dot, or else a resource."""
    name, _, pairs = text.partition(":")
    if not (name.strip() and pairs) or "=" in name:
        raise bad_value(
            "--type", text, "is not a type. Write it like m5.large:cpu=2,memory=8GiB,price=0.096."
        )
    fields: dict[str, object] = {}
    attributes: dict[str, str] = {}
    resources: list[str] = []
    for key, value in read_pairs(read_list([pairs]), "--type").items():
        if key in ("price", "flavor", "memory_overhead"):
            fields[key] = value
        elif key == "spot":
            if value.lower() not in ("true", "false"):
                raise bad_value("--type spot", value, "is neither true nor false.")
            fields[key] = value.lower() == "true"
        elif key == "slots":
            if not (value.isdecimal() and len(value) < 10):
                raise bad_value("--type slots", value, "is not a whole number.")
            fields[key] = int(value)
        elif "." in key:
            attributes[key] = value
        else:
            resources.append(f"{key}={value}")
    if resources:
        fields["resources"] = read_amounts(resources, "--type")
    return name.strip(), fields | {"attributes": attributes}
