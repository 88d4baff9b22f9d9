"""The requests for GPUs that were submitted lately, which placement takes as a sample of those to come."""

from msgspec import Struct

from ..domain.amounts import CPU, GPU, MEMORY
from ..domain.constraints import Constraint
from ..domain.job_spec import JobSpec

# Both in allocations. A batch takes its own part of the horizon from the weight of all that came before.
HORIZON = 2048
LARGEST_BATCH = HORIZON // 8
MOST_SHAPES = 256
# A new allocation's weight, large enough for whole numbers to fade smoothly.
_WEIGHT = 1 << 10


class Arrival(Struct, frozen=True, array_like=True):
    gpu: int
    constraints: tuple[Constraint, ...]
    cpu: int
    memory: int
    count: int


class Shape(Struct, frozen=True, array_like=True):
    """What requests ask of GPUs, and the weighted mean of what they ask besides."""

    gpu: int
    constraints: tuple[Constraint, ...]
    cpu: int
    memory: int
    weight: int


class RequestMix(Struct):
    """Arrivals join `shapes` in batches, so that what is worked out from those lasts for many starts.

    `settled` counts the allocations that have joined, and `unsettled` those that have yet to.
    """

    shapes: list[Shape] = []
    arrivals: list[Arrival] = []
    settled: int = 0
    unsettled: int = 0
    is_due: bool = False

    def count(self, spec: JobSpec, of_queue: tuple[Constraint, ...]) -> None:
        """A job does not join the mix by which it is itself placed, so a dry run foretells its place."""
        resources = spec.resources
        if GPU not in resources:
            return
        if self.unsettled >= LARGEST_BATCH:
            self.settle()
        constraints = tuple(one for one in (*of_queue, *spec.constraints) if not one.is_for_gang)
        count = min(spec.count, LARGEST_BATCH)
        self.arrivals.append(
            Arrival(resources[GPU], constraints, resources.get(CPU, 0), resources.get(MEMORY, 0), count)
        )
        self.unsettled += count
        self.is_due = self.unsettled >= min(self.settled // 8, LARGEST_BATCH)

    def settle(self) -> None:
        kept = HORIZON - self.unsettled
        totals: dict[tuple[int, tuple[Constraint, ...]], tuple[int, int, int]] = {}
        weighted: list[tuple[Arrival | Shape, int]] = [(one, one.count * _WEIGHT) for one in self.arrivals]
        weighted += ((shape, shape.weight * kept // HORIZON) for shape in self.shapes)
        for one, weight in weighted:
            cpu, memory, total = totals.get(key := (one.gpu, one.constraints), (0, 0, 0))
            totals[key] = cpu + one.cpu * weight, memory + one.memory * weight, total + weight
        shapes = [
            Shape(gpu, constraints, cpu // weight, memory // weight, weight)
            for (gpu, constraints), (cpu, memory, weight) in totals.items()
            if weight
        ]
        self.shapes = sorted(shapes, key=lambda shape: -shape.weight)[:MOST_SHAPES]
        self.settled += self.unsettled
        self.arrivals, self.unsettled, self.is_due = [], 0, False
