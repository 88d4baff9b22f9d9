"""What can happen to a job."""

from enum import StrEnum

from msgspec import Struct

from .events import Event
from .job_spec import Allocation, JobSpec
from .project import Tier
from .times import Duration, Instant


class JobState(StrEnum):
    PENDING = "pending"
    HELD = "held"
    RUNNING = "running"
    STOPPING = "stopping"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    EVICTED = "evicted"


WAITING = frozenset({JobState.PENDING, JobState.HELD})
HOLDING = frozenset({JobState.RUNNING, JobState.STOPPING})
LIVE = WAITING | HOLDING
FINISHED = frozenset(JobState) - LIVE


class Outcome(Struct, frozen=True):
    """How an attempt ends, and why."""

    state: JobState
    code: str
    message: str


class JobEvent(Event, frozen=True):
    job_id: int

    @property
    def stream(self) -> str:
        return job_stream(self.job_id)


class JobSubmitted(JobEvent, frozen=True):
    TOPIC = "job.submitted.v1"
    spec: JobSpec


class JobStarted(JobEvent, frozen=True):
    """`time_limit` is the one in force. `since` is when adopted work really began."""

    TOPIC = "job.started.v1"
    tier: Tier
    allocations: tuple[Allocation, ...]
    time_limit: Duration | None = None
    since: Instant | None = None


class JobStopping(JobEvent, frozen=True):
    """The job must stop, and holds its resources until it has or `stop_by` comes."""

    TOPIC = "job.stopping.v1"
    outcome: Outcome
    stop_by: Instant


class JobRequeued(JobEvent, frozen=True):
    """An attempt is over, and the job waits again in its old place."""

    TOPIC = "job.requeued.v1"
    outcome: Outcome


class JobEnded(JobEvent, frozen=True):
    TOPIC = "job.ended.v1"
    outcome: Outcome


def job_stream(job_id: int) -> str:
    return f"job:{job_id}"
