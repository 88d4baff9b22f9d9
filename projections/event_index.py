"""What each event is about, so that events can be found without reading the log."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import sqlalchemy as sql

from ..domain.aggregate import Aggregate
from ..domain.catalog import EVENTS as EVENT_TYPES
from ..domain.events import Record
from ..domain.instance import Instance
from ..domain.job import Job
from ..domain.job_events import (
    JobClaimed,
    JobEnded,
    JobExited,
    JobLaunched,
    JobRequeued,
    JobStopping,
    job_stream,
)
from ..domain.node import Node
from ..domain.project import Project, ProjectCharged, ProjectRefunded
from ..domain.reservation import Reservation, ReservationConfigured
from ..domain.token import Token
from .audit_tables import EVENTS, FACETS, MENTIONS, identify, insert_rows

TYPE_NAMES = {event_type: topic.rpartition(".v")[0] for topic, event_type in EVENT_TYPES.items()}

_WITH_AN_OUTCOME = JobStopping, JobRequeued, JobEnded
_PROBED_ENTRIES = 2000
_FIRST_WINDOW = 8192


class EventFilter(NamedTuple):
    """An event must be of one of `types`, if those are given, and mention all of `streams`."""

    types: frozenset[str] | None = None
    actor: str | None = None
    project: str | None = None
    user: str | None = None
    job: int | None = None
    streams: tuple[str, ...] = ()


class EventIndex:
    """The rows that are not yet stored. `user` is that of the last event."""

    def __init__(self, user: str | None) -> None:
        self._user = user
        self._events: list[tuple[int, int, int | None]] = []
        self._facets: dict[tuple[str, str, str | None, str | None], int] = {}
        self._mentions: list[tuple[str, int]] = []

    @classmethod
    def resume(cls, engine: sql.Engine) -> Self:
        last = sql.select(EVENTS.c.facet).order_by(EVENTS.c.position.desc()).limit(1).scalar_subquery()
        with engine.connect() as connection:
            return cls(connection.scalar(sql.select(FACETS.c.user).where(FACETS.c.id == last)))

    def add(self, record: Record, aggregate: Aggregate) -> None:
        event, actor = record.event, record.origin.actor
        job = project = user = None
        streams: Iterable[str] = ()
        if type(aggregate) is Job:
            job, project, user = aggregate.job_id, aggregate.spec.project, aggregate.spec.user
            streams = _mentions_of_job(record, aggregate)
        elif type(event) is ProjectCharged or type(event) is ProjectRefunded:
            # It directly follows an event of its job, which may have left the state since.
            job, project, user = event.job_id, event.project, self._user
        elif isinstance(aggregate, Project):
            project = aggregate.name
        elif isinstance(aggregate, Token):
            user = aggregate.user
        elif isinstance(aggregate, Node):
            streams = {aggregate.id}
        elif isinstance(aggregate, Instance):
            streams = {f"node:{aggregate.name}"}
            if gang := aggregate.request.gang:
                streams.add(job_stream(gang))
        elif isinstance(aggregate, Reservation):
            nodes = aggregate.settings.nodes
            if isinstance(event, ReservationConfigured) and event.before:
                nodes += event.before.nodes
            streams = {aggregate.id, *(f"node:{node}" for node in nodes)}
        self._user, facet = user, (TYPE_NAMES[type(event)], actor.user or actor.kind, project, user)
        if (facet_id := self._facets.get(facet)) is None:
            facet_id = self._facets[facet] = identify(facet)[0]
        self._events.append((record.position, facet_id, job))
        for stream in streams:
            self._mentions.append((stream, record.position))

    def store(self, connection: sql.Connection) -> None:
        insert_rows(connection, EVENTS, self._events)
        insert_rows(connection, MENTIONS, self._mentions)
        insert_rows(connection, FACETS, [(key, *facet) for facet, key in self._facets.items()], if_new=True)
        self._events, self._mentions, self._facets = [], [], {}


def _mentions_of_job(record: Record, job: Job) -> set[str]:
    event = record.event
    run = job.earlier_attempts[-1].run if type(event) is JobRequeued and job.earlier_attempts else job.run
    allocations = run.allocations if run else ()
    if type(event) is JobClaimed:
        allocations = event.claim.allocations
    elif type(event) is JobLaunched or type(event) is JobExited:
        allocations = allocations[event.rank : event.rank + 1]
    streams = {f"node:{allocation.node}" for allocation in allocations}
    if job.spec.reservation:
        streams.add(f"reservation:{job.spec.reservation}")
    if isinstance(event, _WITH_AN_OUTCOME) and event.outcome.by_job:
        streams.add(job_stream(event.outcome.by_job))
    return streams


def find_positions(
    connection: sql.Connection,
    wanted: EventFilter,
    after: int,
    up_to: int,
    limit: int | None,
    descending: bool,
) -> list[int]:
    """Walks the index of the rarest condition, and tests the others on what it finds.

    A database's planner knows at best how rare values are on average, and in a log some are in every event.
    """

    def in_order(column: sql.ColumnElement[int], *conditions: sql.ColumnElement[bool]) -> sql.Select[int]:
        query = sql.select(column).where(column > after, column <= up_to, *conditions)
        return query.order_by(column.desc() if descending else column)

    def reach(condition: _Condition) -> int:
        """How far into the log its first entries go."""
        query = in_order(condition.position, condition.indexed).offset(_PROBED_ENTRIES).limit(1)
        position = connection.scalar(query)
        return up_to if position is None else up_to - position if descending else position - after

    conditions = _conditions(wanted)
    if len(conditions) > 1:
        conditions.sort(key=reach, reverse=True)
    position = conditions[0].position if conditions else EVENTS.c.position
    tests = [one.indexed for one in conditions[:1]] + [one.test(position) for one in conditions[1:]]
    # In widening windows: a facet that never passes the tests would otherwise be walked to its end.
    found: list[int] = []
    width = _FIRST_WINDOW if len(conditions) > 1 else up_to
    while after < up_to and (limit is None or len(found) < limit):
        low, high = (max(after, up_to - width), up_to) if descending else (after, min(up_to, after + width))
        query = sql.select(position).where(position > low, position <= high, *tests)
        query = query.order_by(position.desc() if descending else position)
        found += connection.scalars(query.limit(limit and limit - len(found)))
        after, up_to, width = (after, low, width * 2) if descending else (high, up_to, width * 2)
    return found


class _Condition(NamedTuple):
    column: sql.Column[Any]
    values: list[Any] | sql.Select[Any]

    @property
    def position(self) -> sql.ColumnElement[int]:
        return self.column.table.c.position

    @property
    def indexed(self) -> sql.ColumnElement[bool]:
        return self.column.in_(self.values)

    def test(self, position: sql.ColumnElement[int]) -> sql.ColumnElement[bool]:
        other = self.column.table.alias()
        return sql.exists().where(other.c.position == position, other.c[self.column.name].in_(self.values))


def _conditions(wanted: EventFilter) -> list[_Condition]:
    conditions = [_Condition(MENTIONS.c.stream, [stream]) for stream in wanted.streams]
    if wanted.job is not None:
        conditions.append(_Condition(EVENTS.c.job, [wanted.job]))
    values = {"actor": wanted.actor, "project": wanted.project, "user": wanted.user}
    tests = [FACETS.c[name] == value for name, value in values.items() if value is not None]
    if wanted.types is not None:
        tests.append(FACETS.c.type.in_(sorted(wanted.types)))
    if tests:
        conditions.append(_Condition(EVENTS.c.facet, sql.select(FACETS.c.id).where(*tests)))
    return conditions
