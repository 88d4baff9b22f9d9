"""Drives the server's own writer on a virtual clock, and plays the part of those who hold the leases."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple, TypeVar

from ..domain.errors import Refusal
from ..domain.events import SYSTEM, Cause, Origin, Record
from ..domain.instance import instance_id_in
from ..domain.job import Job
from ..domain.job_events import JobEnded, JobRequeued, JobStarted
from ..domain.job_spec import JobSpec
from ..domain.node import Node
from ..domain.times import DAY
from ..projections.state import State
from ..scheduler.explain import Explainer
from ..service.commands.jobs import submit_job
from ..service.commands.steering import release_job
from ..service.liveness import Liveness
from ..service.transaction import Transaction
from ..service.writer import Command, Commit, Request, Writer
from .stores import BatchingStore
from .virtual_cloud import BOOT_TIME, answers_owed, answers_to

SIMULATION = Origin(SYSTEM, Cause("simulation"))

_EVENTS_IN_A_BATCH = 5000
# A recurring timer never runs out. After this long with nothing to run, what still waits always will.
_PATIENCE = 400 * DAY
_FOLLOWED = (JobStarted, JobRequeued, JobEnded)


class Arrival(NamedTuple):
    """A lease to ask for at `time`, and to release once it has run for `run_time`. `key` is the caller's."""

    key: int
    time: int
    spec: JobSpec
    run_time: int


class Change(NamedTuple):
    """Any other command, such as a change of settings, to run at `time`. A refusal of it ends the run.

    Inputs of one instant share a commit, unless one of them comes `after_a_pass`.
    """

    time: int
    command: Command
    after_a_pass: bool = False


Input = TypeVar("Input", bound=Arrival | Change)


class Ran(NamedTuple):
    """`start` is that of the last attempt, and `held` is the length of all attempts together."""

    arrival: Arrival
    start: int
    end: int
    held: int
    was_rented: bool = False


class NotRun(NamedTuple):
    arrival: Arrival
    cause: str
    detail: str


@dataclass(slots=True)
class _Followed:
    arrival: Arrival
    start: int | None = None
    held: int = 0


class _AlwaysThere(Liveness):
    """On a virtual clock no holder stops renewing, and no agent falls silent."""

    def renew(self, job: Job, now: int) -> None:
        pass

    def hear(self, node: Node, now: int) -> None:
        pass


