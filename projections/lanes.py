"""Jobs that are ready to start, grouped so that a pass weighs each kind of job once."""

from bisect import bisect_left, insort
from collections.abc import Hashable
from typing import Any

from ..domain.job import Job
from ..domain.job_spec import JobSpec

Shape = Hashable


def shape_of(spec: JobSpec) -> Shape:
    """All that the scheduler can see of a request. Jobs of one shape differ only in when they came."""
    return (
        spec.project,
        spec.user,
        tuple(spec.resources.items()),
        spec.count,
        spec.tier,
        spec.queue,
        spec.priority,
        spec.preemptible,
        spec.time_limit,
        spec.grace,
        spec.constraints,
        spec.command is None,
        spec.reservation,
        spec.affinities,
        spec.spread_over,
        spec.supervisor,
        spec.array.array_id if spec.array and spec.array.max_running else None,
    )


class Lane:
    """The jobs of one shape, oldest first. If the first cannot start, neither can the rest."""

    __slots__ = ("demand", "job_ids", "settings_version", "shape", "spec")

    def __init__(self, spec: JobSpec, shape: Shape) -> None:
        self.shape = shape
        self.spec = spec
        self.job_ids: list[int] = []
        # The scheduler keeps its reading of the shape here, for as long as the settings stay the same.
        self.demand: Any = None
        self.settings_version = -1


class Lanes(dict[Shape, Lane]):
    def __init__(self) -> None:
        self._of_job: dict[int, Lane] = {}

    def enter(self, job: Job) -> None:
        shape = shape_of(job.spec)
        if (lane := self.get(shape)) is None:
            lane = self[shape] = Lane(job.spec, shape)
        self._of_job[job.job_id] = lane
        insort(lane.job_ids, job.job_id)

    def leave(self, job: Job) -> None:
        lane = self._of_job.pop(job.job_id)
        del lane.job_ids[bisect_left(lane.job_ids, job.job_id)]
        if not lane.job_ids:
            del self[lane.shape]
