"""What a listing of a provider's machines proves about its instances."""

from typing import NamedTuple

from ...domain.instance import COMING, JOINED, Instance, InstanceNotBuilt, InstanceState
from ...domain.provider import Fault, StrayFound
from .. import instances
from ..transaction import Transaction
from .driver import Machine, Phase

_MESSAGE_CHARACTERS = 500
_LEAVING = (Phase.ENDING, Phase.GONE)


class Findings(NamedTuple):
    """The machines to terminate, and the instances whose last launch has made no machine."""

    unwanted: list[str]
    not_made: set[int]


class Listings:
    """A machine can be missing from a listing for `visibility` after its launch."""

    def __init__(self, provider: str, visibility: int) -> None:
        self._provider, self._visibility = provider, visibility
        # Machines that a listing has shown, and those that the cloud has agreed to end.
        self._shown: set[str] = set()
        self._terminated: set[str] = set()

    def note_terminated(self, external_id: str) -> None:
        self._terminated.add(external_id)

    def compare(self, machines: list[Machine], listed_at: int, transaction: Transaction) -> Findings:
        live = transaction.state.instances_of.get(self._provider, {}).values()
        by_name = {instance.name: instance for instance in live if instance.launch}
        findings = Findings([], set())
        for machine in sorted(machines, key=lambda machine: machine.phase is not Phase.ALIVE):
            instance = by_name.get(machine.name)
            if instance and instance.external_id in (None, machine.external_id):
                del by_name[machine.name]
                _follow(transaction, instance, machine)
                if instance.state is InstanceState.TERMINATING and machine.phase not in _LEAVING:
                    findings.unwanted.append(machine.external_id)
            elif machine.phase not in _LEAVING:
                findings.unwanted.append(machine.external_id)
                if machine.external_id not in self._shown:
                    transaction.emit(StrayFound(self._provider, machine.external_id, one_line(machine.name)))
        missing = [instance for instance in by_name.values() if self._should_show(instance, listed_at)]
        # A listing that lacks a machine whose agent is alive is wrong, and proves nothing about any other.
        if not any(instance.state in JOINED and not instance.held for instance in missing):
            for instance in missing:
                if instance.state is InstanceState.REQUESTED:
                    findings.not_made.add(instance.instance_id)
                elif instance.external_id is None or instance.external_id in self._terminated:
                    instances.confirm_gone(transaction, instance)
        ours = {instance.external_id for instance in live}
        self._shown = (self._shown & ours) | {machine.external_id for machine in machines}
        self._terminated &= ours
        return findings

    def _should_show(self, instance: Instance, listed_at: int) -> bool:
        return instance.external_id in self._shown or (
            instance.last_call_at is not None and instance.last_call_at + self._visibility <= listed_at
        )


def _follow(transaction: Transaction, instance: Instance, machine: Machine) -> None:
    instances.confirm_machine(transaction, instance, machine.external_id)
    if machine.fault in (Fault.AT_CAPACITY, Fault.AT_QUOTA) and not (
        instance.has_joined or instance.is_not_built
    ):
        transaction.emit(InstanceNotBuilt(instance.instance_id))
    if machine.phase is Phase.ALIVE or (machine.phase is Phase.FAILED and instance.held):
        return
    message = one_line(machine.message) or f"The cloud lists its machine as {machine.phase}."
    if instance.state in COMING:
        instances.fail_instance(transaction, instance, machine.fault or Fault.REFUSED, message)
    else:
        code = "reclaimed" if machine.was_reclaimed else "lost"
        instances.end_instance(transaction, instance, code, message)
    if machine.phase is Phase.GONE:
        instances.confirm_gone(transaction, instance)


def one_line(text: str) -> str:
    """A cloud's words, made fit for the log."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[:_MESSAGE_CHARACTERS]
