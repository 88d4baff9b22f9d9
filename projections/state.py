"""The whole cluster at one position of the log: every aggregate, and the projections of them."""

from collections import deque
from collections.abc import Hashable
from typing import Any, NamedTuple, TypeVar

from ..domain import catalog
from ..domain.aggregate import Aggregate
from ..domain.events import Record
from ..domain.job import Job
from ..domain.job_events import job_stream
from ..domain.ledger import Ledger
from ..domain.node import Node
from ..domain.pool import Pool
from ..domain.project import Project, ProjectCharged, ProjectRefunded
from ..domain.times import DAY
from ..domain.token import Token
from .job_index import JobIndex
from .node_table import NodeTable
from .pool import PoolAccount

RECEIPT_LIFETIME = DAY

Named = TypeVar("Named", Project, Node)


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
        self.aggregates: dict[str, Aggregate] = {}
        self.ledger: Ledger | None = None
        self.projects: dict[str, Project] = {}
        self.nodes: dict[str, Node] = {}
        self.jobs: dict[int, Job] = {}
        self.tokens: dict[int, Token] = {}
        self.token_by_digest: dict[str, Token] = {}
        self.index = JobIndex()
        self.pool = PoolAccount()
        # Kept only until the reader has stored them; see `forget`.
        self.finished: deque[tuple[int, Job]] = deque()
        self.receipts: dict[tuple[str, str], Receipt] = {}
        # For what the scheduler works out from settings alone. Any change of settings empties it.
        self.memo: dict[Hashable, Any] = {}
        self._table: NodeTable | None = None

    @property
    def table(self) -> NodeTable:
        """Built on first use, so a replay that schedules nothing never pays for it."""
        if self._table is None:
            nodes = [node for node in self.aggregates.values() if isinstance(node, Node)]
            self._table = NodeTable(nodes, self.index.holding.values(), self.pool.settings)
        return self._table

    def apply(self, record: Record) -> None:
        self.position, self.time = record.position, record.time
        aggregate = self.aggregates.get(record.originator_id)
        if aggregate is None:
            self.add(catalog.begin(record))
        elif isinstance(record.event, ProjectCharged | ProjectRefunded):
            aggregate.mutate(record)
        else:
            self._count(aggregate, -1)
            aggregate.mutate(record)
            self._count(aggregate, 1)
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
        while self.finished and self.finished[0][0] <= position:
            job_id = self.finished.popleft()[1].job_id
            del self.jobs[job_id], self.aggregates[job_stream(job_id)]
        self.receipts = {
            key: receipt for key, receipt in self.receipts.items() if receipt.position > position
        }

    def _count(self, aggregate: Aggregate, sign: int) -> None:
        """Takes an aggregate out of the projections (-1) before it changes, and puts it back (1) after."""
        if isinstance(aggregate, Job):
            self._count_job(aggregate, sign)
        elif isinstance(aggregate, Token):
            self.tokens[aggregate.token_id] = self.token_by_digest[aggregate.digest] = aggregate
        elif isinstance(aggregate, Ledger):
            self.ledger = aggregate
        else:
            self.memo.clear()
            self._count_settings(aggregate, sign)

    def _count_job(self, job: Job, sign: int) -> None:
        self.jobs[job.job_id] = job
        self.last_job_id = max(self.last_job_id, job.job_id)
        if job.is_finished:
            self.finished.append((self.position, job))
            return
        (self.index.enter if sign > 0 else self.index.leave)(job)
        if run := job.held:
            self.pool.count_job(job, run, self.projects[job.spec.project], sign)
            if self._table and sign > 0:
                self._table.occupy(job, run)
            elif self._table:
                self._table.vacate(job)

    def _count_settings(self, aggregate: Aggregate, sign: int) -> None:
        if isinstance(aggregate, Node):
            self._count_node(aggregate, sign)
        elif isinstance(aggregate, Project):
            _list_in(self.projects, aggregate)
            self.pool.count_project(aggregate, sign)
        elif isinstance(aggregate, Pool):
            self.pool.settings = aggregate.settings
            self._table = None

    def _count_node(self, node: Node, sign: int) -> None:
        _list_in(self.nodes, node)
        # What its jobs count for in the pool depends on whether the node itself counts.
        runs = [(job, job.run) for job in self.index.held_on(node.name) if job.run]
        for job, run in runs:
            self.pool.count_job(job, run, self.projects[job.spec.project], -1)
        self.pool.count_node(node, sign)
        for job, run in runs:
            self.pool.count_job(job, run, self.projects[job.spec.project], 1)
        if sign > 0 and self._table:
            if self._table.has_rows_for(node):
                self._table.update(node)
            else:
                self._table = None


def _list_in(listing: dict[str, Named], aggregate: Named) -> None:
    if aggregate.removed:
        listing.pop(aggregate.name, None)
    else:
        listing[aggregate.name] = aggregate