class Driver:
    """Begins at `start`, with whatever state the store recovers. It decides nothing about who runs."""

    def __init__(self, store: BatchingStore, start: int, boot_time: int = BOOT_TIME) -> None:
        self.now = start
        self._boot_time = boot_time
        # A heap of what the virtual cloud and `call_at` will do, each with a number that keeps them in order.
        self._answers: list[tuple[int, int, Command]] = []
        self._numbers = count()
        self._store = store
        self._writer = Writer(store, lambda: self.now)
        self._writer.recover()
        self._writer.liveness = _AlwaysThere()
        self._followed: dict[int, _Followed] = {}
        # A heap of when to release which job, each with the start of the attempt that it is meant for.
        self._ends: list[tuple[int, int, int]] = []
        self._flushed = self.state.position
        for time, answer in answers_owed(self.state, boot_time):
            self.call_at(time, answer)

    @property
    def state(self) -> State:
        return self._writer.state

    def execute(self, command: Command) -> Any:
        """Runs one command now, to set the cluster up, and raises its refusal."""
        (result,) = self._process([Request(command, SIMULATION)]).results
        if isinstance(result, Exception):
            raise result
        return result

    def call_at(self, time: int, command: Command) -> None:
        """It runs ahead of that instant's inputs. A refusal of it is passed over."""
        heappush(self._answers, (time, next(self._numbers), command))

    def commits(
        self, changes: Iterable[Change], has_work: Callable[[], bool], until: int | None = None
    ) -> Iterator[list[Record]]:
        """For a caller that plays the holders' part itself: each commit's records, as it is made."""
        for due in self._instants(changes, has_work, until):
            yield self._commit(due).records

    def run(
        self, inputs: Iterable[Arrival | Change], under_way: Mapping[int, Arrival] | None = None
    ) -> Iterator[Ran | NotRun]:
        """The fate of each arrival, as it becomes known. Inputs must be in order of time.

        `under_way` stands for the live jobs of the starting state, by their ids.
        """
        for job_id, arrival in (under_way or {}).items():
            self._followed[job_id] = _Followed(arrival)
            if run := self.state.jobs[job_id].held:
                self._note_start(job_id, run.started_at)
        for due in self._instants(inputs, lambda: bool(self._followed)):
            yield from self._step(due)
        yield from self._left_waiting()

    def _instants(
        self, inputs: Iterable[Input], has_work: Callable[[], bool], until: int | None = None
    ) -> Iterator[list[Input]]:
        """Moves the clock to each instant at which a commit is due, and gives its inputs."""
        source = iter(inputs)
        coming = next(source, None)
        busy_at = self.now
        while coming or has_work() or self._is_winding_down():
            instant = self._next_instant(coming)
            is_busy = bool(coming or self.state.index.holding)
            if instant is None or (not is_busy and instant > busy_at + _PATIENCE):
                break
            if until is not None and instant > until:
                break
            self.now = max(self.now, instant)
            busy_at = self.now if is_busy else busy_at
            due: list[Input] = []
            while coming and coming.time <= self.now:
                if due and isinstance(coming, Change) and coming.after_a_pass:
                    break
                due.append(coming)
                coming = next(source, None)
            yield due
            if self.state.position - self._flushed >= _EVENTS_IN_A_BATCH:
                self._flush()
        self._flush()

    def _is_winding_down(self) -> bool:
        """Instances are paid for until they have idled out. A warm pool never does."""
        warm = sum(pool.min_ready for pool in self.state.cloud.settings.warm_pools.values())
        return len(self.state.instances) > warm

    def _next_instant(self, coming: Arrival | Change | None) -> int | None:
        times = (
            self._next_end(),
            self._writer.wake_at(),
            coming and coming.time,
            self._answers[0][0] if self._answers else None,
        )
        known = [time for time in times if time is not None]
        return min(known) if known else None

    def _next_end(self) -> int | None:
        """Passes over the ends of attempts that the core has ended already."""
        while self._ends:
            end, job_id, start = self._ends[0]
            if (followed := self._followed.get(job_id)) and followed.start == start:
                return end
            heappop(self._ends)
        return None

    def _step(self, due: Sequence[Arrival | Change]) -> Iterator[Ran | NotRun]:
        results, records, _ = self._commit(due)
        for item, result in zip(due, results, strict=True):
            if isinstance(item, Arrival) and isinstance(result, Refusal):
                yield NotRun(item, result.code, result.detail)
            elif isinstance(item, Arrival):
                self._followed[result] = _Followed(item)
        for record in records:
            if fate := self._observe(record):
                yield fate

    def _commit(self, due: Sequence[Arrival | Change]) -> Commit:
        """All of this instant's ends, then its inputs, then one pass. The results are those of the inputs."""
        commands: list[Command] = []
        while (end := self._next_end()) is not None and end <= self.now:
            commands.append(partial(_release, job_id=heappop(self._ends)[1]))
        while self._answers and self._answers[0][0] <= self.now:
            commands.append(heappop(self._answers)[2])
        releases = len(commands)
        commands += [
            item.command if isinstance(item, Change) else partial(submit_job, spec=item.spec) for item in due
        ]
        commit = self._process([Request(command, SIMULATION) for command in commands])
        del commit.results[:releases]
        for item, result in zip(due, commit.results, strict=True):
            if isinstance(result, Refusal) and isinstance(item, Change):
                raise result
        return commit

    def _observe(self, record: Record) -> Ran | NotRun | None:
        event = record.event
        if not isinstance(event, _FOLLOWED) or event.job_id not in self._followed:
            return None
        if isinstance(event, JobStarted):
            self._note_start(event.job_id, record.time)
            return None
        followed = self._followed[event.job_id]
        start, followed.start = followed.start, None
        if start is not None:
            followed.held += record.time - start
        if isinstance(event, JobRequeued):
            return None
        del self._followed[event.job_id]
        if start is None:
            return NotRun(followed.arrival, event.outcome.code, event.outcome.message)
        run = self.state.jobs[event.job_id].run
        was_rented = run is not None and instance_id_in(run.allocations[0].node) is not None
        return Ran(followed.arrival, start, record.time, followed.held, was_rented)

    def _note_start(self, job_id: int, start: int) -> None:
        followed = self._followed[job_id]
        followed.start = start
        heappush(self._ends, (start + followed.arrival.run_time, job_id, start))

    def _left_waiting(self) -> Iterator[NotRun]:
        detail = "The job was still waiting when nothing more could happen."
        for place, (job_id, followed) in enumerate(self._followed.items()):
            # Explaining is slow, and the oldest job's reasons are enough to show what went wrong.
            reasons = [] if place else Explainer(self.state, self.now).reasons(self.state.jobs[job_id])
            messages = [detail, *(reason.message for reason in reasons)]
            yield NotRun(followed.arrival, "left_waiting", " ".join(messages))
        self._followed.clear()

    def _process(self, requests: list[Request]) -> Commit:
        """A server survives a fault in the core. A simulation that did would report wrong figures."""
        commit = self._writer.process(requests)
        if not self._writer.is_sound:
            raise RuntimeError(f"the writer failed at position {self.state.position}")
        for result in (*commit.faults, *commit.results):
            if isinstance(result, Exception) and not isinstance(result, Refusal):
                raise result
        for record in commit.records if self.state.providers else ():
            for time, answer in answers_to(record, self._boot_time):
                self.call_at(time, answer)
        return commit

    def _flush(self) -> None:
        self._store.flush()
        self._flushed = self.state.position
        self.state.forget(self._flushed)


def _release(transaction: Transaction, job_id: int) -> None:
    job = transaction.state.jobs[job_id]
    release_job(transaction, job, job.spec.user)
