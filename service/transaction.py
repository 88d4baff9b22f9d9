"""The events of one commit, each applied to live state as it is emitted."""

from dataclasses import dataclass, field

from ..domain.events import STARTUP, Event, Origin, Record, RequestKey
from ..domain.job import Job
from ..domain.job_events import JobEvent
from ..projections import snapshot
from .liveness import Liveness
from .moment import Moment


@dataclass
class Transaction(Moment):
    """`origin` is stamped on each event, and `request_key` on the next one only."""

    liveness: Liveness
    origin: Origin = STARTUP
    request_key: RequestKey | None = None
    records: list[Record] = field(default_factory=list[Record])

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
        """Emits a job's event, and with it the charge or the refund that keeps its project in step."""
        before = job.held
        self.emit(event)
        after = job.held
        if job.is_finished:
            self.liveness.drop(job.job_id)
        if before is after:
            return
        project = self.state.projects[job.spec.project]
        if before:
            self.emit(project.refund(job.job_id, before.tier, job.spec.charge(before.allocations)))
        if after:
            self.emit(
                project.charge(job.job_id, after.tier, job.spec.charge(after.allocations), adopted=adopted)
            )
