"""The figures of a replay: what happened, beside what would have."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from ...domain.amounts import CPU, add, is_model
from ...domain.errors import Refusal
from ...domain.money import cost, to_currency
from ...domain.rate import FINE, RateSettings
from ...domain.times import HORIZON, HOUR, SECOND, to_datetime, to_seconds
from ..report import percentile
from .history import History
from .outcomes import Fate, Hold, Outcomes

_JOBS_LISTED = 20


class Figures(Struct, kw_only=True):
    """Of some jobs in one run. `utilization` is their part of all owned CPUs.

    Waits are those of the jobs that were not refused. One that had not started counts with its wait so far.
    """

    jobs: int
    refused: int
    never_started: int
    mean_wait_seconds: float | None
    p95_wait_seconds: float | None
    utilization: float
    utilization_by_resource: dict[str, float]
    evictions: int
    cost: int | float


class Comparison(Struct, kw_only=True):
    """`unchanged` is a replay with no changes, which is made only of a live log."""

    actual: Figures
    unchanged: Figures | None
    what_if: Figures


class ChangedJob(Struct, kw_only=True):
    """`id` is that in the log. A wait is null where the job was refused."""

    id: int
    name: str | None
    project: str
    user: str
    actual_wait_seconds: float | None
    unchanged_wait_seconds: float | None
    what_if_wait_seconds: float | None
    refusal: str | None


class Drift(Struct, kw_only=True):
    """How far a replay with no changes is from what really happened, in the waits of single jobs."""

    jobs_moved: int
    mean_seconds: float
    max_seconds: float


class ReplayReport(Struct, kw_only=True):
    """`jobs_moved` start or are evicted otherwise than in the unchanged replay, or with none, than really."""

    start: datetime
    end: datetime
    jobs: int
    jobs_moved: int
    total: Comparison
    projects: dict[str, Comparison]
    most_changed: list[ChangedJob]
    drift: Drift | None
    warnings: list[str]


class Run(NamedTuple):
    """Its fates and refusals are by the ids of the log."""

    outcomes: Outcomes
    fates: Mapping[int, Fate]
    refusals: Mapping[int, Refusal]
    warnings: list[str]


def compare(history: History, unchanged: Run | None, what_if: Run) -> ReplayReport:
    actual = Run(history.actual, history.actual.fates, {}, [])
    jobs = {
        job_id: fate.spec
        for job_id, fate in actual.fates.items()
        if history.end is None or fate.submitted_at <= history.end
    }
    by_project: defaultdict[str, list[int]] = defaultdict(list)
    for job_id, spec in jobs.items():
        by_project[spec.project].append(job_id)
    real, changed = _Measure(history, actual), _Measure(history, what_if)
    same = unchanged and _Measure(history, unchanged)
    baseline = same or real

    def comparison(job_ids: Collection[int], *, is_total: bool = False) -> Comparison:
        return Comparison(
            actual=real.figures(job_ids, is_total),
            unchanged=same and same.figures(job_ids, is_total),
            what_if=changed.figures(job_ids, is_total),
        )

    shifts = changed.shifts_from(baseline, jobs)
    most_changed = [
        ChangedJob(
            id=job_id,
            name=jobs[job_id].name,
            project=jobs[job_id].project,
            user=jobs[job_id].user,
            actual_wait_seconds=real.wait_seconds(job_id),
            unchanged_wait_seconds=same and same.wait_seconds(job_id),
            what_if_wait_seconds=changed.wait_seconds(job_id),
            refusal=what_if.refusals[job_id].detail if job_id in what_if.refusals else None,
        )
        for job_id in nlargest(_JOBS_LISTED, shifts, key=lambda job_id: (shifts[job_id], -job_id))
    ]
    return ReplayReport(
        start=to_datetime(history.start),
        end=to_datetime(history.end or history.head),
        jobs=len(jobs),
        jobs_moved=len(shifts),
        total=comparison(jobs, is_total=True),
        projects={name: comparison(job_ids) for name, job_ids in sorted(by_project.items())},
        most_changed=most_changed,
        drift=same and _drift(same.shifts_from(real, jobs).values(), len(jobs)),
        warnings=[*what_if.warnings, *_about_refusals(what_if.refusals, jobs)],
    )


class _Measure:
    """With no end given, a run is measured until its own last job ends, as a simulation is."""

    def __init__(self, history: History, run: Run) -> None:
        self._run, self._start, self._head = run, history.start, history.head
        outcomes, end = run.outcomes, history.end or (history.head if history.is_open else None)
        self._end = end or outcomes.last_end
        self._capacity: dict[str, int] = {}
        for (start, capacity), (until, _) in pairwise([*outcomes.capacities, (HORIZON, {})]):
            add(self._capacity, capacity, self._overlap(start, until))
        paid_until = end or max(outcomes.last_time, history.head)
        self._cloud_cost = sum(
            cost(price, min(until or paid_until, paid_until) - max(start, self._start))
            for price, start, until in outcomes.rentals.values()
        )

    def wait_seconds(self, job_id: int) -> float | None:
        fate = self._run.fates.get(job_id)
        return fate and to_seconds(fate.wait(self._head))

    def shifts_from(self, other: "_Measure", job_ids: Iterable[int]) -> dict[int, int]:
        """For each job that moved, by how much its wait changed. A refusal counts as no change of wait."""
        shifts: dict[int, int] = {}
        for job_id in job_ids:
            fate, before = self._run.fates.get(job_id), other._run.fates.get(job_id)
            if (fate and (fate.starts, fate.evictions)) != (before and (before.starts, before.evictions)):
                shifts[job_id] = (
                    abs(fate.wait(self._head) - before.wait(self._head)) if fate and before else 0
                )
        return shifts

    def figures(self, job_ids: Collection[int], is_total: bool) -> Figures:
        """Only the total pays for rented nodes that stand idle."""
        fates = [fate for job_id in job_ids if (fate := self._run.fates.get(job_id))]
        waits = sorted(fate.wait(self._head) / SECOND for fate in fates)
        use: dict[str, int] = {}
        owned_cost, rent = 0, 0.0
        for hold in (hold for fate in fates for hold in fate.holds):
            held = self._overlap(hold.start, hold.end)
            add(use, hold.resources, sum(hold.owned.values()) * held)
            owned_cost += self._fine_cost(hold, self._run.outcomes.rates)
            rent += hold.rent * held / HOUR
        utilization = {
            name: use.get(name, 0) / amount for name, amount in self._capacity.items() if not is_model(name)
        }
        return Figures(
            jobs=len(job_ids),
            refused=len(job_ids) - len(fates),
            never_started=sum(not fate.starts for fate in fates),
            mean_wait_seconds=sum(waits) / len(waits) if waits else None,
            p95_wait_seconds=percentile(waits, 95),
            utilization=utilization.get(CPU, 0.0),
            utilization_by_resource=utilization,
            evictions=sum(fate.evictions for fate in fates),
            cost=to_currency(round(owned_cost / (FINE * HOUR) + (self._cloud_cost if is_total else rent))),
        )

    def _fine_cost(self, hold: Hold, rates: Sequence[RateSettings]) -> int:
        ends = [*(rate.start for rate in rates[1:]), HORIZON]
        return sum(
            rate.fine_price(hold.tier, hold.resources, model)
            * count
            * self._overlap(max(hold.start, rate.start), min(hold.end or HORIZON, end))
            for rate, end in zip(rates, ends, strict=False)
            for model, count in hold.owned.items()
        )

    def _overlap(self, start: int, end: int | None) -> int:
        return max(0, min(self._end, HORIZON if end is None else end) - max(start, self._start))


def _drift(shifts: Collection[int], jobs: int) -> Drift:
    return Drift(
        jobs_moved=len(shifts),
        mean_seconds=sum(shifts) / SECOND / max(jobs, 1),
        max_seconds=max(shifts, default=0) / SECOND,
    )


def _about_refusals(refusals: Mapping[int, Refusal], jobs: Collection[int]) -> Iterator[str]:
    counts = Counter(refusal.code for job_id, refusal in refusals.items() if job_id in jobs)
    for job_id, refusal in refusals.items():
        if job_id in jobs and (count := counts.pop(refusal.code, 0)):
            others = f", and {count - 1:,} more as {refusal.code}" if count > 1 else ""
            yield f"Job {job_id} would be refused{others}. {refusal.detail}"
