"""Jobs."""

from collections.abc import Sequence

from msgspec import structs

from ...domain.amounts import GPU, ONE, from_thousandths, to_numbers
from ...domain.dependencies import Dependency
from ...domain.job import Attempt, Job
from ...domain.job_events import WAITING, Outcome
from ...domain.job_spec import Allocation, JobSpec
from ...domain.times import to_datetime, to_seconds
from ...projections.audit import JobFilter
from ...service.moment import Moment
from ..schemas.cluster import GpuView
from ..schemas.common import Page
from ..schemas.jobs import (
    AffinityBody,
    AllocationView,
    ArrayMemberView,
    AttemptView,
    DependencyBody,
    EndReasonView,
    JobView,
    ReasonView,
)
from ..schemas.queries import JobsQuery
from .common import constraint_views, page, seconds_or_none, time_or_none
from .failures import visible_outcome
from .viewer import Viewer


def job_page(wanted: JobFilter, query: JobsQuery, moment: Moment, viewer: Viewer) -> Page[JobView]:
    jobs = moment.jobs(wanted, query.after, query.limit + 1, query.order == "desc")
    return page(jobs, query.limit, lambda job: job_view(job, moment, viewer), lambda job: job.job_id)


def job_by_id(job_id: int, moment: Moment, viewer: Viewer) -> JobView:
    return job_view(moment.job(job_id), moment, viewer)


def job_view(job: Job, moment: Moment, viewer: Viewer) -> JobView:
    spec, run, outcome = job.spec, job.run, job.outcome
    return JobView(
        id=job.job_id,
        state=job.state.value,
        project=spec.project,
        user=spec.user,
        name=spec.name,
        labels=spec.labels,
        resources=to_numbers(spec.resources),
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
        allocations=allocation_views(spec, run.allocations if run else ()),
        reason=_main_reason(job, moment),
        submitted_at=to_datetime(job.submitted_at),
        started_at=to_datetime(run.started_at) if run else None,
        stop_by=time_or_none(job.stop_by) if job.held else None,
        ended_at=time_or_none(job.ended_at),
        exit_code=outcome.exit_code if outcome and job.is_finished else None,
        end_reason=outcome and _end_reason(outcome, spec, viewer),
        reservation=spec.reservation,
        min_run=to_seconds(spec.min_run),
        affinities=[
            AffinityBody(**structs.asdict(one.constraint), weight=one.weight) for one in spec.affinities
        ],
        retries=spec.retries,
        supervisor=spec.supervisor,
        directory=spec.directory if viewer.sees_command(spec) else None,
        spread_over=spec.spread_over,
        after=[_dependency_view(dependency) for dependency in spec.after],
        array=spec.array and ArrayMemberView(id=spec.array.array_id, index=spec.array.index),
        earlier_attempts=[
            _attempt_view(spec, *numbered, viewer) for numbered in enumerate(job.earlier_attempts, 1)
        ],
    )


def allocation_views(spec: JobSpec, allocations: Sequence[Allocation]) -> list[AllocationView]:
    resources, part = to_numbers(spec.resources), from_thousandths(min(spec.resources.get(GPU, 0), ONE))
    return [
        AllocationView(
            rank=rank,
            node=allocation.node,
            resources=resources,
            gpus=[GpuView(index=index, amount=part) for index in allocation.gpus],
        )
        for rank, allocation in enumerate(allocations)
    ]


def _main_reason(job: Job, moment: Moment) -> ReasonView | None:
    if job.state not in WAITING:
        return None
    code, message, _ = moment.explainer.main_reason(job)
    return ReasonView(code=code, message=message)


def _end_reason(outcome: Outcome, spec: JobSpec, viewer: Viewer) -> EndReasonView:
    outcome = visible_outcome(outcome, spec, viewer)
    return EndReasonView(code=outcome.code, message=outcome.message, by_job=outcome.by_job, rule=outcome.rule)


def _dependency_view(dependency: Dependency) -> DependencyBody:
    if dependency.is_array:
        return DependencyBody(array=dependency.target, on=dependency.on.value)
    return DependencyBody(job=dependency.target, on=dependency.on.value)


def _attempt_view(spec: JobSpec, number: int, attempt: Attempt, viewer: Viewer) -> AttemptView:
    return AttemptView(
        attempt=number,
        state=attempt.outcome.state.value,
        tier=attempt.run.tier,
        allocations=allocation_views(
            structs.replace(spec, resources=attempt.resources), attempt.run.allocations
        ),
        started_at=to_datetime(attempt.run.started_at),
        ended_at=to_datetime(attempt.ended_at),
        exit_code=attempt.outcome.exit_code,
        end_reason=_end_reason(attempt.outcome, spec, viewer),
    )
