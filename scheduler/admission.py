"""Whether a request could ever be granted: within its caps, on an idle cluster, with every node back up."""

from ..domain.errors import Forbidden, Invalid, bad_value, unknown
from ..domain.job_spec import JobSpec
from ..domain.times import format_duration, format_instant
from ..projections.state import State
from .cloud_reasons import no_type_reason
from .demand import Demand, demand_of
from .funnel import NodeFunnel
from .reasons import Reason, limit_reasons, tier_reasons
from .reserved import Reserved


def admit(state: State, now: int, spec: JobSpec) -> None:
    """For a new job."""
    if spec.queue not in state.queues:
        raise unknown("queue", spec.queue, state.queues)
    check_priority(state, spec)
    _check_delays(state, spec)
    if spec.reservation is not None:
        _check_reservation(state, spec, spec.reservation)
    state.queues[spec.queue].check_accepts(spec)
    check_possible(state, now, spec)


def check_priority(state: State, spec: JobSpec) -> None:
    if spec.priority > (cap := state.projects[spec.project].settings.max_priority):
        mend = f"is above the max_priority of {spec.project}. Ask for {cap} or less."
        raise bad_value("priority", spec.priority, mend)


def check_possible(state: State, now: int, spec: JobSpec) -> None:
    if reasons := why_never(state, now, demand_of(state, spec)):
        detail = " ".join(["This job could never start.", *(reason.message for reason in reasons)])
        raise Invalid("impossible", detail, {"reasons": [reason.as_dict() for reason in reasons]})


def why_never(state: State, now: int, demand: Demand) -> list[Reason]:
    """Empty if it could start."""
    if demand.could_rent:
        return []
    if demand.terms:
        return _too_late(state, now, demand) if demand.spec.reservation else []
    in_cloud = [no_type_reason(demand.rental)] if demand.rental else []
    funnels = [NodeFunnel(state, terms, None) for terms in demand.offered]
    if funnels and not any(funnel.fits for funnel in funnels):
        return [funnels[-1].reason(), *in_cloud] if state.pool.installed or not in_cloud else in_cloud
    reasons = list(tier_reasons(state, demand))
    for terms, funnel in zip(demand.offered, funnels, strict=True):
        reasons += (funnel.fits and list(limit_reasons(state, terms, idle=True))) or [funnel.reason()]
    return reasons + in_cloud


def _too_late(state: State, now: int, demand: Demand) -> list[Reason]:
    name = demand.spec.reservation or ""
    if Reserved(state, now).window(demand.terms[0], now):
        return []
    last = state.reservations[name].next_after(now)
    message = (
        f"Reservation {name} ends at {format_instant(last.end if last else now)}, before this job would."
    )
    return [Reason("longer_than_reservation", message, {"reservation": name})]


def _check_delays(state: State, spec: JobSpec) -> None:
    longest_run = max(state.policy.max_min_run, state.queues[spec.queue].settings.min_run)
    for field, asked, most in (
        ("min_run", spec.min_run, longest_run),
        ("grace", spec.grace, state.policy.max_grace),
    ):
        if asked > most:
            mend = f"is above the scheduler's max_{field}. Ask for {format_duration(most)} or less."
            raise bad_value(field, format_duration(asked), mend)


def _check_reservation(state: State, spec: JobSpec, name: str) -> None:
    if (reservation := state.reservations.get(name)) is None:
        raise unknown("reservation", name, state.reservations)
    if not reservation.is_live:
        raise Invalid("reservation_ended", f"Reservation {name} has ended. Leave it out, or book another.")
    if not reservation.admits(spec.project, spec.user):
        raise Forbidden(
            "not_in_reservation", f"Reservation {name} is not for {spec.user} or project {spec.project}."
        )
