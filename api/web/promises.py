"""The starts that the scheduler has promised, from the same pass that it decides with."""

from typing import NamedTuple

from ...domain.job import Job
from ...domain.policy import Backfill
from ...domain.times import HORIZON
from ...scheduler.passes import Pass
from ...scheduler.selection import select
from ...service.moment import Moment


class Promise(NamedTuple):
    """`nodes` are one placement that keeps it. A promise on a project's own limit has none."""

    job: Job
    start: int
    end: int
    nodes: list[str]


def promises_at(moment: Moment) -> list[Promise]:
    """Soonest first. Room that is kept for a job while others are evicted counts as one."""
    state = moment.state
    planning = Pass(state, moment.now)
    # `run` stops once nothing more could start, before it has made the promises that would bind a newcomer.
    for turn, terms in planning.turns():
        planning.weigh(turn, terms)
        if planning.is_over:
            break
    promises = planning.promises
    promises.settle()
    starts = {} if state.policy.backfill is Backfill.NONE else dict(promises.starts)
    nodes = {
        job_id: [state.table.nodes[column].name for column, count in choice for _ in range(count)]
        for job_id, choice in promises.booked.items()
    }
    for promise in promises.floating:
        if promise.room is not None:
            footprint = promise.terms.footprint
            choice = select(footprint, footprint.slots(promise.room, promise.allowed), promise.model_caps)
            nodes[promise.job_id] = [state.table.nodes[column].name for column, _ in choice or ()]
    for job_id, job in state.index.claiming.items():
        if job.claim:
            starts[job_id], nodes[job_id] = job.claim.start, [one.node for one in job.claim.allocations]
    jobs = [(state.jobs[job_id], start) for job_id, start in sorted(starts.items(), key=lambda item: item[1])]
    return [
        Promise(job, start, start + (job.spec.time_limit or HORIZON), nodes.get(job.job_id, []))
        for job, start in jobs
    ]
