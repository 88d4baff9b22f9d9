"""The whole cluster at one position of the log: every aggregate, and the projections of them."""

from collections import Counter, deque
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from ..domain import catalog
from ..domain.aggregate import Aggregate
from ..domain.cloud import Cloud
from ..domain.events import Record
from ..domain.instance import Instance, InstanceState
from ..domain.job import Job
from ..domain.job_events import (
    FINISHED,
    HOLDING,
    JobExited,
    JobLaunched,
    JobSubmitted,
    JobWaitNoted,
    job_stream,
)
from ..domain.job_spec import DEFAULT_QUEUE
from ..domain.ledger import Ledger
from ..domain.node import Node
from ..domain.policy import Policy, PolicySettings
from ..domain.pool import Pool
from ..domain.project import SHARED, Project, ProjectCharged, ProjectRefunded
from ..domain.provider import Provider
from ..domain.queue import Queue, QueueSettings
from ..domain.rate import Rate
from ..domain.reservation import Reservation
from ..domain.times import DAY
from ..domain.token import Token
from .fair_share import FairShare
from .job_index import JobIndex
from .node_table import NodeTable
from .pool import PoolAccount
from .request_mix import RequestMix

RECEIPT_LIFETIME = DAY
_SPARE_COLUMNS = 64

Named = TypeVar("Named", Project, Node, Provider, Queue, Rate, Reservation)

_UNSEEN_BY_PROJECTIONS = frozenset({ProjectCharged, ProjectRefunded, JobWaitNoted, JobLaunched, JobExited})


class Receipt(NamedTuple):
    """Proof that a request with an idempotency key took effect. `stream` is what it first touched."""

    user: str
    key: str
    fingerprint: str
    stream: str
    position: int
    time: int


