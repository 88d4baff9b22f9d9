"""Changing queues, and the scheduler's own settings."""

from ...domain.errors import not_found
from ...domain.job_events import LIVE
from ...domain.policy import PolicyConfigured, PolicySettings
from ...domain.queue import QueueConfigured, QueueSettings
from ..transaction import Transaction
from .jobs import project_of_job


def configure_queue(transaction: Transaction, name: str, settings: QueueSettings) -> None:
    state = transaction.state
    for project in settings.projects or ():
        project_of_job(state, project)
    before = state.queues[name].settings if name in state.queues else None
    if settings != before:
        transaction.emit(QueueConfigured(name, before, settings))


def remove_queue(transaction: Transaction, name: str) -> None:
    state = transaction.state
    if name not in state.queues:
        raise not_found("queue", name, state.queues)
    transaction.emit(state.queues[name].remove(sum(state.index.in_queue[name, live] for live in LIVE)))


def configure_scheduler(transaction: Transaction, settings: PolicySettings) -> None:
    if settings != (before := transaction.state.policy):
        transaction.emit(PolicyConfigured(before, settings))
    if settings.node_timeout != before.node_timeout:
        # Agents have kept to the old pace, so a shorter time-out must not count the time before.
        for node in transaction.state.nodes.values():
            transaction.liveness.hear(node, transaction.now)
