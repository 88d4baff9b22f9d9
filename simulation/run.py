"""Runs a trace through the core, from an empty log to a report."""

import secrets
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import NamedTuple

from ..api.apply import apply_cluster
from ..api.schemas.cluster import ClusterBody
from ..domain import limits
from ..domain.amounts import MEMORY, is_model
from ..domain.ledger import LOG_FORMAT, LogOpened
from ..domain.money import to_currency
from ..domain.text import plural
from ..domain.times import SECOND
from .driver import Arrival, Driver, NotRun
from .report import Report, Tally
from .scenario import Overrides, cluster_for, spec_for
from .schedule import Schedule
from .stores import BatchingStore, MemoryStore
from .trace import UNREADABLE, Trace
from .virtual_cloud import cost_so_far


class Simulated(NamedTuple):
    report: Report
    schedule: Schedule


def simulate(
    trace: Trace,
    described: ClusterBody | None = None,
    store: BatchingStore | None = None,
    on_progress: Callable[[int], None] | None = None,
    overrides: Overrides | None = None,
) -> Simulated:
    """`on_progress` hears how many of the trace's jobs have been dealt with."""
    cluster = cluster_for(trace, described, overrides := overrides or Overrides())
    as_gang = described is not None or len(cluster.nodes) > 1
    first_submit = trace.jobs[0].submit if trace.jobs else 0
    driver = Driver(store or MemoryStore(), (trace.epoch + first_submit) * SECOND, overrides.boot_time)
    driver.execute(lambda transaction: transaction.emit(LogOpened(secrets.token_hex(8), LOG_FORMAT)))
    warnings: list[str] = driver.execute(lambda transaction: apply_cluster(transaction, cluster)).warnings
    state, skips = driver.state, deepcopy(trace.skips)
    if bad := skips.get(UNREADABLE):
        warnings.append(f"Could not read {plural(bad.count, 'row')}. At line {bad.first_line}: {bad.detail}")
    if MEMORY not in state.declared and any(job.memory_bytes for job in trace.jobs):
        warnings.append("No node declares memory, so the memory that jobs ask for is left out.")

    def arrivals() -> Iterator[Arrival]:
        for key, job in enumerate(trace.jobs):
            spec = spec_for(job, state, as_gang=as_gang)
            if spec.count > limits.GANG_SIZE:
                skips.add("impossible", job.line, f"A gang has at most {limits.GANG_SIZE:,} allocations.")
            else:
                yield Arrival(key, (trace.epoch + job.submit) * SECOND, spec, job.run_seconds * SECOND)

    tally, schedule = Tally(), Schedule(trace)
    for done, fate in enumerate(driver.run(arrivals()), start=1):
        if isinstance(fate, NotRun):
            skips.add(fate.cause, trace.jobs[fate.arrival.key].line, fate.detail)
        else:
            tally.add(fate)
            schedule.add(fate)
        if on_progress and done % 100 == 0:
            on_progress(done)
    capacity = {name: amount for name, amount in state.pool.installed.items() if not is_model(name)}
    report = tally.report(skips, len(cluster.nodes), capacity, warnings)
    report.cloud_cost, report.instances = to_currency(cost_so_far(state, driver.now)), state.last_instance_id
    return Simulated(report, schedule)
