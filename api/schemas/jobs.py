"""Jobs and their allocations."""

from datetime import datetime
from typing import Literal

from .cluster import GpuView
from .common import Amount, Body, ConstraintBody, Duration, Number, Numbers, Time, View

JobState = Literal[
    "pending", "held", "running", "stopping", "completed", "failed", "cancelled", "expired", "evicted"
]


class JobBody(Body, kw_only=True):
    """A request for `count` allocations of `resources` each. With no `command` it is a lease.

    Only an admin may name another `user`.
    """

    project: str
    resources: dict[str, Amount]
    count: int = 1
    tier: Literal["auto", "private", "shared"] = "auto"
    queue: str = "default"
    priority: int | None = None
    preemptible: bool = False
    time_limit: Duration | None = None
    grace: Duration | None = None
    ttl: Duration | None = None
    requeue: bool | None = None
    constraints: list[ConstraintBody] = []
    name: str | None = None
    labels: dict[str, str] = {}
    command: list[str] | None = None
    user: str | None = None
    if_busy: Literal["queue", "refuse"] = "queue"


class AdoptionBody(Body, kw_only=True):
    """Work that already runs on `nodes`, one allocation for each entry. It becomes a running lease.

    `external_id` is its name in the system that started it; no two live jobs share one. `gpus` are the device
    indexes that it holds on each node.
    """

    project: str
    resources: dict[str, Amount]
    nodes: list[str]
    external_id: str
    gpus: list[int] | None = None
    tier: Literal["auto", "private", "shared"] = "auto"
    started_at: Time | None = None
    time_limit: Duration | None = None
    ttl: Duration | None = None
    name: str | None = None
    labels: dict[str, str] = {}
    user: str | None = None


class AllocationView(View):
    rank: int
    node: str
    resources: Numbers
    gpus: list[GpuView]


class ReasonView(View):
    code: str
    message: str


class JobView(View):
    """`tier` is the one charged once the job has started. `reason` is the main cause of a wait.

    `stop_by` is when the job will have given up its resources: its time limit, or its stop, plus its grace.
    `command` is null for a lease, and empty for a caller who may not read it.
    """

    id: int
    state: JobState
    project: str
    user: str
    name: str | None
    labels: dict[str, str]
    resources: Numbers
    count: int
    tier: str
    queue: str
    priority: int
    preemptible: bool
    time_limit: Number | None
    grace: Number
    ttl: Number | None
    requeue: bool
    constraints: list[ConstraintBody]
    command: list[str] | None
    if_busy: str
    external_id: str | None
    attempt: int
    allocations: list[AllocationView]
    reason: ReasonView | None
    submitted_at: datetime
    started_at: datetime | None
    stop_by: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    end_reason: ReasonView | None