class State:
    """Folds records with `apply`. The typed dictionaries leave out what has been removed."""

    def __init__(self) -> None:
        self.position = 0
        self.time = 0
        self.last_job_id = 0
        self.last_reservation_id = 0
        self.last_instance_id = 0
        self.last_token_id = 0
        self.aggregates: dict[str, Aggregate] = {}
        self.ledger: Ledger | None = None
        self.policy = PolicySettings()
        self.projects: dict[str, Project] = {}
        self.nodes: dict[str, Node] = {}
        self.drain_deadlines: dict[str, int] = {}
        self.queues = {DEFAULT_QUEUE: Queue(DEFAULT_QUEUE, QueueSettings())}
        self.rates: dict[str, Rate] = {}
        self.reservations: dict[str, Reservation] = {}
        # The deadline of each reservation that has occurrences left.
        self.reservation_deadlines: dict[str, int] = {}
        self.reserved_now: Counter[str] = Counter()
        self.cloud = Cloud()
        self.providers: dict[str, Provider] = {}
        self.instances: dict[int, Instance] = {}
        self.instances_of: dict[str, dict[int, Instance]] = {}
        self.jobs: dict[int, Job] = {}
        self.tokens: dict[int, Token] = {}
        self.token_by_digest: dict[str, Token] = {}
        self.index = JobIndex()
        self.pool = PoolAccount()
        self.fair_share = FairShare()
        self.request_mix = RequestMix()
        # Kept only until the reader has stored them; see `forget`.
        self.finished: deque[tuple[int, Job]] = deque()
        self.receipts: dict[tuple[str, str], Receipt] = {}
        self.forgotten = 0
        # For what the scheduler works out from settings alone. Any change of settings empties it.
        self.memo: dict[Hashable, Any] = {}
        self.settings_version = 0
        self._table: NodeTable | None = None

    @property
    def table(self) -> NodeTable:
        """Built on first use, so a replay that schedules nothing never pays for it."""
        if self._table is None:
            nodes = [node for node in self.aggregates.values() if isinstance(node, Node)]
            self._table = NodeTable(nodes, self.index.holding.values(), self.pool.settings)
        return self._table

    @property
    def declared(self) -> dict[str, int]:
        """How much there is of each resource on owned nodes or, where they have none, in the largest type."""
        if not self.providers:
            return self.pool.installed
        if "declared" not in self.memo:
            largest: dict[str, int] = {}
            for kind in (
                kind for provider in self.providers.values() for kind in provider.settings.types.values()
            ):
                largest |= {name: max(amount, largest.get(name, 0)) for name, amount in kind.usable.items()}
            self.memo["declared"] = largest | self.pool.installed
        return self.memo["declared"]

    def apply(self, record: Record) -> None:
        self.position, self.time = record.position, record.time
        aggregate, event = self.aggregates.get(record.originator_id), record.event
        if aggregate is None:
            self.add(catalog.begin(record))
        elif type(event) in _UNSEEN_BY_PROJECTIONS:
            aggregate.mutate(record)
        elif type(aggregate) is Job:
            self._count_job(aggregate, -1)
            aggregate.mutate(record)
            self._count_job(aggregate, 1)
        else:
            self._count(aggregate, -1)
            aggregate.mutate(record)
            self._count(aggregate, 1)
        if type(event) is JobSubmitted:
            queue = self.queues.get(event.spec.queue)
            self.request_mix.count(event.spec, queue.settings.constraints if queue else ())
        elif self.request_mix.is_due:
            self.request_mix.settle()
        if (key := record.request_key) and (user := record.origin.actor.user):
            self.receipts.pop((user, key.key), None)
            receipt = Receipt(
                user, key.key, key.fingerprint, record.originator_id, record.position, record.time
            )
            self.receipts[user, key.key] = receipt

    def add(self, aggregate: Aggregate) -> None:
        self.aggregates[aggregate.id] = aggregate
        self._count(aggregate, 1)

    def forget(self, position: int) -> None:
        """Drops the finished jobs and the receipts up to a position, which the audit tables now hold."""
        self.forgotten = max(self.forgotten, min(position, self.position))
        while self.finished and self.finished[0][0] <= position:
            job_id = self.finished.popleft()[1].job_id
            del self.jobs[job_id], self.aggregates[job_stream(job_id)]
        self.receipts = {
            key: receipt for key, receipt in self.receipts.items() if receipt.position > position
        }

    def _count(self, aggregate: Aggregate, sign: int) -> None:
        """Takes an aggregate out of the projections (-1) before it changes, and puts it back (1) after."""
        if type(aggregate) is Job:
            self.jobs[aggregate.job_id] = aggregate
            self.last_job_id = max(self.last_job_id, aggregate.job_id)
            self._count_job(aggregate, sign)
        elif isinstance(aggregate, Token):
            self.tokens[aggregate.token_id] = self.token_by_digest[aggregate.digest] = aggregate
            self.last_token_id = max(self.last_token_id, aggregate.token_id)
        elif isinstance(aggregate, Instance):
            self._count_instance(aggregate)
        elif isinstance(aggregate, Rate):
            _list_in(self.rates, aggregate)
        elif isinstance(aggregate, Ledger):
            self.ledger = aggregate
        else:
            self.memo.clear()
            self.settings_version += 1
            self._count_settings(aggregate, sign)

    def _count_job(self, job: Job, sign: int) -> None:
        if job.state in FINISHED:
            self.finished.append((self.position, job))
            return
        self.index.count(job, sign)
        if job.state in HOLDING and (run := job.run):
            self.pool.count_job(job, run, self.projects[job.spec.project], sign)
            if run.tier is SHARED:
                self.fair_share.count_job(job.spec, self.time, sign)
            if self._table and sign > 0:
                self._table.occupy(job, run)
            elif self._table:
                self._table.vacate(job)

    def _count_instance(self, instance: Instance) -> None:
        """Names of instances are never used again, so one that is gone takes its node and token with it."""
        number, siblings = instance.instance_id, self.instances_of.setdefault(instance.request.provider, {})
        self.last_instance_id = max(self.last_instance_id, number)
        self.instances[number] = siblings[number] = instance
        if instance.state is InstanceState.GONE:
            del self.instances[number], siblings[number], self.aggregates[instance.id]
            self.aggregates.pop(f"node:{instance.name}", None)
            if instance.launch and (token := self.tokens.pop(instance.launch.token_id, None)):
                del self.token_by_digest[token.digest], self.aggregates[token.id]
            if self._table and len(self._table.nodes) > 2 * len(self.nodes) + _SPARE_COLUMNS:
                self.memo.clear()
                self.settings_version += 1
                self._table = None

    def _count_settings(self, aggregate: Aggregate, sign: int) -> None:
        if isinstance(aggregate, Node):
            self._count_node(aggregate, sign)
        elif isinstance(aggregate, Project):
            _list_in(self.projects, aggregate)
            self.pool.count_project(aggregate, sign)
        elif isinstance(aggregate, Queue):
            _list_in(self.queues, aggregate)
        elif isinstance(aggregate, Reservation):
            self._count_reservation(aggregate, sign)
        elif isinstance(aggregate, Provider):
            _list_in(self.providers, aggregate)
        elif isinstance(aggregate, Cloud):
            self.cloud = aggregate
        elif isinstance(aggregate, Policy):
            self.policy = aggregate.settings
            self.fair_share.change_half_life(self.policy.half_life, self.time)
        elif isinstance(aggregate, Pool):
            self.pool.settings = aggregate.settings
            self._table = None

    def _count_node(self, node: Node, sign: int) -> None:
        _list_in(self.nodes, node)
        self._count_in_pool(node, sign)
        if sign < 0:
            self.drain_deadlines.pop(node.name, None)
            return
        if node.drain_deadline is not None:
            self.drain_deadlines[node.name] = node.drain_deadline
        if self._table and self._table.has_rows_for(node):
            self._table.update(node)
        else:
            self._table = None

    def _count_reservation(self, reservation: Reservation, sign: int) -> None:
        _list_in(self.reservations, reservation)
        self.last_reservation_id = max(self.last_reservation_id, reservation.reservation_id)
        self.reservation_deadlines.pop(reservation.name, None)
        if reservation.is_live:
            self.reservation_deadlines[reservation.name] = reservation.deadline
        for name in reservation.settings.nodes if reservation.current else ():
            if node := self.nodes.get(name):
                self._count_in_pool(node, -1)
            self.reserved_now[name] += sign
            if node:
                self._count_in_pool(node, 1)

    def _count_in_pool(self, node: Node, sign: int) -> None:
        """What its jobs count for in the pool depends on whether the node itself counts."""
        runs = [(job, job.run) for job in self.index.held_on(node.name) if job.run]
        for job, run in runs:
            self.pool.count_job(job, run, self.projects[job.spec.project], -1)
        self.pool.count_node(node, sign, is_reserved=self.reserved_now[node.name] > 0)
        for job, run in runs:
            self.pool.count_job(job, run, self.projects[job.spec.project], 1)


def _list_in(listing: dict[str, Named], aggregate: Named) -> None:
    if aggregate.removed:
        listing.pop(aggregate.name, None)
    else:
        listing[aggregate.name] = aggregate
