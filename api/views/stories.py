"""The story of a job, a node, a project or a reservation, told from its events."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from msgspec import structs

from ...domain import catalog
from ...domain.errors import not_found
from ...domain.events import Record
from ...domain.instance import InstanceEvent, InstanceRequested, instance_id_in
from ...domain.job import Job
from ...domain.job_events import (
    WAITING,
    JobEnded,
    JobEvent,
    JobRequeued,
    JobStarted,
    JobState,
    JobSubmitted,
    job_stream,
)
from ...domain.text import plural
from ...domain.times import format_instant, to_datetime, to_seconds
from ...projections.event_index import TYPE_NAMES, EventFilter
from ...service.reader import At, Reader
from ..schemas.audit import StoryLineView, StoryQuery, StoryView, Subject, WaitView
from ..schemas.events import ActorView, CauseView
from . import sentences
from .failures import visible_event
from .sentences import elapsed, wait_words
from .viewer import Viewer

_BOOKKEEPING = ("project.charged", "project.refunded")
# A job's own story tells these, and others would drown in them.
_SMALL_STEPS = ("job.wait_noted", "job.launched", "job.exited", "job.dependency_met")
_MAIN_TYPES = frozenset(TYPE_NAMES.values()).difference(_BOOKKEEPING, _SMALL_STEPS)
_RENTALS_TOLD = 3


class _Wait(NamedTuple):
    attempt: int
    start: int
    end: int
    code: str | None


def story_view(
    kind: Subject, name: str, query: StoryQuery, reader: Reader, at: At, viewer: Viewer
) -> StoryView:
    position, teller = reader.reach(at), _Teller(reader, viewer)
    up_to = position if query.before is None else min(position, query.before - 1)
    first = teller.first(f"{kind}:{name}")
    if kind == "node" and (instance_id := instance_id_in(name)) and teller.node_of(instance_id) == name:
        first = teller.first(f"instance:{instance_id}")
    if first is None or first.position > position:
        raise not_found(kind, int(name) if kind == "job" else name)
    if kind == "job":
        own = reader.stream(first.originator_id, position)
        teller.follow_job(own, reader.time(at))
        # Evictions that it caused, and nodes that were rented for it.
        others = reader.search(
            EventFilter(streams=(first.originator_id,)), 0, up_to, query.limit + 1, descending=True
        )
        records = [*(record for record in own if record.position <= up_to), *reader.records(others)]
        records.sort(key=lambda record: record.position)
        summary = teller.summary_of_job(reader.time(at))
    else:
        wanted = (
            EventFilter(_MAIN_TYPES, project=name)
            if kind == "project"
            else EventFilter(_MAIN_TYPES, streams=(f"{kind}:{name}",))
        )
        records = reader.records(reader.search(wanted, 0, up_to, query.limit + 1, descending=True))[::-1]
        summary = f"The story of {kind} {name} begins at {format_instant(first.time)}."
    told = records[-query.limit :]
    return StoryView(
        kind=kind,
        name=name,
        summary=summary,
        lines=[teller.line(record) for record in told],
        waits=[_wait_view(wait) for wait in teller.waits],
        earlier=told[0].position if len(records) > len(told) else None,
    )


class _Teller:
    """In a job's story, `job` is that job once `follow_job` has seen its events."""

    def __init__(self, reader: Reader, viewer: Viewer) -> None:
        self._viewer = viewer
        self.first = cache(reader.first)
        self.job: Job | None = None
        self.waits: list[_Wait] = []
        # What only the job's whole life tells about an event, by position.
        self._remarks: dict[int, str] = {}

    def node_of(self, instance_id: int) -> str | None:
        request = self._request_of(instance_id)
        return request and f"{request.provider}@{instance_id}"

    def follow_job(self, records: Sequence[Record], now: int) -> None:
        job = self.job = _begin(records[0])
        code = _reason(job)
        for previous, record in pairwise(records):
            was_waiting, attempt, run = job.state in WAITING, job.attempt, job.held
            if was_waiting:
                self._add_wait(_Wait(attempt, previous.time, record.time, code))
            job.mutate(record)
            code = _reason(job)
            if was_waiting and job.state not in WAITING:
                number = f"This is attempt {attempt}." if attempt > 1 and job.run else ""
                waits = [wait for wait in self.waits if wait.attempt == attempt]
                self._remarks[record.position] = (
                    f"{number} {f'It had waited {_waited(waits)}.' if waits else ''}"
                )
            elif run and isinstance(record.event, JobEnded | JobRequeued):
                self._remarks[record.position] = f"It had run for {elapsed(record.time - run.started_at)}."
        if job.state in WAITING:
            self._add_wait(_Wait(job.attempt, records[-1].time, now, code))

    def summary_of_job(self, now: int) -> str:
        job = self.job
        assert job is not None
        spec, runs = (
            job.spec,
            [(attempt.run.started_at, attempt.ended_at) for attempt in job.earlier_attempts],
        )
        if job.run:
            runs.append((job.run.started_at, now if job.ended_at is None else job.ended_at))
        standing = f"ended as {job.state}" if job.is_finished else f"is {job.state}"
        told = [f"Job {job.job_id} ({spec.project}, {spec.user}; {sentences.request_of(spec)}) {standing}."]
        if self.waits:
            told.append(f"It waited {_waited(self.waits)}.")
        if runs:
            attempts = f" in {plural(len(runs), 'attempt')}" if len(runs) > 1 else ""
            told.append(f"It ran for {elapsed(sum(end - start for start, end in runs))}{attempts}.")
        outcomes = [*(attempt.outcome for attempt in job.earlier_attempts), job.outcome]
        if evictors := [self._name(outcome.by_job) for outcome in outcomes if outcome and outcome.by_job]:
            told.append(f"It was evicted by {sentences.some(evictors)}.")
        return " ".join(told)

    def line(self, record: Record) -> StoryLineView:
        event, origin = record.event, record.origin
        return StoryLineView(
            position=record.position,
            time=to_datetime(record.time),
            type=TYPE_NAMES[type(event)],
            text=" ".join(filter(None, map(str.strip, self._sentences(record)))),
            by=sentences.who_and_how(origin),
            job_id=event.job_id if isinstance(event, JobEvent) else None,
            actor=ActorView(**structs.asdict(origin.actor)),
            cause=CauseView(**structs.asdict(origin.cause)),
            reason=origin.reason,
        )

    def _sentences(self, record: Record) -> Iterator[str]:
        event = visible_event(record.event, self.first, self._viewer)
        if isinstance(event, JobEvent):
            is_own = self.job is not None and self.job.job_id == event.job_id
            subject = "It" if is_own else f"J{self._name(event.job_id)[1:]}"
            yield sentences.job_sentence(event, subject, self._viewer)
            yield self._remarks.get(record.position, "")
            if is_own and isinstance(event, JobStarted):
                for node in list(dict.fromkeys(one.node for one in event.allocations))[:_RENTALS_TOLD]:
                    if request := self._request_of(instance_id_in(node)):
                        yield f"{node} is rented: {sentences.rental(request)}."
        elif isinstance(event, InstanceEvent):
            yield sentences.instance_sentence(event, self.node_of(event.instance_id) or event.stream)
        else:
            yield sentences.sentence(event, self._viewer)

    def _add_wait(self, wait: _Wait) -> None:
        last = self.waits[-1] if self.waits else None
        if last and (last.attempt, last.code) == (wait.attempt, wait.code):
            self.waits[-1] = last._replace(end=wait.end)
        elif wait.end > wait.start:
            self.waits.append(wait)

    def _name(self, job_id: int) -> str:
        record = self.first(job_stream(job_id))
        assert record is not None
        assert isinstance(record.event, JobSubmitted)
        return f"job {job_id} ({record.event.spec.project}, {record.event.spec.user})"

    def _request_of(self, instance_id: int | None) -> InstanceRequested | None:
        record = self.first(f"instance:{instance_id}") if instance_id else None
        return record.event if record and isinstance(record.event, InstanceRequested) else None


def _begin(record: Record) -> Job:
    job = catalog.begin(record)
    assert isinstance(job, Job)
    return job


def _reason(job: Job) -> str | None:
    """Why it waits now. No pass weighs a job that is held or depends on others."""
    if job.state is JobState.HELD:
        return "held"
    if job.awaiting:
        return "dependency"
    return "evicting" if job.claim else job.noted[0] if job.noted else None


def _waited(waits: Sequence[_Wait]) -> str:
    by_code: Counter[str | None] = Counter()
    for wait in waits:
        by_code[wait.code] += wait.end - wait.start
    parts = ", ".join(f"{elapsed(length)} {wait_words(code)}" for code, length in by_code.most_common())
    return parts if len(by_code) == 1 else f"{elapsed(by_code.total())}: {parts}"


def _wait_view(wait: _Wait) -> WaitView:
    return WaitView(
        attempt=wait.attempt,
        start=to_datetime(wait.start),
        seconds=to_seconds(wait.end - wait.start),
        code=wait.code,
        text=wait_words(wait.code),
    )
