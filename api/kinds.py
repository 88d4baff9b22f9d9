"""The kinds of object that an operator configures, described once for the routes and for `apply`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from ..domain.errors import not_found
from ..projections.state import State
from ..service.commands.nodes import configure_node, remove_node
from ..service.commands.projects import configure_pool, configure_project, remove_project
from ..service.commands.providers import configure_cloud, configure_provider, remove_provider
from ..service.commands.queues import configure_queue, configure_scheduler, remove_queue
from ..service.commands.rates import configure_rate, remove_rate
from ..service.commands.reservations import configure_reservation, remove_reservation
from ..service.moment import Moment
from ..service.transaction import Transaction
from .parsers.cloud import parse_cloud, parse_provider
from .parsers.cluster import parse_node, parse_pool, parse_project
from .parsers.queues import parse_queue, parse_scheduler
from .parsers.rates import parse_rate
from .parsers.reservations import parse_reservation
from .schemas.cloud import CloudBody, CloudView, ProviderBody, ProviderView
from .schemas.cluster import NodeBody, NodeView, PoolBody, PoolView, ProjectBody, ProjectView
from .schemas.queues import QueueBody, QueueView, SchedulerBody, SchedulerView
from .schemas.reservations import ReservationBody, ReservationView
from .schemas.usage import RateBody, RateView
from .views.cloud import cloud_view, provider_view
from .views.cluster import node_view, pool_view
from .views.projects import project_view
from .views.queues import queue_view, scheduler_view
from .views.rates import rate_view
from .views.reservations import reservation_view

# The resources that nodes declare, or are about to.
Declared = Mapping[str, int]


@dataclass(frozen=True)
class Kind:
    """`section` is its place in a URL and a cluster file. With no `remove` it has one, nameless, object."""

    name: str
    section: str
    body: type[Struct]
    view_type: type[Struct]
    objects: Callable[[State], Mapping[str, Any]]
    view: Callable[[Moment, Any], Struct]
    configure: Callable[[Transaction, str, Any, Declared], None]
    remove: Callable[[Transaction, str], None] | None = None

    def __reduce__(self) -> str:
        """Crosses to the reader's process by name."""
        return self.name.upper()

    def show(self, moment: Moment, name: str) -> Struct:
        objects = self.objects(moment.state)
        if name not in objects:
            raise not_found(self.name, name, objects)
        return self.view(moment, objects[name])

    def settings(self, moment: Moment, name: str) -> dict[str, Any] | None:
        """The object as a body that would leave it as it is; None if there is no such object."""
        if name not in self.objects(moment.state):
            return None
        shown = self.show(moment, name)
        return {field: msgspec.to_builtins(getattr(shown, field)) for field in self.body.__struct_fields__}


def _configure_project(transaction: Transaction, name: str, body: ProjectBody, declared: Declared) -> None:
    if project := transaction.state.projects.get(name):
        # A resource that it already names stays valid after the last node with it has gone.
        declared = {**project.settings.private, **project.settings.shared_limit, **declared}
    configure_project(transaction, name, parse_project(body, declared))


def _configure_queue(transaction: Transaction, name: str, body: QueueBody, declared: Declared) -> None:
    if queue := transaction.state.queues.get(name):
        old = queue.settings
        declared = {
            **old.default_resources,
            **old.default_resources_per_gpu,
            **old.min_size,
            **old.max_size,
            **declared,
        }
    configure_queue(transaction, name, parse_queue(body, declared))


def _configure_rate(transaction: Transaction, name: str, body: RateBody, declared: Declared) -> None:
    if rate := transaction.state.rates.get(name):
        declared = {**rate.settings.private, **rate.settings.shared, **rate.settings.reserved, **declared}
    configure_rate(transaction, name, parse_rate(body, declared))


def _configure_pool(transaction: Transaction, name: str, body: PoolBody, declared: Declared) -> None:
    configure_pool(transaction, parse_pool(body, {**transaction.state.pool.settings.overcommit, **declared}))


PROJECT = Kind(
    "project",
    "projects",
    ProjectBody,
    ProjectView,
    lambda state: state.projects,
    project_view,
    _configure_project,
    remove_project,
)
NODE = Kind(
    "node",
    "nodes",
    NodeBody,
    NodeView,
    lambda state: state.nodes,
    node_view,
    lambda transaction, name, body, _: configure_node(transaction, name, parse_node(body)),
    remove_node,
)
POOL = Kind(
    "pool",
    "pool",
    PoolBody,
    PoolView,
    lambda _: {"": None},
    lambda moment, _: pool_view(moment),
    _configure_pool,
)

QUEUE = Kind(
    "queue",
    "queues",
    QueueBody,
    QueueView,
    lambda state: state.queues,
    queue_view,
    _configure_queue,
    remove_queue,
)
RESERVATION = Kind(
    "reservation",
    "reservations",
    ReservationBody,
    ReservationView,
    lambda state: state.reservations,
    reservation_view,
    lambda transaction, name, body, _: configure_reservation(transaction, name, parse_reservation(body)),
    remove_reservation,
)
SCHEDULER = Kind(
    "scheduler",
    "scheduler",
    SchedulerBody,
    SchedulerView,
    lambda _: {"": None},
    lambda moment, _: scheduler_view(moment),
    lambda transaction, _, body, __: configure_scheduler(transaction, parse_scheduler(body)),
)

PROVIDER = Kind(
    "provider",
    "providers",
    ProviderBody,
    ProviderView,
    lambda state: state.providers,
    provider_view,
    lambda transaction, name, body, _: configure_provider(transaction, name, parse_provider(name, body)),
    remove_provider,
)
CLOUD = Kind(
    "cloud",
    "cloud",
    CloudBody,
    CloudView,
    lambda _: {"": None},
    lambda moment, _: cloud_view(moment),
    lambda transaction, _, body, __: configure_cloud(transaction, parse_cloud(body)),
)
RATE = Kind(
    "rate",
    "rates",
    RateBody,
    RateView,
    lambda state: state.rates,
    rate_view,
    _configure_rate,
    remove_rate,
)

# Each may refer to those before it.
KINDS = (SCHEDULER, POOL, PROJECT, NODE, PROVIDER, QUEUE, RESERVATION, CLOUD, RATE)
