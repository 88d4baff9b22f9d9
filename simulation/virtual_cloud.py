"""A cloud that exists only on the virtual clock: every launch succeeds, and takes the same time to boot."""

from collections.abc import Iterator
from functools import partial

from ..domain.events import Record
from ..domain.instance import COMING, InstanceLaunching, InstanceRequested, InstanceState, InstanceTerminating
from ..domain.node import NodeAgentJoined
from ..domain.provider import VIRTUAL
from ..domain.times import MINUTE
from ..domain.token import Role
from ..projections.state import State
from ..service import instances
from ..service.commands.tokens import issue_token, new_secret
from ..service.transaction import Transaction
from ..service.writer import Command

BOOT_TIME = 2 * MINUTE


def answers_to(record: Record, boot_time: int) -> Iterator[tuple[int, Command]]:
    """What the cloud and its agents would do about an event, and when."""
    event = record.event
    if isinstance(event, InstanceRequested):
        yield record.time, partial(launch, instance_id=event.instance_id)
        yield record.time + boot_time, partial(boot, instance_id=event.instance_id)
    elif isinstance(event, InstanceTerminating):
        yield record.time, partial(vanish, instance_id=event.instance_id)


def answers_owed(state: State, boot_time: int) -> Iterator[tuple[int, Command]]:
    """For the instances that are on their way, in or out, when a run begins."""
    for instance_id, instance in state.instances.items():
        if instance.state in COMING:
            yield state.time, partial(launch, instance_id=instance_id)
            yield instance.requested_at + boot_time, partial(boot, instance_id=instance_id)
        elif instance.state is InstanceState.TERMINATING:
            yield state.time, partial(vanish, instance_id=instance_id)


def give_agent(transaction: Transaction, name: str) -> None:
    """Commands run only on nodes that have one."""
    if (node := transaction.state.nodes.get(name)) and node.agent_digest is None:
        transaction.emit(NodeAgentJoined(name, VIRTUAL, node.settings))


def launch(transaction: Transaction, instance_id: int) -> None:
    if (
        instance := transaction.state.instances.get(instance_id)
    ) and instance.state is InstanceState.REQUESTED:
        token_id = issue_token(transaction, instance.name, Role.NODE, new_secret(), node=instance.name)
        transaction.emit(InstanceLaunching(instance_id, token_id, ""))
        instances.confirm_machine(transaction, instance, f"virtual-{instance_id}")


def boot(transaction: Transaction, instance_id: int) -> None:
    if instance := transaction.state.instances.get(instance_id):
        instances.make_ready(transaction, instance)
        give_agent(transaction, instance.name)


def vanish(transaction: Transaction, instance_id: int) -> None:
    if instance := transaction.state.instances.get(instance_id):
        instances.confirm_gone(transaction, instance)


def cost_so_far(state: State, now: int) -> int:
    """Of every instance, gone or not."""
    gone = sum(amount for provider in state.providers.values() for amount in provider.spent.values())
    return gone + sum(instance.cost_between(0, now) for instance in state.instances.values())
