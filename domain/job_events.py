"""What can happen to a job."""

from enum import StrEnum

from msgspec import Struct

from .amounts import Amounts
from .dependencies import Dependency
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


# For hot paths: in Python 3.11 reading a member from its enum costs as much as three calls.
PENDING, RUNNING = JobState.PENDING, JobState.RUNNING

WAITING = frozenset({JobState.PENDING, JobState.HELD})
HOLDING = frozenset({JobState.RUNNING, JobState.STOPPING})
LIVE = WAITING | HOLDING
FINISHED = frozenset(JobState) - LIVE

NODE_LOST = "node_lost"
TIME_LIMIT = "time_limit"


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How an attempt ends, and why. An eviction names the job and the rule; a fault of a node, the node."""

    state: JobState
    code: str
    message: str
    by_job: int | None = None
    rule: str | None = None
    node: str | None = None
    exit_code: int | None = None


class Exit(Struct, frozen=True, omit_defaults=True):
    """`stopped` is why it was signalled, if it was. `fault` and `message` explain what the code cannot."""

    exit_code: int | None = None
    stopped: str | None = None
    fault: str | None = None
    message: str | None = None

    @property
    def is_success(self) -> bool:
        return self.exit_code == 0 and not self.stopped and not self.fault

    def as_failure(self, rank: int | None, node: str) -> Outcome:
        """`rank` is None for a job with one member."""
        message = self.message or f"Exited with code {self.exit_code}."
        if rank is not None:
            message = f"Rank {rank} on {node}: {message}"
        code = NODE_LOST if self.fault == "lost" else self.fault or "exit_code"
        return Outcome(JobState.FAILED, code, message, node=node, exit_code=self.exit_code)


class Funnel(Struct, frozen=True, omit_defaults=True):
    """How nodes were chosen: how many there were, how many each test removed, and how many had room."""

    nodes: int
    with_room: int
    placement: str
    removed: dict[str, int] = {}


class Claim(Struct, frozen=True):
    """Room that is kept for a job while the jobs in `awaited` stop. It is planned to be free by `start`."""

    tier: Tier
    allocations: tuple[Allocation, ...]
    start: Instant
    awaited: tuple[int, ...]
    funnel: Funnel


class Adjustable(Struct, frozen=True):
    """What can be changed after submission."""

    priority: int
    time_limit: Duration | None
    resources: Amounts


class JobEvent(Event, frozen=True):
    job_id: int

    @property
    def stream(self) -> str:
        return job_stream(self.job_id)


class JobSubmitted(JobEvent, frozen=True):
    """`awaiting` are those of its dependencies that were not yet met."""

    TOPIC = "job.submitted.v1"
    spec: JobSpec
    awaiting: tuple[Dependency, ...] = ()


class JobHeld(JobEvent, frozen=True):
    """With a `fault` the system has set it aside, because it made a pass raise that kind of exception."""

    TOPIC = "job.held.v1"
    by_admin: bool = False
    fault: str | None = None


class JobResumed(JobEvent, frozen=True):
    TOPIC = "job.resumed.v1"


class JobDependencyMet(JobEvent, frozen=True):
    TOPIC = "job.dependency_met.v1"
    dependency: Dependency


class JobChanged(JobEvent, frozen=True):
    """`allocations` are those of a running job after the change."""

    TOPIC = "job.changed.v1"
    before: Adjustable
    after: Adjustable
    allocations: tuple[Allocation, ...] | None = None


class JobWaitNoted(JobEvent, frozen=True):
    """The main reason for its wait has changed. This is a note, and decides nothing."""

    TOPIC = "job.wait_noted.v1"
    code: str


class JobClaimed(JobEvent, frozen=True):
    TOPIC = "job.claimed.v1"
    claim: Claim


class JobClaimDropped(JobEvent, frozen=True):
    """The room that was kept for it can no longer be used, so it waits like any other job."""

    TOPIC = "job.claim_dropped.v1"


class JobStarted(JobEvent, frozen=True):
    """`time_limit` is the one in force. `since` is when adopted work really began."""

    TOPIC = "job.started.v1"
    tier: Tier
    allocations: tuple[Allocation, ...]
    time_limit: Duration | None = None
    since: Instant | None = None
    funnel: Funnel | None = None


class JobLaunched(JobEvent, frozen=True):
    """An agent has confirmed that it started one member of a command."""

    TOPIC = "job.launched.v1"
    rank: int


class JobExited(JobEvent, frozen=True):
    """One member of a command is gone. The job holds all of its allocations until every member is."""

    TOPIC = "job.exited.v1"
    rank: int
    exit: Exit


class JobStopping(JobEvent, frozen=True):
    """The job must stop, and holds its resources until it has. A lease is taken to have by `stop_by`."""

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
