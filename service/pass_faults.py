"""A fault in a pass must not stop the cluster: the job behind it is set aside, and the rest go on."""

import logging
from bisect import bisect_left
from collections.abc import Sequence

from ..domain.events import SYSTEM, Cause, Origin
from ..domain.job import Job
from ..projections.lanes import Lanes, shape_of
from ..projections.state import State
from ..scheduler.passes import run_pass
from .transaction import Transaction

_logger = logging.getLogger(__name__)

_FAULT = Origin(SYSTEM, Cause("fault"))


class WrongDecision(Exception):
    """A plan's decision for a job has failed its check, before any of it was emitted."""

    def __init__(self, job_id: int) -> None:
        super().__init__(f"the decision for job {job_id} failed its check")
        self.job_id = job_id


def set_aside(transaction: Transaction, error: Exception) -> bool:
    """Holds the jobs that a pass's exception is due to. Returns whether there are any."""
    state = transaction.state
    transaction.faults.append(error)
    if isinstance(error, WrongDecision):
        jobs, cause = [state.jobs[error.job_id]], error.__cause__
    else:
        jobs, cause = _culprits(state, transaction.now), error
    # The exception's own text stays in the server's log: it could name another project's work.
    fault = type(cause).__name__
    events = [event for job in jobs if (event := job.set_aside(fault))]
    if not events:
        _logger.error("A pass failed, and no waiting job is the cause. Nothing can start.", exc_info=error)
        return False
    others = f" and {len(events) - 1:,} like it" if len(events) > 1 else ""
    _logger.error("A pass failed. Set aside: job %d%s.", events[0].job_id, others, exc_info=error)
    transaction.origin = _FAULT
    for event in events:
        transaction.emit(event)
    return True


def _culprits(state: State, now: int) -> list[Job]:
    """The oldest job with which the pass begins to fail, and its lane if the fault lies in their shape."""
    index = state.index
    job_ids = [*index.claiming, *(job_id for lane in index.lanes.values() for job_id in lane.job_ids)]
    jobs = [state.jobs[job_id] for job_id in sorted(job_ids)]
    count = bisect_left(range(len(jobs) + 1), True, key=lambda count: _fails(state, now, jobs[:count]))
    if not 0 < count <= len(jobs):
        return []
    culprit = jobs[count - 1]
    shape = shape_of(culprit.spec)
    alike = [job for job in jobs[count:] if shape_of(job.spec) == shape]
    # Or an array would cost a search for each of its jobs.
    is_shared = alike and all(_fails(state, now, [job]) for job in (alike[0], alike[-1]))
    return [culprit, *alike] if is_shared else [culprit]


def _fails(state: State, now: int, jobs: Sequence[Job]) -> bool:
    """Whether a pass raises when only these wait. A pass changes nothing, so the state needs no copy."""
    index = state.index
    lanes, claiming = index.lanes, index.claiming
    index.lanes, index.claiming = Lanes(), {job.job_id: job for job in jobs if job.claim}
    try:
        for job in jobs:
            if not job.claim:
                index.lanes.enter(job)
        run_pass(state, now)
    except Exception:
        return True
    finally:
        index.lanes, index.claiming = lanes, claiming
    return False
