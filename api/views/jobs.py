"""Jobs."""

from ...domain.amounts import GPU, ONE, from_thousandths, to_numbers
from ...domain.job import Job
from ...domain.job_events import JobState
from ...domain.times import to_datetime, to_seconds
from ...projections.audit import JobFilter
from ...projections.lanes import shape_of
from ...scheduler.explain import obstacles
from ...service.moment import Moment
from ..schemas.cluster import GpuView
from ..schemas.common import Page
from ..schemas.jobs import AllocationView, JobView, ReasonView
from ..schemas.queries import JobsQuery
from .common import constraint_views, page, seconds_or_none, time_or_none
from .viewer import Viewer


def job_page(wanted: JobFilter, query: JobsQuery, moment: Moment, viewer: Viewer) -> Page[JobView]:
    jobs = moment.jobs(wanted, query.after, query.limit + 1, query.order == "desc")
    return page(jobs, query.limit, lambda job: job_view(job, moment, viewer), lambda job: job.job_id)


def job_by_id(job_id: int, moment: Moment, viewer: Viewer) -> JobView:
    return job_view(moment.job(job_id), moment, viewer)


def job_view(job: Job, moment: Moment, viewer: Viewer) -> JobView:
    spec, run, outcome = job.spec, job.run, job.outcome
    resources = to_numbers(spec.resources)
    part = from_thousandths(min(spec.resources.get(GPU, 0), ONE))
    return JobView(
        id=job.job_id,
        state=job.state.value,
        project=spec.project,
        user=spec.user,
        name=spec.name,
        labels=spec.labels,
        resources=resources,
        count=spec.count,
        tier=run.tier if run else spec.tier,
        queue=spec.queue,
        priority=spec.priority,
        preemptible=spec.preemptible,
        time_limit=seconds_or_none(run.time_limit if run else spec.time_limit),
        grace=to_seconds(spec.grace),
        ttl=seconds_or_none(spec.ttl),
        requeue=spec.requeue,
        constraints=constraint_views(spec.constraints),
        command=None if spec.command is None else list(spec.command) if viewer.sees_command(spec) else [],
        if_busy="refuse" if spec.refuse_if_busy else "queue",
        external_id=spec.external_id,
        attempt=job.attempt,
        allocations=[
            AllocationView(
                rank=rank,
                node=allocation.node,
                resources=resources,
                gpus=[GpuView(index=index, amount=part) for index in allocation.gpus],
            )
            for rank, allocation in enumerate(run.allocations if run else ())
        ],
        reason=_main_reason(job, moment),
        submitted_at=to_datetime(job.submitted_at),
        started_at=to_datetime(run.started_at) if run else None,
        stop_by=time_or_none(job.stop_by) if job.held else None,
        ended_at=time_or_none(job.ended_at),
        exit_code=None,
        end_reason=ReasonView(code=outcome.code, message=outcome.message) if outcome else None,
    )


def _main_reason(job: Job, moment: Moment) -> ReasonView | None:
    if job.state is not JobState.PENDING:
        return None
    shape = shape_of(job.spec)
    if shape not in moment.memo:
        reason = obstacles(moment.state, job.spec)[0]
        moment.memo[shape] = ReasonView(code=reason.code, message=reason.message)
    return moment.memo[shape]
