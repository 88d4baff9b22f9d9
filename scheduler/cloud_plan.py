"""What a pass decides about instances."""

from typing import NamedTuple

from msgspec import Struct

from ..domain.instance import InstanceEvent


class Purchase(NamedTuple):
    """An instance to rent."""

    provider: str
    type: str
    zone: str | None
    gang: int | None = None
    is_warm: bool = False
    queue: str | None = None


class Wait(NamedTuple):
    """Why the cloud does not run a job now. `limit` is the one that is short, and `job_id` is ahead."""

    code: str
    provider: str | None = None
    type: str | None = None
    limit: str | None = None
    job_id: int | None = None


BOOTING = "cloud_booting"


class CloudPlan(Struct):
    purchases: list[Purchase] = []
    starved: set[str] = set()
    changes: list[InstanceEvent] = []
    # For each job that has room on an instance to come, and for the first of each lane that has none.
    waits: dict[int, Wait] = {}
