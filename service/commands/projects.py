"""Changing projects and the shared pool."""

from ...domain.errors import Conflict, not_found
from ...domain.pool import PoolConfigured, PoolSettings
from ...domain.project import Project, ProjectConfigured, ProjectSettings
from ...projections.state import State
from ..transaction import Transaction


def find_project(state: State, name: str) -> Project:
    if name not in state.projects:
        raise not_found("project", name, state.projects)
    return state.projects[name]


def configure_project(transaction: Transaction, name: str, settings: ProjectSettings) -> None:
    project = transaction.state.projects.get(name)
    before = project.settings if project else None
    if settings != before:
        transaction.emit(ProjectConfigured(name, before, settings))


def remove_project(transaction: Transaction, name: str) -> None:
    state = transaction.state
    project = find_project(state, name)
    for node in state.nodes.values():
        if node.settings.owner == name:
            raise Conflict("project_in_use", f"Project {name} owns node {node.name}. Change its owner first.")
    listing = [
        f"queue {queue.name}" for queue in state.queues.values() if name in (queue.settings.projects or ())
    ]
    listing += (
        f"reservation {reservation.name}"
        for reservation in state.reservations.values()
        if reservation.is_live and name in reservation.settings.projects
    )
    if listing:
        raise Conflict("project_in_use", f"Project {name} is listed in {listing[0]}. Take it out first.")
    transaction.emit(project.remove(state.index.live_in(name)))


def configure_pool(transaction: Transaction, settings: PoolSettings) -> None:
    if settings != (before := transaction.state.pool.settings):
        transaction.emit(PoolConfigured(before, settings))
