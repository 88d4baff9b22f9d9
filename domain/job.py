"""A job's life: it waits, holds its allocations, perhaps stops, and ends."""

from dataclasses import dataclass, field
from typing import Self

from msgspec import Struct, structs

from .aggregate import Aggregate
from .dependencies import Dependency
from .errors import Conflict, Forbidden
from .events import Event
from .job_events import (
    FINISHED,
    HOLDING,
    NODE_LOST,
    PENDING,
    RUNNING,
    TIME_LIMIT,
    WAITING,
    Adjustable,
    Claim,
    Exit,
    Funnel,
    JobChanged,
    JobClaimed,
    JobDependencyMet,
    JobEnded,
    JobExited,
    JobHeld,
    JobLaunched,
    JobRequeued,
    JobResumed,
    JobStarted,
    JobState,
    JobStopping,
    JobSubmitted,
    JobWaitNoted,
    Outcome,
)
from .job_spec import Allocation, JobSpec
from .project import Tier
from .times import HORIZON, MINUTE, format_duration

RELEASED = Outcome(JobState.COMPLETED, "released", "Released by its holder.")
SUCCEEDED = Outcome(JobState.COMPLETED, "exited", "Exited with code 0.", exit_code=0)

Stop = JobEnded | JobRequeued | JobStopping


class Run(Struct, frozen=True, gc=False):
    """What an attempt was granted."""

    tier: Tier
    allocations: tuple[Allocation, ...]
    started_at: int
    time_limit: int | None


class Attempt(Struct, frozen=True):
    """A run after which the job was requeued."""

    run: Run
    resources: dict[str, int]
    ended_at: int
    outcome: Outcome


