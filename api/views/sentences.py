"""Each event as a plain sentence."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from msgspec import Struct, json

from ...domain import instance, node, reservation
from ...domain import job_events as job
from ...domain.amounts import describe_amounts, format_amount, in_bytes
from ...domain.constraints import Constraint
from ...domain.events import Event, Origin
from ...domain.job_spec import Allocation, JobSpec
from ...domain.money import format_money
from ...domain.project import ProjectConfigured
from ...domain.text import plural
from ...domain.times import SECOND, format_duration, format_instant
from ...projections.event_index import TYPE_NAMES
from .events import visible_data
from .viewer import Viewer

_WAITS = {
    None: "for its turn (no reason was noted)",
    "held": "on hold",
    "dependency": "for other jobs to end",
    "scheduler_disabled": "for scheduling to be enabled",
    "queue_paused": "for its queue to be resumed",
    "pool_disabled": "for the shared pool to be enabled",
    "private_quota": "for room in its project's private quota",
    "shared_limit": "for room in its project's shared limit",
    "user_limit": "for its user's other jobs in the queue",
    "array_limit": "for other jobs of its array",
    "pool_full": "for room in the shared pool",
    "nodes_full": "for room on a node",
    "no_nodes": "for a suitable node to be ready",
    "no_agent": "for a node with an agent",
    "behind": "behind other jobs",
    "urgent_job_waiting": "behind an urgent job",
    "reserved": "for reserved nodes",
    "outside_occurrence": "for its reservation to begin",
    "evicting": "for evicted jobs to stop",
    "impossible": "for a cluster that it could run on",
}
_CAUSES = {
    "pass": "in a scheduling pass",
    "deadline": "at a deadline",
    "startup": "at start-up",
    "recovery": "for the owner of the database",
    "cloud": "on word from the cloud",
    "simulation": "in a simulation",
    "fault": "after a fault in a pass",
}
_NODE_STATES = {"ready": "became ready", "draining": "began to drain", "down": "went down"}
_INSTANCE_STEPS: dict[type[Event], str] = {
    instance.InstanceLaunching: "was asked of the cloud",
    instance.InstanceReady: "became ready",
    instance.InstanceUsed: "went into use",
    instance.InstanceIdled: "fell idle",
    instance.InstanceDraining: "began to drain",
    instance.InstanceGone: "is gone, and costs no more",
}
_DURATIONS = ("max_lifetime", "time_limit", "duration", "every")
_NAMES_SHOWN = 4


def wait_words(code: str | None) -> str:
    """What follows `waited`."""
    return _WAITS.get(code) or f"because of {(code or '').replace('_', ' ')}"


def elapsed(duration: int) -> str:
    """To the second, unless it is less."""
    return format_duration(duration - duration % (SECOND if duration >= SECOND else 1000))


def who_and_how(origin: Origin) -> str:
    actor, cause = origin.actor, origin.cause
    who = actor.user or ("the scheduler" if actor.kind == "scheduler" else "Tenure")
    return f"{who}, {f'with {cause.request}' if cause.request else _CAUSES.get(cause.kind, cause.kind)}"


def some(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _NAMES_SHOWN
    return ", ".join(distinct[:_NAMES_SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def nodes_of(allocations: Iterable[Allocation]) -> str:
    return some(allocation.node for allocation in allocations)


def request_of(spec: JobSpec) -> str:
    each = describe_amounts(spec.resources)
    return each if spec.count == 1 else f"{spec.count:,} x ({each})"


def job_sentence(event: job.JobEvent, subject: str, viewer: Viewer) -> str:
    """`subject` is how to call the job."""
    match event:
        case job.JobSubmitted(spec=spec):
            limit = f" for {format_duration(spec.time_limit)}" if spec.time_limit else ""
            where = f"reservation {spec.reservation}" if spec.reservation else f"queue {spec.queue}"
            after = f" It waits for {some(map(str, event.awaiting))}." if event.awaiting else ""
            return f"{subject} was submitted to {where}, asking for {request_of(spec)}{limit}.{after}"
        case job.JobStarted():
            where = f"on {nodes_of(event.allocations)} in the {event.tier} tier"
            if event.since is not None:
                return f"{subject} was adopted {where}. It had run since {format_instant(event.since)}."
            return f"{subject} started {where}."
        case job.JobWaitNoted():
            return f"{subject} began to wait {wait_words(event.code)}."
        case job.JobHeld():
            return f"{subject} was put on hold."
        case job.JobResumed():
            return f"{subject} was resumed."
        case job.JobDependencyMet():
            return f"{subject} no longer waits for {event.dependency}."
        case job.JobChanged():
            return f"{subject} was changed: {_changes(event, viewer)}."
        case job.JobClaimed(claim=claim):
            awaited = some(f"job {job_id}" for job_id in claim.awaited)
            return f"{subject} had room kept on {nodes_of(claim.allocations)}, to be given up by {awaited}."
        case job.JobClaimDropped():
            return f"{subject} lost the room that was kept for it."
        case job.JobLaunched():
            return f"{subject} had its command launched as rank {event.rank}."
        case job.JobExited(exit=exit):
            how = f"exit with code {exit.exit_code}" if exit.exit_code is not None else "end"
            return f"{subject} had rank {event.rank} {how}.{f' {exit.message}' if exit.message else ''}"
        case job.JobStopping():
            return f"{subject} was told to stop by {format_instant(event.stop_by)}. {_why(event.outcome)}"
        case job.JobRequeued():
            return f"{subject} was requeued. {_why(event.outcome)}"
        case job.JobEnded():
            return f"{subject} ended as {event.outcome.state}. {_why(event.outcome)}"
        case _:
            return _in_its_own_words(event)


def sentence(event: Event, viewer: Viewer) -> str:
    """For any event but a job's or an instance's."""
    match event:
        case ProjectConfigured():
            return _configured(f"Project {event.project}", "created", event, viewer)
        case node.NodeConfigured():
            return _configured(f"Node {event.node}", "added", event, viewer)
        case node.NodeStateChanged() if event.deadline:
            return f"Node {event.node} is draining, with a deadline of {format_instant(event.deadline)}."
        case node.NodeStateChanged() if event.before == event.after:
            return f"Node {event.node} stays {event.after}, with no deadline ahead."
        case node.NodeStateChanged():
            return f"Node {event.node} {_NODE_STATES.get(event.after, f'became {event.after}')}."
        case node.NodeFellSilent():
            return f"Node {event.node} went down, because its agent fell silent."
        case node.NodeAgentJoined():
            return f"An agent joined as node {event.node}."
        case reservation.ReservationConfigured():
            return _configured(f"Reservation {event.reservation}", "booked", event, viewer)
        case reservation.OccurrenceStarted():
            return f"Reservation {event.reservation} began, to last until {format_instant(event.end)}."
        case reservation.OccurrenceEnded():
            length = elapsed(event.end - event.start)
            return f"Reservation {event.reservation} gave its nodes back after {length}."
        case reservation.OccurrenceDeferred():
            return f"Reservation {event.reservation} skips its occurrence of {format_instant(event.start)}."
        case reservation.ReservationEnded():
            how = "was released" if event.released else "ended, with no occurrence left"
            return f"Reservation {event.reservation} {how}."
        case _:
            return _in_its_own_words(event)


def instance_sentence(event: instance.InstanceEvent, name: str) -> str:
    match event:
        case instance.InstanceRequested():
            purpose = f" for job {event.gang}" if event.gang else " to keep warm" if event.is_warm else ""
            return f"Node {name} was ordered{purpose}: {rental(event)}."
        case instance.InstanceBooting():
            return f"The cloud confirmed {name} as {event.external_id}."
        case instance.InstanceHeld():
            return f"Instance {name} was {'held' if event.held else 'let go'}."
        case instance.InstanceTerminating():
            return f"Instance {name} is being shut down. {event.message}"
        case _:
            what = _INSTANCE_STEPS.get(type(event))
            return f"Instance {name} {what}." if what else _in_its_own_words(event)


def rental(request: instance.InstanceRequested) -> str:
    return f"{request.type_name} from {request.provider}, at {format_money(request.type.price)} an hour"


def _why(outcome: job.Outcome) -> str:
    return outcome.message + (f" (Rule: {outcome.rule}.)" if outcome.rule else "")


def _in_its_own_words(event: Event) -> str:
    return f"{event.stream} {TYPE_NAMES[type(event)].partition('.')[2].replace('_', ' ')}."


def _configured(subject: str, made: str, event: Any, viewer: Viewer) -> str:
    if event.after is None:
        return f"{subject} was removed."
    if event.before is not None:
        return f"{subject} was changed: {_changes(event, viewer)}."
    settings = _flatten(visible_data(event, viewer)["after"], event.after)
    return f"{subject} was {made}{' with ' if settings else ''}{'; '.join(map(' '.join, settings.items()))}."


def _changes(event: Any, viewer: Viewer) -> str:
    data = visible_data(event, viewer)
    old, new = _flatten(data["before"]), _flatten(data["after"])
    changed = [path for path in old | new if old.get(path) != new.get(path)]
    steps = (f"{path} from {old.get(path, 'none')} to {new.get(path, 'none')}" for path in changed)
    return "; ".join(steps) or "by less than shows here"


def _flatten(data: Mapping[str, Any], settings: Struct | None = None, prefix: str = "") -> dict[str, str]:
    """Such as `{"private.gpu": "8"}`. With `settings`, fields that are at their defaults are left out."""
    defaults = {}
    if settings is not None:
        fields = zip(
            reversed(settings.__struct_fields__), reversed(settings.__struct_defaults__), strict=False
        )
        defaults = {name: True for name, default in fields if getattr(settings, name) == default}
    flat: dict[str, str] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat |= _flatten(cast(dict[str, Any], value), None, f"{prefix}{key}.")
        elif value is not None and value != [] and key not in defaults:
            flat[prefix + key] = _spell(key, value)
    return flat


def _spell(key: str, value: Any) -> str:
    if key == "constraints" and isinstance(value, list):
        return " and ".join(str(Constraint(**fields)) for fields in cast(list[dict[str, Any]], value))
    if isinstance(value, list):
        items = [str(item) for item in cast(list[Any], value)]
        return ", ".join(items) if len(items) <= 20 else f"{some(items)} ({plural(len(items), 'name')})"
    if isinstance(value, int | float) and key in _DURATIONS:
        return format_duration(round(value * SECOND))
    if isinstance(value, int) and in_bytes(key):
        return format_amount(key, value)
    return value if isinstance(value, str) else json.encode(value).decode().strip('"')
