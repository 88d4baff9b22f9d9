"""Puts into words what a job waits for in the cloud."""

from ..domain.money import format_money, to_currency
from ..domain.times import format_instant
from ..projections.state import State
from .cloud_plan import BOOTING, Wait
from .fleet import spending
from .reasons import Reason
from .rental import Rental

_TYPES_NAMED = 8


def no_type_reason(rental: Rental) -> Reason:
    if not rental.refusals:
        return Reason("no_instance_types", "No provider offers any type of instance.", {})
    phrases = [f"{name} {why}" for name, why in rental.refusals.items()]
    more = [f"and {len(phrases) - _TYPES_NAMED:,} more"] if len(phrases) > _TYPES_NAMED else []
    message = f"No type of instance will do: {'; '.join(phrases[:_TYPES_NAMED] + more)}."
    return Reason("no_instance_fits", message, {"types": rental.refusals})


def cloud_reason(state: State, now: int, wait: Wait) -> Reason:
    facts: dict[str, object] = {"provider": wait.provider, "type": wait.type} if wait.provider else {}
    if wait.code == BOOTING:
        return Reason(wait.code, f"An instance of {wait.type} at {wait.provider} must boot for it.", facts)
    if wait.provider is None:
        return _overall_limit(state, wait)
    provider = state.providers[wait.provider]
    settings, (slots, hourly, this_month) = provider.settings, spending(state, provider, now)
    if wait.code == "cloud_disabled":
        return Reason(wait.code, f"Provider {provider.name} is disabled.", facts)
    if wait.code == "cloud_capacity" or wait.limit == "quota":
        about = None if wait.limit else wait.type
        setback = min(
            (one for one in provider.setbacks if one.type == about and one.until > now),
            key=lambda one: one.until,
        )
        subject = f"cannot supply {wait.type}" if about else "is at its quota in the cloud"
        why, again = setback.message.rstrip("."), format_instant(setback.until)
        message = f"{provider.name} {subject} ({why}). It is tried again at {again}."
        return Reason(wait.code, message, facts | {"fault": setback.fault.value})
    if wait.limit == "max_instances":
        message = f"{provider.name} uses {slots:,} of its max_instances of {settings.max_instances:,}."
        return Reason(wait.code, message, facts | {"limit": settings.max_instances, "used": slots})
    if wait.limit is None:
        return Reason(
            wait.code,
            f"Job {wait.job_id} is ahead of it for room at {provider.name}.",
            facts | {"job": wait.job_id},
        )
    is_hourly = wait.limit == "max_hourly_spend"
    used, most = (
        (hourly, settings.max_hourly_spend or 0) if is_hourly else (this_month, settings.monthly_budget or 0)
    )
    message = f"{provider.name} is at {format_money(used)} of its {wait.limit} of {format_money(most)}"
    message += f", too near for another {wait.type}."
    return Reason(wait.code, message, facts | {"limit": to_currency(most), "used": to_currency(used)})


def _overall_limit(state: State, wait: Wait) -> Reason:
    if wait.limit == "max_running_jobs":
        most = state.cloud.settings.max_running_jobs
        return Reason(wait.code, f"The cloud is at its max_running_jobs of {most:,}.", {"limit": most})
    if wait.limit:
        return Reason(wait.code, "Supervisor jobs have all of their share of the cloud.", {})
    return Reason(wait.code, f"It rents nothing while it waits on its {wait.code.replace('_', ' ')}.", {})
