"""Requests for jobs."""

from collections.abc import Iterable

from ...domain import limits
from ...domain.amounts import to_numbers
from ...domain.dependencies import Condition, Dependency
from ...domain.errors import Forbidden, Invalid, bad_value, suggest, unknown
from ...domain.job import Job
from ...domain.job_events import FINISHED, LIVE, Adjustable, JobState
from ...domain.job_spec import COMMAND_GRACE, Affinity, JobSpec, parse_request
from ...domain.project import DEFAULT_PRIORITY, HIGHEST_PRIORITY, Tier
from ...domain.text import TOKEN_VARIABLES, check_range, check_size, check_text, check_texts, check_word
from ...domain.times import format_duration, parse_duration
from ...domain.token import Role, Token
from ...projections.audit import JobFilter
from ...projections.state import State
from ...service.commands.jobs import project_of_job
from ..decoding import convert, merge_patch
from ..schemas.jobs import AdoptionBody, AffinityBody, DependencyBody, JobBody, JobChangeBody
from ..schemas.queries import JobsQuery
from .values import duration_or_none, parse_constraints, parse_node_constraints

_STATES = {"live": LIVE, "finished": FINISHED} | {state.value: frozenset({state}) for state in JobState}


def parse_job(body: JobBody, state: State, token: Token, environment_key: str | None = None) -> JobSpec:
    project = project_of_job(state, body.project)
    token.check_acts_in(project)
    resources, of_model = parse_request(body.resources, "resources", state.declared)
    if body.queue not in state.queues:
        raise unknown("queue", body.queue, state.queues)
    if body.hold and body.if_busy == "refuse":
        raise bad_value("hold", True, "cannot go with if_busy: refuse, which starts a job now or never.")
    min_run = state.queues[body.queue].settings.min_run if body.preemptible else 0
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
        grace=(0 if is_lease else min(COMMAND_GRACE, state.policy.max_grace))
        if body.grace is None
        else parse_duration(body.grace, "grace"),
        ttl=_ttl(body),
        requeue=not is_lease if body.requeue is None else body.requeue,
        constraints=tuple(dict.fromkeys(parse_constraints(body.constraints) + of_model)),
        name=None if body.name is None else check_text(body.name, "name"),
        labels=check_texts(body.labels, "labels"),
        command=None if body.command is None else _command(body.command),
        refuse_if_busy=body.if_busy == "refuse",
        min_run=min_run if body.min_run is None else parse_duration(body.min_run, "min_run"),
        reservation=body.reservation,
        affinities=_affinities(body.affinities),
        spread_over=None if body.spread_over is None else check_word(body.spread_over, "spread_over"),
        after=_dependencies(body.after),
        retries=check_range(body.retries, "retries", 0, limits.RETRIES),
        supervisor=body.supervisor,
        directory=_directory(body),
        environment_key=environment_key,
    )


def parse_environment(body: JobBody) -> dict[str, str] | None:
    """No error quotes a value, which may be a secret. Tenure's own tokens never reach a job."""
    if body.environment is None:
        return None
    if body.command is None:
        raise Invalid("invalid_value", "environment is for commands. Leave it out.", {"field": "environment"})
    check_size(body.environment, "environment", limits.ENVIRONMENT_VARIABLES)
    for name, value in body.environment.items():
        if not name or "=" in name or "\0" in name + value:
            raise bad_value(
                "environment", name.partition("=")[0], "is empty, or has = in its name, or holds a NUL."
            )
    return {name: value for name, value in body.environment.items() if name not in TOKEN_VARIABLES}


def parse_adoption(body: AdoptionBody, state: State, token: Token) -> JobSpec:
    resources, of_model = parse_request(body.resources, "resources", state.declared)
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


def parse_change(patch: object, job: Job, state: State) -> Adjustable:
    """Reads a merge patch of what can be changed."""
    before = job.adjustable
    current = {
        "priority": before.priority,
        "time_limit": before.time_limit and format_duration(before.time_limit),
        "resources": to_numbers(before.resources),
    }
    body = convert(merge_patch(current, patch), JobChangeBody)
    resources, of_model = parse_request(body.resources, "resources", before.resources | state.declared)
    if of_model:
        raise bad_value(
            "resources", str(of_model[0]), "is a constraint, and those cannot change. Name plain gpu."
        )
    priority = check_range(body.priority, "priority", 0, HIGHEST_PRIORITY)
    return Adjustable(priority, duration_or_none(body.time_limit, "time_limit"), resources)


def parse_filter(query: JobsQuery) -> JobFilter:
    check_size(query.label, "label", limits.CONSTRAINTS)
    labels = [label.partition("=") for label in query.label]
    return JobFilter(
        project=query.project,
        user=query.user,
        states=_states(word for words in query.state for word in words.split(",")) or frozenset(JobState),
        labels=tuple((key, value if equals else None) for key, equals, value in labels),
        queue=query.queue,
        array_id=query.array,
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


def _affinities(bodies: list[AffinityBody]) -> tuple[Affinity, ...]:
    constraints = parse_node_constraints(bodies, "affinities")
    for index, body in enumerate(bodies):
        if not check_range(body.weight, f"affinities[{index}].weight", -100, 100):
            raise bad_value(
                f"affinities[{index}].weight", 0, "would do nothing. Give more, or less to avoid."
            )
    return tuple(
        Affinity(constraint, body.weight) for constraint, body in zip(constraints, bodies, strict=True)
    )


def _dependencies(bodies: list[int | DependencyBody]) -> tuple[Dependency, ...]:
    check_size(bodies, "after", limits.DEPENDENCIES)
    dependencies: list[Dependency] = []
    for index, given in enumerate(bodies):
        body = DependencyBody(job=given) if isinstance(given, int) else given
        if (body.job is None) == (body.array is None):
            raise Invalid("invalid_value", f"after[{index}] must name a job or an array.", {"field": "after"})
        dependencies.append(
            Dependency(body.job or body.array or 0, Condition(body.on), body.array is not None)
        )
    return tuple(dict.fromkeys(dependencies))


def _directory(body: JobBody) -> str | None:
    if body.directory is not None and body.command is None:
        raise bad_value("directory", body.directory, "is for commands. Leave it out.")
    if body.directory is not None and not check_text(body.directory, "directory").startswith("/"):
        raise bad_value("directory", body.directory, "is not an absolute path. Start it with /.")
    return body.directory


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
