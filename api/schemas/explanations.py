"""Why a job waits, and what would become of one that has not been submitted."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from .common import Number, Numbers, View
from .jobs import AllocationView, JobState

Reason = Annotated[dict[str, Any], Meta(description="A `code`, a `message`, and the numbers in the message.")]


class CandidateView(View):
    """A node with room for `slots` allocations. The highest `score` is chosen; it is the sum of `parts`."""

    node: str
    slots: int
    score: float
    parts: dict[str, float]


class FunnelView(View):
    """Of `nodes` in all, each test in `removed` took so many from those left. `with_room` passed them all."""

    nodes: int
    removed: dict[str, int]
    with_room: int
    candidates: list[CandidateView]


class WhyView(View):
    """`reasons` is empty unless the job is waiting. The estimate has every job run to its limit.

    `estimated_start` is null if it waits for a person, another job's end, or work with no time limit.
    """

    id: int
    state: JobState
    waited: Number
    reasons: list[Reason]
    estimated_start: datetime | None
    jobs_ahead: int | None
    funnel: FunnelView | None


class VictimView(View):
    job: int
    project: str
    user: str
    resources: Numbers
    count: int
    rule: str


class DryRunView(View):
    """What the request would do now: `start`, start once it has `evict`ed others, `wait`, or be `refused`."""

    outcome: Literal["start", "evict", "wait", "refused"]
    tier: str | None = None
    time_limit: Number | None = None
    allocations: list[AllocationView] = []
    evictions: list[VictimView] = []
    reasons: list[Reason] = []
    estimated_start: datetime | None = None
    jobs_ahead: int | None = None
    funnel: FunnelView | None = None
