"""Why a job waits, and what would become of one that has not been submitted."""

from msgspec import structs

from ...domain.amounts import to_numbers
from ...domain.errors import Refusal
from ...domain.job import Job
from ...domain.job_events import WAITING, JobState
from ...domain.job_spec import JobSpec
from ...domain.times import to_datetime, to_seconds
from ...scheduler.claims import claimed_limit
from ...scheduler.explain import Explainer
from ...scheduler.forecast import forecast
from ...scheduler.plan import Eviction
from ...service.commands.jobs import newcomer_for
from ...service.moment import Moment
from ..schemas.explanations import CandidateView, DryRunView, FunnelView, VictimView, WhyView
from .common import seconds_or_none, time_or_none
from .jobs import allocation_views
from .viewer import Viewer


def why_view(job_id: int, moment: Moment, viewer: Viewer) -> WhyView:
    job = moment.job(job_id)
    is_waiting = job.state in WAITING
    since = job.earlier_attempts[-1].ended_at if job.earlier_attempts else job.submitted_at
    until = job.run.started_at if job.run else job.ended_at or moment.now
    start, ahead = forecast(moment.state, moment.now, job) if is_waiting else (None, None)
    return WhyView(
        id=job_id,
        state=job.state.value,
        waited=to_seconds(max(0, until - since)),
        reasons=[reason.as_dict() for reason in moment.explainer.reasons(job)] if is_waiting else [],
        estimated_start=time_or_none(start),
        jobs_ahead=ahead,
        funnel=_funnel_view(moment.explainer, job) if is_waiting else None,
    )


def dry_run_view(spec: JobSpec, is_held: bool, moment: Moment, viewer: Viewer) -> DryRunView:
    state, now = moment.state, moment.now
    try:
        job, lost = newcomer_for(moment, spec)
    except Refusal as refusal:
        if refusal.code != "impossible":
            raise
        funnel = _funnel_view(moment.explainer, Job(0, spec, now))
        reasons = [{"code": refusal.code, "message": refusal.detail, **refusal.facts}]
        return DryRunView(outcome="refused", reasons=reasons, funnel=funnel)
    if lost:
        message = f"It would wait for {lost}, which can no longer happen."
        return DryRunView(outcome="refused", reasons=[{"code": "dependency_failed", "message": message}])
    if is_held:
        job.state = JobState.HELD
    explainer = Explainer(state, now, job)
    view = DryRunView(
        outcome="refused" if spec.refuse_if_busy else "wait", funnel=_funnel_view(explainer, job)
    )
    if not (job.awaiting or is_held):
        plan = explainer.real_pass.plan
        start = next((start for start in plan.starts if start.holding.job is job), None)
        claim = None if spec.refuse_if_busy else plan.claims.get(job.job_id)
        if granted := start.holding if start else claim:
            return structs.replace(
                view,
                outcome="evict" if plan.evictions or claim else "start",
                tier=granted.tier.value,
                time_limit=seconds_or_none(
                    start.time_limit if start else claimed_limit(explainer.real_pass.fitting, job, claim)
                ),
                allocations=allocation_views(spec, granted.allocations),
                evictions=[_victim_view(moment, eviction) for eviction in plan.evictions],
                estimated_start=to_datetime(claim.start if claim else now),
            )
    estimate, ahead = forecast(state, now, job)
    reasons = [reason.as_dict() for reason in explainer.reasons(job)]
    return structs.replace(view, reasons=reasons, estimated_start=time_or_none(estimate), jobs_ahead=ahead)


def _victim_view(moment: Moment, eviction: Eviction) -> VictimView:
    spec = moment.job(eviction.job_id).spec
    return VictimView(
        job=eviction.job_id,
        project=spec.project,
        user=spec.user,
        resources=to_numbers(spec.resources),
        count=spec.count,
        rule=eviction.rule,
    )


def _funnel_view(explainer: Explainer, job: Job) -> FunnelView | None:
    if (funnel := explainer.funnel(job)) is None:
        return None
    return FunnelView(
        nodes=funnel.nodes,
        removed=funnel.removed,
        with_room=funnel.nodes - sum(funnel.removed.values()),
        candidates=[CandidateView(**candidate._asdict()) for candidate in funnel.candidates(job)],
    )
