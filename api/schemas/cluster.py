"""Projects, the shared pool, nodes, and the cluster as a whole."""

from datetime import datetime
from typing import Any, Literal

from .cloud import CloudBody, ProviderBody
from .common import Amount, Body, Duration, Number, Numbers, View
from .queues import QueueBody, SchedulerBody
from .reservations import ReservationBody
from .usage import RateBody

QuotaNumbers = dict[str, Number | Literal["unlimited"]]


class ProjectBody(Body, kw_only=True):
    """A project's settings. A quota's amount may also be "unlimited" or -1."""

    private: dict[str, Amount] = {}
    shared_limit: dict[str, Amount] = {}
    share: Number = 1
    lend: bool = False
    max_lifetime: Duration | None = None
    max_priority: int = 50
    members: list[str] = []


class UseView(View):
    private: Numbers
    shared: Numbers


class CeilingView(View):
    """The most of one resource that a project could hold on an otherwise idle cluster.

    `borrowable` is the lent quota that its preemptible jobs could hold on top of `shared`.
    """

    private: Number
    shared: Number
    total: Number
    largest_job: Number
    borrowable: Number


class ProjectView(View):
    name: str
    private: QuotaNumbers
    shared_limit: QuotaNumbers
    share: Number
    lend: bool
    max_lifetime: Number | None
    max_priority: int
    members: list[str]
    used: UseView
    over_quota: bool
    ceiling: dict[str, CeilingView]
    warnings: list[str]


class PoolBody(Body, kw_only=True):
    enabled: bool = True
    overcommit: dict[str, Number] = {}


class PoolView(View):
    """`size` is `capacity` less `promised`; `overpromised` is what the promises exceed the capacity by.

    `lent` is the idle quota of projects that lend, and `borrowed` the part that preemptible jobs hold.
    """

    enabled: bool
    overcommit: Numbers
    capacity: Numbers
    promised: Numbers
    overpromised: Numbers
    size: Numbers
    used: Numbers
    lent: Numbers
    borrowed: Numbers


class NodeBody(Body, kw_only=True):
    resources: dict[str, Amount]
    attributes: dict[str, str] = {}
    address: str | None = None
    owner: str | None = None


class GpuView(View):
    """A part of one device; 1 is all of it."""

    index: int
    amount: Number


class NodeView(View):
    """`gpus` lists the devices in use, and `jobs` the jobs here. `reservation` is one that holds it now."""

    name: str
    resources: Numbers
    attributes: dict[str, str]
    address: str | None
    owner: str | None
    state: Literal["ready", "draining", "down", "removed"]
    has_agent: bool
    drain_deadline: datetime | None
    reservation: str | None
    used: Numbers
    gpus: list[GpuView]
    jobs: list[int]


class ClusterBody(Body, kw_only=True):
    """The wanted state of a cluster. With `prune`, whatever it omits is removed."""

    projects: dict[str, ProjectBody] = {}
    nodes: dict[str, NodeBody] = {}
    queues: dict[str, QueueBody] = {}
    reservations: dict[str, ReservationBody] = {}
    providers: dict[str, ProviderBody] = {}
    rates: dict[str, RateBody] = {}
    cloud: CloudBody | None = None
    pool: PoolBody | None = None
    scheduler: SchedulerBody | None = None


class ChangeView(View):
    """`before` and `after` hold the object's settings, and are null where it does not exist."""

    kind: str
    name: str
    action: Literal["create", "update", "remove"]
    before: dict[str, Any] | None
    after: dict[str, Any] | None


class AppliedView(View):
    dry_run: bool
    changes: list[ChangeView]
    warnings: list[str]


class StatusView(View):
    """`nodes` and `jobs` are counts by state; finished jobs are not counted."""

    position: int
    time: datetime
    projects: int
    nodes: dict[str, int]
    jobs: dict[str, int]
    pool: PoolView
    scheduler_enabled: bool
