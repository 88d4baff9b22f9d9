"""Turns a trace into what the core is given: a cluster, and a request for each job."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from ..api.schemas.cluster import ClusterBody, NodeBody, ProjectBody
from ..api.schemas.queues import Backfill, QueueBody, QueueOrder, SchedulerBody
from ..domain import limits
from ..domain.amounts import CPU, GPU, MEMORY, ONE
from ..domain.job_spec import DEFAULT_QUEUE, JobSpec
from ..domain.project import DEFAULT_PRIORITY
from ..domain.provider import VIRTUAL
from ..domain.times import SECOND
from ..projections.state import State
from .trace import LONGEST_SECONDS, Trace, TraceJob
from .virtual_cloud import BOOT_TIME


class Overrides(NamedTuple):
    """Settings that replace the cluster's own. `order` goes for every queue."""

    order: QueueOrder | None = None
    backfill: Backfill | None = None
    boot_time: int = BOOT_TIME


def cluster_for(trace: Trace, described: ClusterBody | None, overrides: Overrides) -> ClusterBody:
    """The cluster of a run: the one described or else the trace's own, with every project of the trace."""
    cluster = described or ClusterBody(nodes=_nodes_for(trace))
    if order := overrides.order or ("fifo" if described is None and trace.format == "swf" else None):
        queues = {DEFAULT_QUEUE: QueueBody()} | cluster.queues
        cluster = replace(
            cluster, queues={name: replace(queue, order=order) for name, queue in queues.items()}
        )
    if overrides.backfill:
        cluster = replace(
            cluster, scheduler=replace(cluster.scheduler or SchedulerBody(), backfill=overrides.backfill)
        )
    virtual = {name: replace(one, driver=VIRTUAL, options={}) for name, one in cluster.providers.items()}
    cluster = replace(cluster, providers=virtual)
    projects = sorted({job.project for job in trace.jobs})
    lacking = [name for name in projects if not _find([name], cluster.projects)]
    return replace(cluster, projects=cluster.projects | dict.fromkeys(lacking, ProjectBody()))


def spec_for(job: TraceJob, state: State, *, as_gang: bool) -> JobSpec:
    """A lease for a job. Memory is left out where no node declares any."""
    count = _gang_size(job) if as_gang else 1
    resources = {CPU: max(job.cpus * ONE // count, 1)}
    if job.gpus:
        resources[GPU] = job.gpus * ONE // count
    if job.memory_bytes >= count and MEMORY in state.declared:
        resources[MEMORY] = job.memory_bytes // count
    project, limit = _find([job.project], state.projects) or job.project, job.limit_seconds
    return JobSpec(
        project=project,
        user=job.user,
        resources=resources,
        count=count,
        queue=_find(job.queues, state.queues) or DEFAULT_QUEUE,
        priority=min(DEFAULT_PRIORITY, state.projects[project].settings.max_priority),
        time_limit=None if limit is None else min(limit, LONGEST_SECONDS) * SECOND,
        requeue=True,
        name=job.job_id,
    )


def _find(names: Iterable[str], known: Collection[str]) -> str | None:
    """The first of these names that the cluster knows, in the cluster's own letter case."""
    for name in names:
        if name in known:
            return name
        for other in known:
            if other.lower() == name.lower():
                return other
    return None


def _gang_size(job: TraceJob) -> int:
    """One allocation for each CPU, unless that would cut GPUs into pieces."""
    if not job.gpus:
        return job.cpus
    return job.gpus if job.gpus % job.nodes else job.nodes


def _nodes_for(trace: Trace) -> dict[str, NodeBody]:
    """One node as large as the machine, or as few equal ones as can hold its GPUs."""
    cpus = trace.cpus or min(_peak(trace, "cpus"), limits.UNITS) or 1
    memory = min(_peak(trace, "memory_bytes"), limits.BYTES)
    gpus = min(_peak(trace, "gpus"), limits.GANG_SIZE)
    count = -(-gpus // limits.GPUS_ON_A_NODE) or 1
    totals = {CPU: cpus, MEMORY: memory, GPU: gpus}
    node = NodeBody(resources={name: -(-total // count) for name, total in totals.items() if total})
    return {f"node-{number}": node for number in range(1, count + 1)}


def _peak(trace: Trace, amount: str) -> int:
    """The most that the jobs held at once, when they first ran."""
    amount_of = attrgetter(amount)
    changes: Counter[int] = Counter()
    for job in filter(amount_of, trace.jobs):
        changes[job.original_start] += amount_of(job)
        changes[job.original_start + job.run_seconds] -= amount_of(job)
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)
