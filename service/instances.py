"""The steps of an instance's life that the writer records, whoever learns of them."""

from collections.abc import Callable
from functools import partial

from ..domain.cloud import CloudApportioned
from ..domain.instance import (
    COMING,
    JOINED,
    Instance,
    InstanceBooting,
    InstanceEvent,
    InstanceGone,
    InstanceReady,
    InstanceRequested,
    InstanceState,
    InstanceTerminating,
)
from ..domain.node import NodeConfigured, NodeSettings
from ..domain.provider import Fault, ProviderCharged, ProviderSetBack, Setback
from ..scheduler.cloud_plan import CloudPlan, Purchase
from ..scheduler.upkeep import BOOT_TIMEOUT
from .losses import lose_node
from .transaction import Transaction

_CALLED_OFF = "called_off"
_NOT_RECORDED = "The server failed to record the request. Its log says why."


def carry_out_cloud(transaction: Transaction, plan: CloudPlan) -> None:
    state = transaction.state
    for event in plan.changes:
        if instance := state.instances.get(event.instance_id):
            _attempt(transaction, f"instance {instance.name}", partial(_change, transaction, instance, event))
    was_bought = False
    for purchase in plan.purchases:
        subject = f"renting {purchase.type} from {purchase.provider}"
        if _attempt(transaction, subject, partial(_buy, transaction, purchase)):
            was_bought = True
        else:
            _set_back(transaction, purchase)
    if was_bought and (plan.starved or state.cloud.starved_rounds):
        transaction.emit(CloudApportioned(tuple(sorted(plan.starved))))


def _attempt(transaction: Transaction, subject: str, step: Callable[[], None]) -> bool:
    if transaction.cloud_faults:
        return transaction.cloud_faults.attempt(transaction, subject, step)
    step()
    return True


def _change(transaction: Transaction, instance: Instance, event: InstanceEvent) -> None:
    if not isinstance(event, InstanceTerminating):
        transaction.emit(event if instance.state in JOINED else None)
    elif event.code == BOOT_TIMEOUT:
        fail_instance(transaction, instance, Fault.REFUSED, event.message, code=event.code)
    else:
        end_instance(transaction, instance, event.code, event.message)


def _buy(transaction: Transaction, purchase: Purchase) -> None:
    state, (provider, name, zone, gang, is_warm, queue) = transaction.state, purchase
    instance_id, kind = state.last_instance_id + 1, state.providers[provider].settings.types[name]
    client_token = f"{state.ledger.cluster_id if state.ledger else ''}-{instance_id}"
    transaction.emit(
        InstanceRequested(instance_id, provider, name, kind, client_token, zone, gang, is_warm, queue)
    )


def _set_back(transaction: Transaction, purchase: Purchase) -> None:
    """As if the cloud had refused, so that jobs hear of it and try another type or provider."""
    state, now, about = transaction.state, transaction.now, (purchase.type, purchase.zone)
    if (provider := state.providers.get(purchase.provider)) and not provider.setback(now, *about):
        setback = Setback(Fault.REFUSED, _NOT_RECORDED, now + state.cloud.settings.retry_after, *about)
        transaction.emit(ProviderSetBack(provider.name, setback))


def confirm_machine(transaction: Transaction, instance: Instance, external_id: str) -> None:
    if instance.external_id is None:
        transaction.emit(InstanceBooting(instance.instance_id, external_id))


def make_ready(transaction: Transaction, instance: Instance, settings: NodeSettings | None = None) -> None:
    if instance.state in COMING:
        transaction.emit(InstanceReady(instance.instance_id))
        transaction.emit(NodeConfigured(instance.name, None, settings or instance.node_settings()))


def end_instance(transaction: Transaction, instance: Instance, code: str, message: str) -> None:
    """Its jobs lose their node. It is gone at once only if the cloud was never called."""
    state = transaction.state
    if instance.state not in COMING | JOINED:
        return
    transaction.emit(InstanceTerminating(instance.instance_id, code, message))
    if node := state.nodes.get(instance.name):
        transaction.emit(NodeConfigured(node.name, node.settings, None))
        lose_node(
            transaction, node.name, "was taken back by its cloud" if code == "reclaimed" else "was shut down"
        )
    if instance.launch:
        transaction.emit(state.tokens[instance.launch.token_id].revoke())
    else:
        confirm_gone(transaction, instance)


def fail_instance(
    transaction: Transaction, instance: Instance, fault: Fault, message: str, code: str | None = None
) -> None:
    """Remembers the fault, and calls off what would meet it too. A gang gets all of its instances or none."""
    state, request = transaction.state, instance.request
    until = transaction.now + state.cloud.settings.retry_after
    about = () if fault is Fault.AT_QUOTA else (request.type_name, request.zone)
    transaction.emit(ProviderSetBack(request.provider, Setback(fault, message, until, *about)))
    end_instance(transaction, instance, code or fault.value, message)
    for other in list(state.instances_of.get(request.provider, {}).values()):
        would_fail = (
            other.launch is None
            and other.state in COMING
            and about in ((), (other.request.type_name, other.request.zone))
        )
        is_sibling = request.gang is not None and other.request.gang == request.gang and not other.was_used
        if (would_fail or is_sibling) and not other.held and other.name not in state.index.on_node:
            end_instance(transaction, other, _CALLED_OFF, f"{instance.name} failed: {message}")


def confirm_gone(transaction: Transaction, instance: Instance) -> None:
    """It waits while a gang, which is still stopping elsewhere, has its place on the node."""
    if instance.state is InstanceState.TERMINATING and instance.name not in transaction.state.index.on_node:
        if instance.had_machine:
            # The room that a failed gang gives back is the room that was too little for it.
            frees_quota = instance.ending is not None and instance.ending.code != _CALLED_OFF
            provider, costs = instance.request.provider, instance.costs_until(transaction.now)
            transaction.emit(ProviderCharged(provider, instance.instance_id, costs, frees_quota))
        transaction.emit(InstanceGone(instance.instance_id))
