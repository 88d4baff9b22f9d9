"""The figures of a run."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil

from msgspec import Struct
from msgspec.structs import asdict

from ..domain.amounts import CPU, GPU, ONE, add, to_numbers
from ..domain.times import HOUR, SECOND, to_seconds
from .driver import Ran
from .trace import Skipped, Skips

# A shorter job counts as this long, so that a brief wait does not make its slowdown huge.
_SLOWDOWN_BOUND = 10 * SECOND


class Figures(Struct, kw_only=True):
    """What is said of a set of jobs. Where none ran, the waits and the slowdown are null."""

    jobs: int
    mean_wait_seconds: float | None
    median_wait_seconds: float | None
    p95_wait_seconds: float | None
    max_wait_seconds: float | None
    mean_bounded_slowdown: float | None
    cpu_hours: float
    gpu_hours: float


class Report(Figures, kw_only=True):
    """`utilization` is that of owned CPUs, from the first submission to the last end."""

    skipped: int
    skipped_by_cause: dict[str, Skipped]
    cut_at_limit: int
    makespan_seconds: float
    utilization: float
    utilization_by_resource: dict[str, float]
    nodes: int
    capacity: dict[str, int | float]
    projects: dict[str, Figures]
    warnings: list[str]
    instances: int = 0
    cloud_cost: int | float = 0


def percentile(ordered: Sequence[float], percent: int) -> float | None:
    """By the nearest rank."""
    return ordered[ceil(len(ordered) * percent / 100) - 1] if ordered else None


class _Sums:
    def __init__(self) -> None:
        self.waits = array("d")
        self.slowdown = 0.0
        self.use: dict[str, int] = {}

    def add(self, ran: Ran) -> None:
        wait, run, spec = ran.start - ran.arrival.time, ran.end - ran.start, ran.arrival.spec
        self.waits.append(wait / SECOND)
        self.slowdown += max(1.0, (wait + run) / max(run, _SLOWDOWN_BOUND))
        add(self.use, spec.resources, spec.count * ran.held)

    def figures(self) -> Figures:
        waits = sorted(self.waits)
        return Figures(
            jobs=len(waits),
            mean_wait_seconds=sum(waits) / len(waits) if waits else None,
            median_wait_seconds=percentile(waits, 50),
            p95_wait_seconds=percentile(waits, 95),
            max_wait_seconds=percentile(waits, 100),
            mean_bounded_slowdown=self.slowdown / len(waits) if waits else None,
            cpu_hours=self.use.get(CPU, 0) / (ONE * HOUR),
            gpu_hours=self.use.get(GPU, 0) / (ONE * HOUR),
        )


class Tally:
    """Sums up the jobs that ran, in all and for each project."""

    def __init__(self) -> None:
        self._all = _Sums()
        self._projects: defaultdict[str, _Sums] = defaultdict(_Sums)
        self._cut = 0
        self._owned_use: dict[str, int] = {}
        self._span: tuple[int, int] | None = None

    def add(self, ran: Ran) -> None:
        self._all.add(ran)
        self._projects[ran.arrival.spec.project].add(ran)
        if not ran.was_rented:
            add(self._owned_use, ran.arrival.spec.resources, ran.arrival.spec.count * ran.held)
        self._cut += ran.end - ran.start < ran.arrival.run_time
        first, last = self._span or (ran.arrival.time, ran.end)
        self._span = min(first, ran.arrival.time), max(last, ran.end)

    def report(self, skips: Skips, nodes: int, capacity: Mapping[str, int], warnings: list[str]) -> Report:
        first, last = self._span or (0, 0)
        utilization = {
            resource: self._owned_use.get(resource, 0) / (amount * max(last - first, 1))
            for resource, amount in capacity.items()
        }
        heaviest_first = sorted(self._projects.items(), key=lambda item: (-item[1].use.get(CPU, 0), item[0]))
        return Report(
            **asdict(self._all.figures()),
            skipped=skips.total,
            skipped_by_cause=dict(skips),
            cut_at_limit=self._cut,
            makespan_seconds=to_seconds(last - first),
            utilization=utilization.get(CPU, 0.0),
            utilization_by_resource=utilization,
            nodes=nodes,
            capacity=to_numbers(capacity),
            projects={name: sums.figures() for name, sums in heaviest_first},
            warnings=warnings,
        )
