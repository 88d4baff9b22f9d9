"""How long each job ran and how it ended, apart from what the scheduler did to it."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...domain.events import Record
from ...domain.instance import instance_id_in
from ...domain.job import RELEASED, Job
from ...domain.job_events import (
    NODE_LOST,
    JobChanged,
    JobEnded,
    JobRequeued,
    JobStarted,
    JobState,
    JobStopping,
    Outcome,
)
from ...domain.node import NodeState
from ...projections.state import State


@dataclass(slots=True)
class Stint:
    """One attempt. Left alone, it comes to its `outcome` after `run_time`; with none, it is not known to end.

    If it `is_told_to_stop` then, it holds its resources for a while longer. `stop_time` is how long it took
    to stop, whoever told it to. `changes` are its resizes and extensions, by their time from its start.
    """

    started_at: int
    run_time: int | None = None
    outcome: Outcome = RELEASED
    is_told_to_stop: bool = False
    was_interrupted: bool = False
    stopping_at: int | None = None
    stop_time: int | None = None
    changes: tuple[tuple[int, JobChanged], ...] = ()


class Life:
    __slots__ = ("stints",)

    def __init__(self) -> None:
        self.stints: list[Stint] = []

    def note(self, record: Record, job: Job, state: State) -> None:
        """`job` and `state` are as they were before the record."""
        event = record.event
        if isinstance(event, JobStarted):
            self.stints.append(Stint(record.time))
        if not job.held:
            return
        stint = self.stints[-1]
        if isinstance(event, JobChanged):
            stint.changes += ((record.time - stint.started_at, event),)
        if not isinstance(event, JobStopping | JobRequeued | JobEnded):
            return
        is_stopping = isinstance(event, JobStopping)
        if job.outcome is None or event.outcome.code != job.outcome.code:
            stint.run_time, stint.outcome = record.time - stint.started_at, event.outcome
            stint.is_told_to_stop, stint.was_interrupted = is_stopping, _is_interruption(event.outcome, state)
        if stint.stopping_at is None:
            stint.stopping_at = record.time if is_stopping else None
        elif not (is_stopping or record.origin.cause.kind == "deadline"):
            stint.stop_time = record.time - stint.stopping_at

    def run_times(self) -> Iterator[int]:
        """Those that are known."""
        return (one.run_time for one in self.stints if one.run_time is not None and not one.was_interrupted)

    def fill_in(self, usual: int, *, still_runs: bool) -> None:
        """Works out how long interrupted attempts would have run. What never ran takes the `usual` time."""
        if not self.stints or self.stints[-1].was_interrupted:
            self.stints.append(Stint(0, None if still_runs else usual))
        for place in reversed(range(len(self.stints) - 1)):
            stint, following = self.stints[place : place + 2]
            if not stint.was_interrupted:
                continue
            ran, rest = stint.run_time or 0, following.run_time
            # An attempt that needed less time than this one had used must have resumed its work.
            stint.run_time = rest if rest is None or rest > ran else ran + max(rest, 1)
            stint.outcome, stint.is_told_to_stop = following.outcome, following.is_told_to_stop

    def place_after(self, place: int, *, was_interrupted: bool) -> int:
        """Which stint follows a requeue. Failures recur as they did, but interruptions need not."""
        if was_interrupted:
            place += self.stints[place].was_interrupted
        else:
            while place < len(self.stints) and self.stints[place].was_interrupted:
                place += 1
            place += 1
        return min(place, len(self.stints) - 1)


def _is_interruption(outcome: Outcome, state: State) -> bool:
    """Whether the cluster did it. A member that its agent lost, on a node that stayed up, ended by itself."""
    if outcome.code == NODE_LOST:
        node = state.nodes.get(name := outcome.node or "")
        return node is None or node.state is NodeState.DOWN or instance_id_in(name) is not None
    return outcome.state is JobState.EVICTED
