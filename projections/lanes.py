"""Pending jobs, grouped so that a pass weighs each kind of job once."""

from bisect import bisect_left, insort
from collections.abc import Hashable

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
        spec.is_lease,
    )


class Lane:
    """The pending jobs of one shape, oldest first. If the first cannot start, neither can the rest."""

    __slots__ = ("job_ids", "shape", "spec")

    def __init__(self, spec: JobSpec) -> None:
        self.shape = shape_of(spec)
        self.spec = spec
        self.job_ids: list[int] = []


class Lanes(dict[Shape, Lane]):
    def enter(self, job: Job) -> None:
        shape = shape_of(job.spec)
        if (lane := self.get(shape)) is None:
            lane = self[shape] = Lane(job.spec)
        insort(lane.job_ids, job.job_id)

    def leave(self, job: Job) -> None:
        shape = shape_of(job.spec)
        job_ids = self[shape].job_ids
        del job_ids[bisect_left(job_ids, job.job_id)]
        if not job_ids:
            del self[shape]
