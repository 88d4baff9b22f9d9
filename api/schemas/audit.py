"""Questions about history: event search, stories, differences, and who held which node when."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from ...domain import limits
from .cluster import ChangeView
from .common import Number, Numbers, Time, View
from .events import ActorView, CauseView
from .queries import At, NumbersQuery, Position, Query, ReadQuery

Subject = Literal["job", "node", "project", "reservation"]


class EventsQuery(NumbersQuery, kw_only=True):
    """An event must meet every filter. `since` is included, and `until` is not."""

    since: Time | None = None
    until: Time | None = None
    project: str | None = None
    user: Annotated[str, Meta(description="Whose job or token it concerns.")] | None = None
    actor: Annotated[str, Meta(description="Who did it: a user, `scheduler` or `system`.")] | None = None
    job: Position | None = None
    node: str | None = None
    reservation: str | None = None
    type: Annotated[
        list[str], Meta(description="Such as `job.started`, or `job` for all; commas may separate them.")
    ] = []


class StoryQuery(ReadQuery, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)] = 100
    before: Annotated[Position, Meta(description="The `earlier` of the last reply.")] | None = None


class StoryLineView(View):
    """`text` is what happened, and `by` who brought it about and how. Times in `text` are UTC."""

    position: int
    time: datetime
    type: str
    text: str
    by: str
    job_id: int | None
    actor: ActorView
    cause: CauseView
    reason: str | None


class WaitView(View):
    """A stretch of a job's waiting with one main reason. `code` is null where none was noted."""

    attempt: int
    start: datetime
    seconds: Number
    code: str | None
    text: str


class StoryView(View):
    """The latest `lines`, oldest first. Pass `earlier` as `before` for more. Only a job has `waits`."""

    kind: Subject
    name: str
    summary: str
    lines: list[StoryLineView]
    waits: list[WaitView]
    earlier: int | None


class DiffQuery(Query, kw_only=True):
    """By default from the empty log to the present. `limit` bounds the jobs that are listed."""

    since: At = "0"
    until: At | None = None
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)] = 100


class PointView(View):
    position: int
    time: datetime


class JobStandingView(View):
    state: str
    attempt: int
    priority: int
    time_limit: Number | None
    resources: Numbers
    nodes: list[str]


class JobChangeView(View):
    """`before` is null for a job that had not been submitted."""

    id: int
    project: str
    user: str
    before: JobStandingView | None
    after: JobStandingView


class DiffView(View):
    """`jobs` are the first of `jobs_changed`. `jobs_passed` were submitted and ended in between."""

    since: PointView
    until: PointView
    changes: list[ChangeView]
    jobs: list[JobChangeView]
    jobs_changed: int
    jobs_passed: int


class IntervalsQuery(ReadQuery, kw_only=True):
    """By default the last day, on every node. If there are more than `limit`, the longest are returned."""

    since: Time | None = None
    until: Time | None = None
    node: list[str] = []
    project: str | None = None
    limit: Annotated[int, Meta(ge=1, le=20_000)] = 5000


class IntervalView(View):
    """What a job held on a node, over all its allocations there. `end` is null while it still does."""

    job_id: int
    node: str
    project: str
    user: str
    queue: str
    tier: str
    reservation: str | None
    resources: Numbers
    start: datetime
    end: datetime | None


class IntervalsView(View):
    """`items` are in order of their starts, and are not cut to the range. `total` counts all that match."""

    since: datetime
    until: datetime
    items: list[IntervalView]
    total: int


class AuditView(View):
    """The audit tables have followed the log to `position`, and the log ends at `head`."""

    position: int
    head: int
