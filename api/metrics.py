"""Prometheus metrics. Times are observed once a commit, and all else is worked out when someone asks."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ..domain.amounts import to_number
from ..domain.errors import Unavailable
from ..domain.events import Record
from ..domain.job_events import LIVE, JobStarted
from ..domain.node import NodeState
from ..domain.times import SECOND
from ..projections.state import State
from ..service.leadership import Standing
from ..service.moment import Moment
from ..service.runtime import Runtime

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_WORK_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_WAIT_SECONDS = (0, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 7 * 86400)


class Metrics:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        stages = {
            stage: Histogram(f"tenure_{stage}_seconds", help, buckets=_WORK_SECONDS, registry=registry)
            for stage, help in (
                ("commit", "Time to make one group of events durable."),
                ("pass", "Time spent scheduling for one commit."),
            )
        }
        waits = Histogram(
            "tenure_job_wait_seconds",
            "Time from a job's submission to its first start.",
            ["queue"],
            buckets=_WAIT_SECONDS,
            registry=registry,
        )
        self._waits_in = cache(waits.labels)
        runtime.writer.on_timed = lambda stage, seconds: stages[stage].observe(seconds)
        runtime.observers.append(self._observe)

    async def render(self) -> bytes:
        """With no database it still says what it knows of itself, which is when that matters most."""
        families = list(_of_server(self._runtime))
        with suppress(Unavailable):
            families += await self._runtime.read(lambda moment: list(_of_cluster(moment)))
        return generate_latest(self._registry) + generate_latest(_Collected(families))

    def _observe(self, state: State, records: Sequence[Record]) -> None:
        """A standby hears of the same starts, and must not count them again."""
        for record in records if self._runtime.is_leader else ():
            if type(event := record.event) is JobStarted:
                job = state.jobs[event.job_id]
                if not job.earlier_attempts and job.spec.external_id is None:
                    self._waits_in(job.spec.queue).observe((record.time - job.submitted_at) / SECOND)


class _Collected(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def _of_server(runtime: Runtime) -> Iterator[Metric]:
    standings = (((standing,), standing is runtime.standing) for standing in Standing)
    yield _gauge("standing", "1 for the standing that this server has.", ["standing"], standings)
    yield GaugeMetricFamily("tenure_requests_queued", "Requests that wait for the writer.", runtime.queued)
    yield CounterMetricFamily("tenure_events", "The position of the log.", runtime.position)


def _of_cluster(moment: Moment) -> Iterator[Metric]:
    state, projects = moment.state, moment.state.projects.values()
    lag, behind = state.position - state.forgotten, max(0, state.time / SECOND - time.time())
    yield GaugeMetricFamily("tenure_projection_lag_events", "Events not yet in the audit tables.", lag)
    yield GaugeMetricFamily("tenure_clock_behind_seconds", "How far the log is ahead of the clock.", behind)
    depths = [(queue, job_state) for queue in state.queues for job_state in sorted(LIVE)]
    yield _gauge(
        "jobs", "Live jobs.", ["queue", "state"], ((key, state.index.in_queue[key]) for key in depths)
    )
    states = [node.state for node in state.nodes.values()]
    yield _gauge("nodes", "Nodes.", ["state"], (((one,), states.count(one)) for one in NodeState))
    tiers = [(one.name, "private", one.private, one.private_use) for one in projects]
    tiers += [(one.name, "shared", one.shared_limit, one.shared_use) for one in projects]
    used = (
        ((project, tier, resource), to_number(resource, use.get(resource, 0)))
        for project, tier, quota, use in tiers
        for resource in {**quota.bounds, **use}
    )
    bounds = (
        ((project, tier, resource), to_number(resource, bound))
        for project, tier, quota, _ in tiers
        for resource, bound in quota.bounds.items()
    )
    labels = ["project", "tier", "resource"]
    yield _gauge("quota_used", "What a project holds, in units or bytes.", labels, used)
    yield _gauge("quota_limit", "A project's private quota or shared limit.", labels, bounds)


def _gauge(name: str, help: str, labels: list[str], samples: Iterable[tuple[Sequence[str], float]]) -> Metric:
    family = GaugeMetricFamily(f"tenure_{name}", help, labels=labels)
    for values, number in samples:
        family.add_metric([*map(str, values)], number)
    return family
