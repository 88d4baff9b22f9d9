"""Runs the recorded passes again, and compares what they decide now with what the log says they did."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby

from msgspec import structs

from ..domain.events import Event, Record
from ..domain.job import Job
from ..domain.job_events import JobSubmitted, JobWaitNoted
from ..projections.state import State
from ..scheduler.passes import SCHEDULER_VERSION, run_pass
from ..scheduler.plan import Plan
from .errors import LogFault
from .liveness import Liveness
from .mapper import split_topic
from .moment import Archive
from .scheduling import carry_out
from .transaction import Transaction

_LONGEST_VALUE = 200


class DecisionDiffers(LogFault):
    def __str__(self) -> str:
        return f"The decision at position {self.position} is not the scheduler's: {self.fault}."


class Decisions:
    """`apply` folds a record into `state`. Only recorded events are ever applied."""

    def __init__(self, state: State, archive: Archive, apply: Callable[[Record], None]) -> None:
        self._state, self._archive, self._apply = state, archive, apply
        self.passes = 0
        self.passes_by_other_version: Counter[int] = Counter()

    def follow(self, records: Iterable[Record]) -> None:
        refusable: Record | None = None
        for seen, group in groupby(records, _position_seen):
            if seen is not None:
                self._check(deque(group), refusable)
                refusable = None
                continue
            for record in group:
                if refusable:
                    self._apply(refusable)
                refusable = record if _is_refusable(record.event) else None
                if not refusable:
                    self._apply(record)
        if refusable:
            self._apply(refusable)

    def _check(self, recorded: deque[Record], refusable: Record | None) -> None:
        """The pass for a job that would rather be refused than wait ran before that job was submitted."""
        first = recorded[0]
        cause = first.origin.cause
        if cause.position != first.position - 1:
            raise DecisionDiffers(
                first.position, f"its pass saw position {cause.position}, not the one before"
            )
        plan = None
        if cause.scheduler_version != SCHEDULER_VERSION:
            self.passes_by_other_version[cause.scheduler_version or 0] += 1
        elif refusable and isinstance(event := refusable.event, JobSubmitted):
            plan = run_pass(self._state, first.time, Job(event.job_id, event.spec, first.time))
        else:
            plan = run_pass(self._state, first.time).first_step()
        if refusable:
            self._apply(refusable)
        if plan:
            _Rerun(self._state, self._archive, recorded, self._apply).compare(plan)
            self.passes += 1
        for record in recorded:
            self._apply(record)


class _Rerun(Transaction):
    """Takes each event that is emitted off the front of those recorded. Notes decide nothing."""

    def __init__(
        self, state: State, archive: Archive, recorded: deque[Record], apply: Callable[[Record], None]
    ) -> None:
        super().__init__(state, recorded[0].time, archive, Liveness())
        self._recorded, self._apply = recorded, apply

    def compare(self, plan: Plan) -> None:
        try:
            carry_out(self, plan)
        except AssertionError as error:
            raise DecisionDiffers(self.state.position + 1, f"the pass now fails ({error})") from error
        if record := self._next_decision():
            fault = f"the log has {_name(record.event)}, and the pass now decides no such thing"
            raise DecisionDiffers(record.position, fault)

    def emit(self, event: Event | None) -> None:
        if event is None or isinstance(event, JobWaitNoted):
            return
        if (record := self._next_decision()) is None:
            raise DecisionDiffers(self.state.position, f"the pass now goes on to {_name(event)}")
        if record.event != event:
            raise DecisionDiffers(record.position, "; ".join(_differences(record.event, event)))
        self._apply(record)

    def _next_decision(self) -> Record | None:
        while self._recorded:
            if not isinstance((record := self._recorded.popleft()).event, JobWaitNoted):
                return record
            self._apply(record)
        return None


def _position_seen(record: Record) -> int | None:
    cause = record.origin.cause
    return cause.position or 0 if cause.kind == "pass" else None


def _is_refusable(event: Event) -> bool:
    return isinstance(event, JobSubmitted) and event.spec.refuse_if_busy and event.spec.array is None


def _name(event: Event) -> str:
    return f"{split_topic(event.TOPIC)[0]} of {event.stream}"


def _differences(recorded: Event, decided: Event) -> Iterator[str]:
    if _name(recorded) != _name(decided):
        yield f"the log has {_name(recorded)}, and the pass now decides {_name(decided)}"
        return
    for field, was in structs.asdict(recorded).items():
        if was != (value := getattr(decided, field)):
            was, value = (str(one)[:_LONGEST_VALUE] for one in (was, value))
            yield f"{_name(recorded)} has {field} {was}, and the pass now decides {value}"
