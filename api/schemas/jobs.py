"""Jobs and their allocations."""

from datetime import datetime
from typing import Literal

from .cluster import GpuView
from .common import Amount, Body, ConstraintBody, Duration, Number, Numbers, Time, View

JobState = Literal[
    "pending", "held", "running", "stopping", "completed", "failed", "cancelled", "expired", "evicted"
]


class AffinityBody(ConstraintBody, kw_only=True):
    """A preference for nodes that meet a constraint, from -100 (avoid) to 100."""

    weight: int = 50


class DependencyBody(Body, kw_only=True):
    """Give a `job` or an `array`. Success is ending as `completed`, and failure is any other end."""

    job: int | None = None
    array: int | None = None
    on: Literal["success", "failure", "any"] = "success"


class JobBody(Body, kw_only=True):
    """A request for `count` allocations of `resources` each. With no `command` it is a lease.

    Only an admin may name another `user`. A bare id in `after` waits for that job's success.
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
    reservation: str | None = None
    min_run: Duration | None = None
    affinities: list[AffinityBody] = []
    spread_over: str | None = None
    after: list[int | DependencyBody] = []
    hold: bool = False
    retries: int = 0
    supervisor: bool = False
    directory: str | None = None
    environment: dict[str, str] | None = None


class JobChangeBody(Body, kw_only=True):
    """What can change after submission. A running job's `time_limit` counts from its start."""

    priority: int
    time_limit: Duration | None = None
    resources: dict[str, Amount]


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


class EndReasonView(ReasonView, omit_defaults=True):
    """An eviction names the job that caused it, and the `rule` that let it."""

    by_job: int | None = None
    rule: str | None = None


class AttemptView(View):
    """A run after which the job was requeued. `state` is how it would have ended."""

    attempt: int
    state: JobState
    tier: str
    allocations: list[AllocationView]
    started_at: datetime
    ended_at: datetime
    exit_code: int | None
    end_reason: EndReasonView


class ArrayMemberView(View):
    id: int
    index: int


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
    end_reason: EndReasonView | None
    reservation: str | None
    min_run: Number
    affinities: list[AffinityBody]
    spread_over: str | None
    after: list[DependencyBody]
    array: ArrayMemberView | None
    earlier_attempts: list[AttemptView]
    retries: int
    supervisor: bool
    directory: str | None
