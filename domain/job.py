"""A job's life: it waits, holds its allocations, perhaps stops, and ends."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from .aggregate import Aggregate
from .events import Event
from .job_events import (
    FINISHED,
    HOLDING,
    JobEnded,
    JobRequeued,
    JobStarted,
    JobState,
    JobStopping,
    JobSubmitted,
    Outcome,
)
from .job_spec import Allocation, JobSpec
from .project import Tier
from .times import HORIZON, format_duration

RELEASED = Outcome(JobState.COMPLETED, "released", "Released by its holder.")


class Run(Struct, frozen=True):
    """What an attempt was granted."""

    tier: Tier
    allocations: tuple[Allocation, ...]
    started_at: int
    time_limit: int | None


@dataclass(eq=False)
class Job(Aggregate):
    """`run` stays after the end, to say where the job ran. `outcome` is known once it must stop."""

    job_id: int
    spec: JobSpec
    submitted_at: int
    state: JobState = JobState.PENDING
    attempt: int = 1
    run: Run | None = None
    stop_by: int | None = None
    outcome: Outcome | None = None
    ended_at: int | None = None

    @classmethod
    def begin(cls, event: JobSubmitted, time: int) -> Self:
        return cls(event.job_id, event.spec, time)

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED

    @property
    def held(self) -> Run | None:
        """The run, for as long as it holds resources."""
        return self.run if self.state in HOLDING else None

    @property
    def holds_until(self) -> int:
        """When a plan may count on its resources being free."""
        return HORIZON if self.stop_by is None else self.stop_by

    @property
    def deadline(self) -> int | None:
        """When `meet_deadline` has something to do."""
        if self.state not in HOLDING or self.stop_by is None:
            return None
        return self.stop_by - self.spec.grace if self.state is JobState.RUNNING else self.stop_by

    def start(
        self,
        tier: Tier,
        allocations: tuple[Allocation, ...],
        time_limit: int | None,
        since: int | None = None,
    ) -> JobStarted:
        if self.state is not JobState.PENDING or len(allocations) != self.spec.count:
            raise AssertionError(f"job {self.job_id} is {self.state} and cannot start on {allocations}")
        return JobStarted(self.job_id, tier, allocations, time_limit, since)

    def release(self, now: int, user: str) -> JobEnded | JobRequeued | JobStopping | None:
        """The holder of a lease says that its work is over. Any other job is cancelled."""
        if not (self.spec.is_lease and self.held):
            return self.cancel(now, user)
        return self.end(self.outcome or RELEASED)

    def cancel(self, now: int, user: str) -> JobEnded | JobRequeued | JobStopping | None:
        return self.stop(Outcome(JobState.CANCELLED, "cancelled", f"Cancelled by {user}."), now)

    def stop(self, outcome: Outcome, now: int) -> JobEnded | JobRequeued | JobStopping | None:
        """Ends the job, after its grace if it is running. A job is stopped only once."""
        if self.is_finished or self.state is JobState.STOPPING:
            return None
        if self.state is JobState.RUNNING and self.spec.grace:
            return JobStopping(self.job_id, outcome, min(now + self.spec.grace, self.holds_until))
        return self.end(outcome)

    def meet_deadline(self, now: int) -> JobEnded | JobRequeued | JobStopping:
        """The grace counts from the limit, even if that passed while the server was down."""
        assert self.run is not None
        outcome = self.outcome or Outcome(
            JobState.EXPIRED,
            "time_limit",
            f"Reached its time limit of {format_duration(self.run.time_limit or 0)}.",
        )
        return (
            self.end(outcome)
            if self.holds_until <= now
            else JobStopping(self.job_id, outcome, self.holds_until)
        )

    def lapse(self) -> JobEnded:
        """Its holder has stopped renewing, so nobody is left to use a grace."""
        message = f"Was not renewed within its ttl of {format_duration(self.spec.ttl or 0)}."
        return JobEnded(self.job_id, self.outcome or Outcome(JobState.EXPIRED, "ttl", message))

    def lose_node(self, node: str, how: str) -> JobEnded | JobRequeued:
        return self.end(self.outcome or Outcome(JobState.FAILED, "node_lost", f"Node {node} {how}."))

    def end(self, outcome: Outcome) -> JobEnded | JobRequeued:
        if self.spec.requeue and outcome.code == "node_lost":
            return JobRequeued(self.job_id, outcome)
        return JobEnded(self.job_id, outcome)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, JobStarted):
            started_at = time if event.since is None else event.since
            self.state = JobState.RUNNING
            self.run = Run(event.tier, event.allocations, started_at, event.time_limit)
            if event.time_limit is not None:
                self.stop_by = started_at + event.time_limit + self.spec.grace
        elif isinstance(event, JobEnded):
            self.state, self.outcome, self.ended_at = event.outcome.state, event.outcome, time
        elif isinstance(event, JobStopping):
            self.state, self.outcome, self.stop_by = JobState.STOPPING, event.outcome, event.stop_by
        elif isinstance(event, JobRequeued):
            self.state = JobState.PENDING
            self.attempt += 1
            self.run = self.stop_by = self.outcome = None
