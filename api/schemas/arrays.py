"""Arrays of jobs."""

from datetime import datetime
from typing import Literal

from .common import Body, View
from .jobs import JobBody


class ArrayBody(Body, kw_only=True):
    """One job for each of `indexes`, such as "0-199", "3,17" or "0-90:10"."""

    job: JobBody
    indexes: str
    max_running: int | None = None


class ArrayView(View):
    """Its jobs have the ids from `id` to `id + size - 1`. `jobs` counts them by state.

    It is `running` from its first start to its last end, and `completed` only if every job is.
    """

    id: int
    state: Literal["pending", "held", "running", "completed", "failed", "cancelled"]
    project: str
    user: str
    name: str | None
    indexes: str
    size: int
    max_running: int | None
    jobs: dict[str, int]
    submitted_at: datetime
