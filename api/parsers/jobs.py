"""Requests for jobs."""

from collections.abc import Iterable

from ...domain import limits
from ...domain.constraints import Constraint, make_constraint
from ...domain.errors import Forbidden, bad_value, suggest, unknown
from ...domain.job_events import FINISHED, LIVE, JobState
from ...domain.job_spec import COMMAND_GRACE, DEFAULT_QUEUE, JobSpec, parse_request
from ...domain.project import DEFAULT_PRIORITY, HIGHEST_PRIORITY, Tier
from ...domain.text import check_range, check_size, check_text, check_texts, check_word
from ...domain.times import parse_duration
from ...domain.token import Role, Token
from ...projections.audit import JobFilter
from ...projections.state import State
from ...service.commands.jobs import project_of_job
from ..schemas.common import ConstraintBody
from ..schemas.jobs import AdoptionBody, JobBody
from ..schemas.queries import JobsQuery
from .cluster import duration_or_none

_STATES = {"live": LIVE, "finished": FINISHED} | {state.value: frozenset({state}) for state in JobState}


def parse_job(body: JobBody, state: State, token: Token) -> JobSpec:
    project = project_of_job(state, body.project)
    token.check_acts_in(project)
    resources, of_model = parse_request(body.resources, "resources", state.pool.installed)
    if body.queue != DEFAULT_QUEUE:
        raise unknown("queue", body.queue, [DEFAULT_QUEUE])
    is_lease = body.command is None
    priority = (
        min(DEFAULT_PRIORITY, project.settings.max_priority) if body.priority is None else body.priority
    )
    return JobSpec(
        project=project.name,
        user=_user(body.user, token),
        resources=resources,
        count=check_range(body.count, "count", 1, limits.GANG_SIZE),
        tier=Tier(body.tier),
        queue=body.queue,
        priority=check_range(priority, "priority", 0, HIGHEST_PRIORITY),
        preemptible=body.preemptible,
        time_limit=duration_or_none(body.time_limit, "time_limit"),
        grace=(0 if is_lease else COMMAND_GRACE)
        if body.grace is None
        else parse_duration(body.grace, "grace"),
        ttl=_ttl(body),
        requeue=not is_lease if body.requeue is None else body.requeue,
        constraints=tuple(dict.fromkeys(parse_constraints(body.constraints) + of_model)),
        name=None if body.name is None else check_text(body.name, "name"),
        labels=check_texts(body.labels, "labels"),
        command=None if body.command is None else _command(body.command),
        refuse_if_busy=body.if_busy == "refuse",
    )


def parse_adoption(body: AdoptionBody, state: State, token: Token) -> JobSpec:
    resources, of_model = parse_request(body.resources, "resources", state.pool.installed)
    return JobSpec(
        project=body.project,
        user=_user(body.user, token),
        resources=resources,
        count=check_range(len(body.nodes), "the number of nodes", 1, limits.GANG_SIZE),
        tier=Tier(body.tier),
        time_limit=duration_or_none(body.time_limit, "time_limit"),
        ttl=duration_or_none(body.ttl, "ttl"),
        constraints=of_model,
        name=None if body.name is None else check_text(body.name, "name"),
        labels=check_texts(body.labels, "labels"),
        external_id=check_word(body.external_id, "external_id"),
    )


def parse_constraints(bodies: list[ConstraintBody], field: str = "constraints") -> tuple[Constraint, ...]:
    check_size(bodies, field, limits.CONSTRAINTS)
    return tuple(
        make_constraint(body.attribute, body.operator, body.value, f"{field}[{index}]")
        for index, body in enumerate(bodies)
    )


def parse_filter(query: JobsQuery) -> JobFilter:
    check_size(query.label, "label", limits.CONSTRAINTS)
    labels = [label.partition("=") for label in query.label]
    return JobFilter(
        project=query.project,
        user=query.user,
        states=_states(word for words in query.state for word in words.split(",")) or frozenset(JobState),
        labels=tuple((key, value if equals else None) for key, equals, value in labels),
    )


def _states(words: Iterable[str]) -> frozenset[JobState]:
    states: frozenset[JobState] = frozenset()
    for word in words:
        if word not in _STATES:
            raise bad_value("state", word, f"is not one of {', '.join(_STATES)}.{suggest(word, _STATES)}")
        states |= _STATES[word]
    return states


def _user(user: str | None, token: Token) -> str:
    if user not in (None, token.user) and token.role is not Role.ADMIN:
        raise Forbidden("forbidden", "Only an admin may submit a job for another user.")
    return token.user if user is None else check_word(user, "user")


def _ttl(body: JobBody) -> int | None:
    if body.ttl is not None and body.command is not None:
        raise bad_value(
            "ttl", body.ttl, "is for leases, which their holder renews. Give a command a time_limit."
        )
    return duration_or_none(body.ttl, "ttl")


def _command(words: list[str]) -> tuple[str, ...]:
    if not words or not words[0]:
        raise bad_value("command", words, "names no program. Give one, or leave the field out for a lease.")
    return tuple(check_text(word, "command", limits.BODY_BYTES) for word in words)
