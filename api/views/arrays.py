"""Arrays, summed up from their jobs."""

from collections import Counter
from typing import Literal

from ...domain.job_events import LIVE, WAITING, JobState
from ...domain.times import to_datetime
from ...projections.audit import JobFilter
from ...service.moment import Moment
from ..schemas.arrays import ArrayView
from ..schemas.common import Page
from ..schemas.queries import ArraysQuery
from .common import page
from .viewer import Viewer


def array_page(query: ArraysQuery, moment: Moment, viewer: Viewer) -> Page[ArrayView]:
    wanted = JobFilter(query.project, query.user, array_heads=True)
    heads = moment.jobs(wanted, query.after, query.limit + 1, query.order == "desc")
    return page(
        heads, query.limit, lambda job: array_by_id(job.job_id, moment, viewer), lambda job: job.job_id
    )


def array_by_id(array_id: int, moment: Moment, viewer: Viewer) -> ArrayView:
    first, array = moment.array(array_id)
    states = moment.array_states(array)
    return ArrayView(
        id=array_id,
        state=_state_of(states),
        project=first.spec.project,
        user=first.spec.user,
        name=first.spec.name,
        indexes=array.indexes or "",
        size=array.size,
        max_running=array.max_running,
        jobs={state.value: states[state] for state in JobState if state in states},
        submitted_at=to_datetime(first.submitted_at),
    )


def _state_of(
    states: Counter[JobState],
) -> Literal["pending", "held", "running", "completed", "failed", "cancelled"]:
    present = states.keys() - {JobState.CANCELLED}
    if present & LIVE:
        return "held" if present & LIVE == {JobState.HELD} else "pending" if present <= WAITING else "running"
    if present - {JobState.COMPLETED}:
        return "failed"
    return "cancelled" if JobState.CANCELLED in states else "completed"
