"""Providers, their instances, and the settings of cloud overflow."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from .common import Amount, Body, Duration, Number, Numbers, View

Money = Annotated[int | float | str, Meta(description="An amount of your currency, to a millionth.")]


class InstanceTypeBody(Body, kw_only=True):
    """`price` is for an hour. `flavor` is the cloud's name for it, and by default the type's own.

    `slots` is what one takes of `max_instances`. `memory_overhead` is what its system keeps from jobs.
    """

    resources: dict[str, Amount]
    price: Money
    flavor: str | None = None
    attributes: dict[str, str] = {}
    spot: bool = False
    slots: int = 1
    memory_overhead: Amount = 0


class ProviderBody(Body, kw_only=True):
    """All of this is stored in the log, so it must hold no credentials.

    A new instance runs the shell script `setup`, and then an agent that calls `join_url`.
    """

    driver: str
    types: dict[str, InstanceTypeBody]
    enabled: bool = True
    options: dict[str, str] = {}
    zones: list[str] = []
    max_instances: int | None = None
    max_hourly_spend: Money | None = None
    monthly_budget: Money | None = None
    boot_timeout: Duration = "10m"
    idle_timeout: Duration = "1m"
    join_url: str | None = None
    setup: str = ""
    agent_arguments: list[str] = []


class InstanceTypeView(View):
    resources: Numbers
    price: Number
    flavor: str
    attributes: dict[str, str]
    spot: bool
    slots: int
    memory_overhead: int


class SetbackView(View):
    """A fault that is remembered `until` then. With no `type` it concerns the whole provider."""

    fault: str
    message: str
    until: datetime
    type: str | None
    zone: str | None


class ProviderView(View):
    """`instances` counts them by state. A month is a calendar month in UTC."""

    name: str
    driver: str
    types: dict[str, InstanceTypeView]
    enabled: bool
    options: dict[str, str]
    zones: list[str]
    max_instances: int | None
    max_hourly_spend: Number | None
    monthly_budget: Number | None
    boot_timeout: Number
    idle_timeout: Number
    join_url: str | None
    setup: str
    agent_arguments: list[str]
    instances: dict[str, int]
    slots_used: int
    hourly_spend: Number
    spent_this_month: Number
    budget_left: Number | None
    setbacks: list[SetbackView]


class InstanceView(View):
    """`name` is also that of its node. `queue` is the one that a warm instance is kept for."""

    id: int
    name: str
    provider: str
    type: str
    zone: str | None
    state: Literal["requested", "booting", "ready", "draining", "terminating", "gone"]
    held: bool
    external_id: str | None
    price: Number
    cost: Number
    queue: str | None
    jobs: list[int]
    requested_at: datetime
    idle_since: datetime | None
    end_reason: str | None


class WarmPoolBody(Body, kw_only=True):
    """`queues` gives a weight to each queue that the nodes are dealt to."""

    min_ready: int
    queues: dict[str, int] = {}


class CloudBody(Body, kw_only=True):
    """`retry_after` is how long a fault is remembered. `warm_pools` are by type."""

    price_factor: Number = 1.5
    retry_after: Duration = "1m"
    max_running_jobs: int | None = None
    supervisor_fraction: Number = 0.5
    warm_pools: dict[str, WarmPoolBody] = {}


class CloudView(View):
    price_factor: Number
    retry_after: Number
    max_running_jobs: int | None
    supervisor_fraction: Number
    warm_pools: dict[str, WarmPoolBody]
    running_jobs: int
