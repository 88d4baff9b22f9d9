"""The events of one commit, each applied to live state as it is emitted."""

from collections import deque
from dataclasses import dataclass, field

from ..domain.dependencies import Condition, Dependency
from ..domain.events import STARTUP, Event, Origin, Record, RequestKey
from ..domain.job import Job
from ..domain.job_events import PENDING, JobEvent, JobState
from ..domain.project import RESERVED, Tier
from ..projections import snapshot
from .cloud_faults import CloudFaults
from .liveness import Liveness
from .moment import Moment


@dataclass
class Transaction(Moment):
    """`origin` is stamped on each event, and `request_key` on the next one only."""

    liveness: Liveness
    origin: Origin = STARTUP
    request_key: RequestKey | None = None
    records: list[Record] = field(default_factory=list[Record]().copy)
    # The exceptions of passes that it has survived.
    faults: list[Exception] = field(default_factory=list[Exception]().copy)
    # Only the writer sets a failed step aside. For anyone else it raises.
    cloud_faults: CloudFaults | None = None

    def trial(self) -> "Transaction":
        """A transaction on a copy of the state, which is never committed."""
        return Transaction(
            snapshot.load(snapshot.dump(self.state)), self.now, self.archive, Liveness(), self.origin
        )

    def emit(self, event: Event | None) -> None:
        """A command method returns None when there is nothing to do."""
        if event is None:
            return
        state, stream = self.state, event.stream
        aggregate = state.aggregates.get(stream)
        version = aggregate.version + 1 if aggregate else 1
        record = Record(state.position + 1, stream, version, self.now, self.origin, event, self.request_key)
        self.request_key = None
        self.records.append(record)
        state.apply(record)

    def change_job(self, job: Job, event: JobEvent | None, *, adopted: bool = False) -> None:
        """Emits a job's event, and what follows from it for its project and for the jobs that wait on it."""
        if event is None:
            return
        self._change_alone(job, event, adopted)
        if not self.state.index.dependents:
            return
        # A chain of dependencies can be longer than the stack is deep.
        changed = deque([job])
        while changed:
            if (job := changed.popleft()).is_finished:
                changed += self._tell_dependents(job)

    def _change_alone(self, job: Job, event: JobEvent | None, adopted: bool = False) -> Job:
        before = _charge_of(job)
        self.emit(event)
        after = _charge_of(job)
        project = self.state.projects[job.spec.project]
        if before and before != after:
            self.emit(project.refund(job.job_id, *before))
        if after and before != after:
            is_less = before and all(amount <= before[1].get(name, 0) for name, amount in after[1].items())
            self.emit(project.charge(job.job_id, *after, already_runs=adopted or bool(is_less)))
        name = job.spec.reservation
        if name and job.state is PENDING and name not in self.state.reservation_deadlines:
            self.emit(job.outlive_reservation())
        if job.is_finished:
            self.liveness.leases.drop(job.job_id)
        return job

    def _tell_dependents(self, ended: Job) -> list[Job]:
        index, array = self.state.index, ended.spec.array
        dependencies = [Dependency(ended.job_id, condition) for condition in Condition]
        if array and array.array_id not in index.in_array:
            dependencies += (Dependency(array.array_id, condition, True) for condition in Condition)
        elif array and ended.state is not JobState.COMPLETED:
            dependencies.append(Dependency(array.array_id, Condition.SUCCESS, True))
        told: list[Job] = []
        for dependency in dependencies:
            if waiting := index.dependents.get(dependency):
                is_met = bool(self.verdict(dependency))
                told += (
                    self._change_alone(job, job.learn(dependency, is_met))
                    for _, job in sorted(waiting.items())
                )
        return told


def _charge_of(job: Job) -> tuple[Tier, dict[str, int]] | None:
    run = job.held
    return (run.tier, job.spec.charge(run.allocations)) if run and run.tier is not RESERVED else None
