"""Spans: stretches of time in which one account held the same amounts of one node, as that node then was.

Whatever changes any of this closes the span and opens another, so usage is a plain sum over spans.
"""

from enum import StrEnum
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from msgspec import Struct

from ..domain.aggregate import Aggregate
from ..domain.amounts import add
from ..domain.events import Record
from ..domain.instance import Instance, InstanceGone, InstanceLaunching, instance_id_in
from ..domain.job import Job
from ..domain.job_events import JobChanged, JobEnded, JobRequeued, JobStarted
from ..domain.node import Node, NodeState
from ..domain.project import Project, Tier
from ..domain.provider import ProviderCharged
from ..domain.reservation import OccurrenceEnded, Reservation, ReservationConfigured
from ..domain.times import HORIZON
from .audit_tables import identify
from .state import State

# The job id of a span for what no job holds.
NOBODY = 0

_CHANGES_OF_HOLDING = frozenset({JobStarted, JobChanged, JobRequeued, JobEnded})


class Use(StrEnum):
    JOBS = "jobs"
    IDLE_CLOUD = "idle_cloud"
    UNUSED_RESERVATION = "unused_reservation"


class Account(Struct, frozen=True, array_like=True):
    """Who holds what. `price` is for an hour, on a rented node; rates price the rest."""

    use: Use
    amounts: tuple[tuple[str, int], ...]
    project: str | None = None
    user: str | None = None
    queue: str | None = None
    tier: Tier | None = None
    reservation: str | None = None
    price: int | None = None


class Place(Struct, frozen=True, array_like=True):
    node: str
    attributes: tuple[tuple[str, str], ...]


class Span(NamedTuple):
    """`position` is that of the event that opened it. A `sign` of -1 takes an earlier span back."""

    position: int
    job_id: int
    account: int
    place: int
    start: int
    end: int = HORIZON
    sign: int = 1


