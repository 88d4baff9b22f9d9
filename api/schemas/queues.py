"""Queues, and the scheduler's own settings."""

from typing import Literal

from .common import Amount, Body, ConstraintBody, Duration, Number, Numbers, View

QueueOrder = Literal[
    "fair-share", "fifo", "largest-first", "smallest-first", "longest-first", "shortest-first", "wfp"
]
QueueState = Literal["running", "paused", "closed"]
Backfill = Literal["none", "easy", "conservative"]
Placement = Literal["binpack", "spread", "least-fragmentation"]


class QueueBody(Body, kw_only=True):
    """A queue's settings. With no `projects` it is open to all.

    `min_size` and `max_size` bound a job's total over its allocations, whose number is `instances`.
    The command line fills omitted resources from `default_resources_per_gpu`, or else `default_resources`.
    """

    priority: int = 0
    order: QueueOrder = "fair-share"
    urgent: bool = False
    state: QueueState = "running"
    constraints: list[ConstraintBody] = []
    projects: list[str] | None = None
    default_time_limit: Duration | None = None
    max_time_limit: Duration | None = None
    default_resources: dict[str, Amount] = {}
    default_resources_per_gpu: dict[str, Amount] = {}
    min_size: dict[str, Amount] = {}
    max_size: dict[str, Amount] = {}
    max_running_per_user: int | None = None
    min_run: Duration = 0
    cloud: bool = False


class QueueView(View):
    """`jobs` counts its live jobs by state, and `nodes` the nodes that meet its constraints."""

    name: str
    priority: int
    order: QueueOrder
    urgent: bool
    state: QueueState
    constraints: list[ConstraintBody]
    projects: list[str] | None
    default_time_limit: Number | None
    max_time_limit: Number | None
    default_resources: Numbers
    default_resources_per_gpu: Numbers
    min_size: Numbers
    max_size: Numbers
    max_running_per_user: int | None
    min_run: Number
    cloud: bool
    jobs: dict[str, int]
    nodes: int


class SchedulerBody(Body, kw_only=True):
    """`backfill_depth` is how many jobs `conservative` plans, and `half_life` is that of fair share.

    A node goes down when its agent is silent for `node_timeout`. `output_limit` is for each stream.
    """

    enabled: bool = True
    backfill: Backfill = "easy"
    backfill_depth: int = 1000
    placement: Placement = "least-fragmentation"
    half_life: Duration = "7d"
    reservation_margin: Duration = 0
    max_grace: Duration = "1h"
    max_min_run: Duration = "1h"
    node_timeout: Duration = "1m"
    output_limit: Amount = "16MiB"
    output_retention: Duration = "30d"


class SchedulerView(View):
    enabled: bool
    backfill: Backfill
    backfill_depth: int
    placement: Placement
    half_life: Number
    reservation_margin: Number
    max_grace: Number
    max_min_run: Number
    node_timeout: Number
    output_limit: int
    output_retention: Number
