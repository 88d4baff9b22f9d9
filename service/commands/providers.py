"""Changing providers and the cloud's settings, and steering instances."""

from ...domain.cloud import CloudConfigured, CloudSettings
from ...domain.errors import Conflict, bad_value, not_found, unknown
from ...domain.instance import COMING, JOINED, Instance, InstanceHeld
from ...domain.node import NodeState
from ...domain.provider import ProviderConfigured, ProviderSettings
from ...domain.text import plural
from ...projections.state import State
from ..instances import end_instance
from ..transaction import Transaction
from .nodes import check_kinds_of_resource, drain_node


def configure_provider(transaction: Transaction, name: str, settings: ProviderSettings) -> None:
    state = transaction.state
    check_kinds_of_resource(
        state, {resource for kind in settings.types.values() for resource in kind.resources}
    )
    before = state.providers[name].settings if name in state.providers else None
    if before and _place_of(before) != _place_of(settings):
        _check_no_instances(state, name)
    if settings != before:
        transaction.emit(ProviderConfigured(name, before, settings))


def remove_provider(transaction: Transaction, name: str) -> None:
    state = transaction.state
    if name not in state.providers:
        raise not_found("provider", name, state.providers)
    _check_no_instances(state, name)
    transaction.emit(ProviderConfigured(name, state.providers[name].settings, None))


def configure_cloud(transaction: Transaction, settings: CloudSettings) -> None:
    state, before = transaction.state, transaction.state.cloud.settings
    types = {name for provider in state.providers.values() for name in provider.settings.types}
    for name, pool in settings.warm_pools.items():
        if pool == before.warm_pools.get(name):
            continue
        if name not in types:
            raise unknown("type", name, types)
        for queue in pool.queues:
            if queue not in state.queues:
                raise unknown("queue", queue, state.queues)
            if not state.queues[queue].settings.cloud:
                raise bad_value(
                    f"warm_pools.{name}.queues", queue, "does not use the cloud. Set its cloud to true."
                )
    if settings != before:
        transaction.emit(CloudConfigured(before, settings))


def find_instance(state: State, instance_id: int) -> Instance:
    if instance_id not in state.instances:
        raise not_found("instance", instance_id)
    return state.instances[instance_id]


def hold_instance(transaction: Transaction, instance: Instance, *, held: bool) -> None:
    if instance.state not in COMING | JOINED:
        raise Conflict("instance_state", f"Instance {instance.name} is {instance.state}.")
    if held != instance.held:
        transaction.emit(InstanceHeld(instance.instance_id, held))


def drain_instance(transaction: Transaction, instance: Instance) -> None:
    """It goes as soon as it is empty."""
    node = transaction.state.nodes.get(instance.name)
    if node and node.state is not NodeState.DOWN:
        drain_node(transaction, node.name)
    else:
        terminate_instance(transaction, instance)


def terminate_instance(transaction: Transaction, instance: Instance) -> None:
    end_instance(transaction, instance, "terminated", f"Terminated by {transaction.origin.actor.user}.")


def _place_of(settings: ProviderSettings) -> list[str | None]:
    """Where its machines are looked for. Any that stayed behind in another place would be paid for unseen."""
    return [settings.driver, *map(settings.options.get, ("region", "cloud", "endpoint", "profile"))]


def _check_no_instances(state: State, name: str) -> None:
    if live := len(state.instances_of.get(name, ())):
        detail = f"Provider {name} has {plural(live, 'instance')}. Disable it, and wait until they are gone."
        raise Conflict("provider_in_use", detail)