class SpanFold:
    """`closed`, `touched` and `parts` are what is not yet stored."""

    def __init__(self, open_spans: dict[str, dict[int, Span]]) -> None:
        self.open = open_spans
        self.closed: list[Span] = []
        # Each job and node whose open span has changed, and whether the tables have one for it.
        self.touched: dict[tuple[int, str], bool] = {}
        self.parts: dict[int, bytes] = {}
        self._places: dict[str, int] = {}
        self._position = self._time = 0

    def add(self, record: Record, aggregate: Aggregate, state: State) -> None:
        """`state` is just after the record."""
        if type(aggregate) is Project:
            # Two events in five are charges and refunds.
            return
        event = record.event
        self._position, self._time = record.position, record.time
        if type(aggregate) is Job:
            if type(event) in _CHANGES_OF_HOLDING:
                self._follow_job(aggregate, type(event) is JobStarted, state)
        elif isinstance(aggregate, Node):
            self._places.pop(aggregate.name, None)
            self._follow_node(aggregate.name, state)
        elif isinstance(aggregate, Reservation):
            nodes = aggregate.settings.nodes
            if isinstance(event, ReservationConfigured) and event.before:
                nodes += event.before.nodes
            for node in nodes:
                if isinstance(event, OccurrenceEnded) and not state.reserved_now[node]:
                    # It may have ended while no server ran.
                    self._close(NOBODY, node, event.end)
                self._follow_node(node, state)
        elif isinstance(event, InstanceLaunching) and isinstance(aggregate, Instance):
            self._follow_node(aggregate.name, state)
        elif isinstance(event, ProviderCharged):
            self._close(NOBODY, f"{event.provider}@{event.instance_id}", self._time)
        elif isinstance(event, InstanceGone) and isinstance(aggregate, Instance):
            self._places.pop(aggregate.name, None)
            if unpaid := self._close(NOBODY, aggregate.name, self._time):
                # The provider was not charged, so there never was a machine.
                self.closed.append(unpaid._replace(position=self._position, sign=-1))

    def _follow_job(self, job: Job, is_start: bool, state: State) -> None:
        run = job.run or (job.earlier_attempts[-1].run if job.earlier_attempts else None)
        if run is None:
            return
        counts: dict[str, int] = {}
        for allocation in run.allocations:
            counts[allocation.node] = counts.get(allocation.node, 0) + 1
        is_held = job.held is not None
        for name, count in counts.items():
            node = state.nodes.get(name)
            if is_held and node and not node.is_rented:
                # Adopted work began before its event.
                start = run.started_at if is_start else self._time
                self._hold(job.job_id, name, _account_of(job, count), self._place_of(node), start)
            elif not is_held:
                self._close(job.job_id, name, self._time)
            if node is None or node.is_rented or state.reserved_now.get(name):
                self._follow_node(name, state, with_owned_jobs=False)

    def _follow_node(self, name: str, state: State, *, with_owned_jobs: bool = True) -> None:
        node = state.nodes.get(name)
        instance = state.instances.get(instance_id_in(name) or 0)
        if instance and (node or instance.launched_at is not None):
            self._follow_instance(instance, node, state)
            return
        if node is None:
            self._close(NOBODY, name, self._time)
            return
        place, free = self._place_of(node), dict(node.settings.resources)
        for job, count in _jobs_on(name, state):
            add(free, job.spec.resources, -count)
            if with_owned_jobs:
                self._hold(job.job_id, name, _account_of(job, count), place, self._time)
        if unused := _unused_account(node, free, state):
            self._hold(NOBODY, name, unused, place, self._time)
        else:
            self._close(NOBODY, name, self._time)

    def _follow_instance(self, instance: Instance, node: Node | None, state: State) -> None:
        """A job pays for its largest share of any one resource. If those pass the whole, all are scaled."""
        name, settings = instance.name, node.settings if node else instance.node_settings()
        place = self._part(Place(name, tuple(sorted(settings.attributes.items()))))
        jobs, capacity = _jobs_on(name, state), settings.resources
        shares = [
            max(
                Fraction(amount * count, capacity.get(resource) or amount * count)
                for resource, amount in job.spec.resources.items()
            )
            for job, count in jobs
        ]
        whole, free = max(Fraction(1), sum(shares, Fraction())), dict(capacity)
        price = left = instance.request.type.price
        for (job, count), share in zip(jobs, shares, strict=True):
            part = min(left, ceil(price * share / whole))
            left -= part
            add(free, job.spec.resources, -count)
            self._hold(job.job_id, name, _account_of(job, count, part), place, self._time)
        self._hold(NOBODY, name, Account(Use.IDLE_CLOUD, _positive(free), price=left), place, self._time)

    def _hold(self, job_id: int, node: str, account: Account, place: int, start: int) -> None:
        account_id, span = self._part(account), self.open.get(node, {}).get(job_id)
        if span is None or (span.account, span.place) != (account_id, place):
            self._close(job_id, node, start)
            self.touched.setdefault((job_id, node), False)
            self.open.setdefault(node, {})[job_id] = Span(self._position, job_id, account_id, place, start)

    def _close(self, job_id: int, node: str, end: int) -> Span | None:
        spans = self.open.get(node)
        if not spans or job_id not in spans:
            return None
        self.touched.setdefault((job_id, node), True)
        position, _, account, place, start, _, _ = spans.pop(job_id)
        span = Span(position, job_id, account, place, start, end)
        if not spans:
            del self.open[node]
        if span.start >= end:
            return None
        self.closed.append(span)
        return span

    def _place_of(self, node: Node) -> int:
        if node.name not in self._places:
            place = Place(node.name, tuple(sorted(node.settings.attributes.items())))
            self._places[node.name] = self._part(place)
        return self._places[node.name]

    def _part(self, part: Account | Place) -> int:
        part_id, self.parts[part_id] = identify(part)
        return part_id


def _jobs_on(node: str, state: State) -> list[tuple[Job, int]]:
    """Each with its number of allocations there."""
    return [
        (job, sum(allocation.node == node for allocation in job.run.allocations))
        for job in state.index.held_on(node)
        if job.run
    ]


def _account_of(job: Job, count: int, price: int | None = None) -> Account:
    spec, tier = job.spec, job.run.tier if job.run else None
    amounts = tuple(sorted(spec.resources.items()))
    if count > 1:
        amounts = tuple((resource, amount * count) for resource, amount in amounts)
    return Account(Use.JOBS, amounts, spec.project, spec.user, spec.queue, tier, spec.reservation, price)


def _unused_account(node: Node, free: dict[str, int], state: State) -> Account | None:
    """Nobody could have used a node that is down, or one that is reserved for maintenance."""
    if not state.reserved_now[node.name] or node.state is NodeState.DOWN or not _positive(free):
        return None
    for name in sorted(state.reservation_deadlines):
        reservation = state.reservations[name]
        projects, users = reservation.settings.projects, reservation.settings.users
        if reservation.current and (projects or users) and node.name in reservation.settings.nodes:
            # It is someone's own only if it is for nobody else.
            project = projects[0] if len(projects) == 1 and not users else None
            user = users[0] if len(users) == 1 and not projects else None
            return Account(Use.UNUSED_RESERVATION, _positive(free), project, user, None, Tier.RESERVED, name)
    return None


def _positive(amounts: dict[str, int]) -> tuple[tuple[str, int], ...]:
    return tuple(sorted((resource, amount) for resource, amount in amounts.items() if amount > 0))