@dataclass(eq=False)
class Job(Aggregate):
    """`run` stays after the end, to say where the job ran. `outcome` is known once it must stop.

    A command has a member for each allocation. `launched` and `exits` are by rank, for this attempt.
    """

    job_id: int
    spec: JobSpec
    submitted_at: int
    awaiting: tuple[Dependency, ...] = ()
    state: JobState = PENDING
    held_by_admin: bool = False
    fault: str | None = None
    noted: tuple[str, int] | None = None
    claim: Claim | None = None
    run: Run | None = None
    stop_by: int | None = None
    outcome: Outcome | None = None
    ended_at: int | None = None
    earlier_attempts: tuple[Attempt, ...] = ()
    # A copy is made ten times as fast as a call of the generic alias.
    launched: dict[int, int] = field(default_factory=dict[int, int]().copy)
    exits: dict[int, Exit] = field(default_factory=dict[int, Exit]().copy)

    @classmethod
    def begin(cls, event: JobSubmitted, time: int) -> Self:
        return cls(event.job_id, event.spec, time, event.awaiting)

    @property
    def attempt(self) -> int:
        return len(self.earlier_attempts) + 1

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
        if self.state is RUNNING:
            return self.stop_by - self.spec.grace
        # A command holds its resources until its agents say that the processes are gone.
        return self.stop_by if self.spec.is_lease else None

    @property
    def stops_at_once(self) -> bool:
        return self.state is RUNNING and self.spec.is_lease and not self.spec.grace

    @property
    def failed_on(self) -> list[str]:
        return [
            attempt.outcome.node
            for attempt in self.earlier_attempts
            if attempt.outcome.node and attempt.outcome.state is JobState.FAILED
        ]

    @property
    def adjustable(self) -> Adjustable:
        time_limit = self.run.time_limit if self.run else self.spec.time_limit
        return Adjustable(self.spec.priority, time_limit, self.spec.resources)

    def hold(self, *, by_admin: bool) -> JobHeld | None:
        """`by_admin` is for a hold on someone else's job, which its user cannot lift."""
        self._check_waiting("held")
        is_new = self.state is PENDING or (by_admin and not self.held_by_admin)
        return JobHeld(self.job_id, by_admin) if is_new else None

    def set_aside(self, fault: str) -> JobHeld | None:
        return JobHeld(self.job_id, True, fault) if self.state is PENDING else None

    def resume(self, *, is_admin: bool) -> JobResumed | None:
        if self.is_finished:
            self._check_waiting("resumed")
        if self.held_by_admin and not is_admin:
            raise Forbidden(
                "held_by_admin", f"An admin holds job {self.job_id}, so only an admin may resume it."
            )
        return JobResumed(self.job_id) if self.state is JobState.HELD else None

    def learn(self, dependency: Dependency, is_met: bool) -> JobDependencyMet | JobEnded:
        if is_met:
            return JobDependencyMet(self.job_id, dependency)
        message = f"It waited for {dependency}, which can no longer happen."
        return JobEnded(self.job_id, Outcome(JobState.CANCELLED, "dependency_failed", message))

    def outlive_reservation(self) -> JobEnded:
        message = f"Reservation {self.spec.reservation} ended while it waited."
        return JobEnded(self.job_id, Outcome(JobState.CANCELLED, "reservation_ended", message))

    def note_wait(self, code: str, now: int) -> JobWaitNoted | None:
        if self.noted and (self.noted[0] == code or now < self.noted[1] + MINUTE):
            return None
        return JobWaitNoted(self.job_id, code)

    def start(
        self,
        tier: Tier,
        allocations: tuple[Allocation, ...],
        time_limit: int | None,
        since: int | None = None,
        funnel: Funnel | None = None,
    ) -> JobStarted:
        if self.state is not PENDING or self.awaiting or len(allocations) != self.spec.count:
            raise AssertionError(f"job {self.job_id} is {self.state} and cannot start on {allocations}")
        return JobStarted(self.job_id, tier, allocations, time_limit, since, funnel)

    def release(self, now: int, user: str) -> Stop | None:
        """The holder of a lease says that its work is over, so it is never requeued. Others are cancelled."""
        if not (self.spec.is_lease and self.held):
            return self.cancel(now, user)
        return JobEnded(self.job_id, self.outcome or RELEASED)

    def cancel(self, now: int, user: str) -> Stop | None:
        return self.stop(Outcome(JobState.CANCELLED, "cancelled", f"Cancelled by {user}."), now)

    def evict(self, by_job: int, rule: str, message: str, now: int) -> Stop | None:
        if not (self.run and self.spec.preemptible and now >= self.run.started_at + self.spec.min_run):
            raise AssertionError(f"job {self.job_id} cannot be evicted for job {by_job}")
        return self.stop(Outcome(JobState.EVICTED, "evicted", message, by_job, rule), now)

    def leave_node(self, node: str, now: int) -> Stop | None:
        message = f"Node {node} reached the deadline of its drain."
        return self.stop(Outcome(JobState.EVICTED, "drained", message, node=node), now)

    def stop(self, outcome: Outcome, now: int) -> Stop | None:
        """Ends the job, after its grace if it is running. A second stop can only call off a requeue."""
        if self.is_finished:
            return None
        if self.outcome:
            calls_off = self._is_requeued_after(self.outcome) and not self._is_requeued_after(outcome)
            return JobStopping(self.job_id, outcome, self.holds_until) if calls_off else None
        if self.state is RUNNING and not self.stops_at_once:
            return JobStopping(self.job_id, outcome, self.stops_by(now))
        return self.end(outcome)

    def stops_by(self, now: int) -> int:
        """When its resources are free if it is stopped now."""
        return min(now + self.spec.grace, self.holds_until)

    def meet_deadline(self, now: int) -> Stop:
        """The grace counts from the limit, even if that passed while the server was down."""
        outcome = self.outcome or self._out_of_time()
        if self.holds_until <= now and self.spec.is_lease:
            return self.end(outcome)
        return JobStopping(self.job_id, outcome, self.holds_until)

    def after_exit(self, rank: int, now: int) -> Stop | None:
        """What follows from the end of a member. One that fails takes the rest with it."""
        assert self.run is not None
        exit, outcome = self.exits[rank], self.outcome
        if outcome is None and not exit.is_success:
            outcome = self._out_of_time() if exit.stopped == TIME_LIMIT else self._failure_of(rank)
        if len(self.exits) < self.spec.count:
            return self.stop(outcome, now) if outcome and not self.outcome else None
        if outcome is None:
            return self.end(SUCCEEDED)
        is_overtaken = outcome.state is JobState.EVICTED or outcome.code == TIME_LIMIT
        if is_overtaken and not any(one.stopped or one.fault == "lost" for one in self.exits.values()):
            # It ended by itself before the stop reached it, perhaps while the server was down.
            failed = [rank for rank, one in self.exits.items() if not one.is_success]
            return self.end(self._failure_of(failed[0]) if failed else SUCCEEDED)
        if outcome.exit_code is None and outcome.code != NODE_LOST:
            outcome = structs.replace(outcome, exit_code=self.exits[0].exit_code)
        return self.end(outcome)

    def ranks_on(self, node: str) -> list[int]:
        """Those of its members there that have not exited."""
        allocations = self.run.allocations if self.run else ()
        return [rank for rank, one in enumerate(allocations) if one.node == node and rank not in self.exits]

    def lapse(self) -> JobEnded:
        """Its holder has stopped renewing, so nobody is left to use a grace."""
        message = f"Was not renewed within its ttl of {format_duration(self.spec.ttl or 0)}."
        return JobEnded(self.job_id, self.outcome or Outcome(JobState.EXPIRED, "ttl", message))

    def lose_node(self, node: str, how: str) -> JobEnded | JobRequeued:
        return self.end(self.outcome or Outcome(JobState.FAILED, NODE_LOST, f"Node {node} {how}.", node=node))

    def end(self, outcome: Outcome) -> JobEnded | JobRequeued:
        if self._is_requeued_after(outcome):
            return JobRequeued(self.job_id, outcome)
        return JobEnded(self.job_id, outcome)

    def apply(self, event: Event, time: int) -> None:
        if isinstance(event, JobWaitNoted):
            self.noted = event.code, time
            return
        # Whatever else happens to a job ends its claim.
        self.claim = None
        match event:
            case JobStarted():
                self.state = RUNNING
                started_at = time if event.since is None else event.since
                self._grant(Run(event.tier, event.allocations, started_at, event.time_limit))
            case JobLaunched():
                self.launched[event.rank] = time
            case JobExited():
                self.exits[event.rank] = event.exit
            case JobEnded():
                self.state, self.outcome, self.ended_at = event.outcome.state, event.outcome, time
            case JobStopping():
                self.state, self.outcome, self.stop_by = JobState.STOPPING, event.outcome, event.stop_by
            case JobRequeued() if self.run:
                self.state = PENDING
                self.earlier_attempts += (Attempt(self.run, self.spec.resources, time, event.outcome),)
                self.run = self.stop_by = self.outcome = self.noted = None
                self.launched, self.exits = {}, {}
            case JobHeld():
                self.state, self.held_by_admin, self.fault = JobState.HELD, event.by_admin, event.fault
            case JobResumed():
                self.state, self.held_by_admin, self.noted, self.fault = PENDING, False, None, None
            case JobDependencyMet():
                self.awaiting = tuple(other for other in self.awaiting if other != event.dependency)
            case JobChanged():
                self._change(event)
            case JobClaimed():
                self.claim = event.claim
            case _:
                pass

    def _change(self, event: JobChanged) -> None:
        after = event.after
        asked = self.spec.time_limit if after.time_limit == event.before.time_limit else after.time_limit
        self.spec = structs.replace(
            self.spec, priority=after.priority, time_limit=asked, resources=after.resources
        )
        if self.run and event.allocations:
            self._grant(structs.replace(self.run, allocations=event.allocations, time_limit=after.time_limit))

    def _grant(self, run: Run) -> None:
        self.run = run
        self.stop_by = None if run.time_limit is None else run.started_at + run.time_limit + self.spec.grace

    def _is_requeued_after(self, outcome: Outcome) -> bool:
        if self._is_interruption(outcome):
            return True
        failures = sum(not self._is_interruption(attempt.outcome) for attempt in self.earlier_attempts)
        return outcome.state is JobState.FAILED and failures < self.spec.retries

    def _is_interruption(self, outcome: Outcome) -> bool:
        """An end that is no fault of the job's, and that it has asked to be requeued after."""
        return self.spec.requeue and (outcome.state is JobState.EVICTED or outcome.code == NODE_LOST)

    def _out_of_time(self) -> Outcome:
        limit = format_duration(self.run.time_limit or 0 if self.run else 0)
        return Outcome(JobState.EXPIRED, TIME_LIMIT, f"Reached its time limit of {limit}.")

    def _failure_of(self, rank: int) -> Outcome:
        assert self.run is not None
        return self.exits[rank].as_failure(
            rank if self.spec.count > 1 else None, self.run.allocations[rank].node
        )

    def _check_waiting(self, verb: str) -> None:
        if self.state not in WAITING:
            detail = f"Job {self.job_id} is {self.state}. Only a waiting job can be {verb}."
            raise Conflict("job_state", detail, {"state": self.state.value})
