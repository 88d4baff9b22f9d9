"""`tenure why`, and `--dry-run`: what stops a job, where it would go, and when."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from ..api.client import Client, JobBody
from ..api.client.waiting import WAITING_STATES
from ..api.schemas.explanations import CandidateView, DryRunView, FunnelView, WhyView
from ..api.schemas.jobs import JobView
from ..domain.text import plural
from . import formats
from .job_views import allocation_fields, describe_source
from .options import At, Json, connect
from .output import EXIT_ERROR, EXIT_NOT_GRANTED, print_fields, print_json, say
from .reasons import subject_of
from .values import read_at

app = typer.Typer()

Fields = Iterator[tuple[str, str]]

_HOLDERS = " Held by "
_FUNNEL = re.compile(r"^([0-9,]+) nodes? in all: ")


@app.command()
def why(job_id: Annotated[int, typer.Argument(metavar="JOB")], at: At = None, as_json: Json = False) -> None:
    """Say what stops a job, and when it should start."""
    when = read_at(at)
    client = connect()
    answer, job = client.jobs.why(job_id, at=when), client.jobs.get(job_id, at=when)
    if answer.state != job.state:
        answer = client.jobs.why(job_id, at=when)
    if as_json:
        print_json(answer)
        return
    waiting_since = job.earlier_attempts[-1].ended_at if job.earlier_attempts else job.submitted_at
    now = waiting_since + timedelta(seconds=answer.waited)
    subject = f"Job {job.id} ({job.project}, {_describe_request(job)})"
    waited = formats.elapsed(waiting_since, now, to_the_minute=True)
    today = when if isinstance(when, datetime) else datetime.now(UTC)
    if job.state in WAITING_STATES:
        start = answer.estimated_start
        outlook = (
            f" and should start at {formats.clock(start, now)}" if start else "; its start cannot be foreseen"
        )
        say(f"{subject} has waited {waited}{outlook}.")
        print_fields([*_causes(answer, now), *_earlier_attempts(job, now)])
        if job.time_limit is None and any(reason["code"] == "reserved" for reason in answer.reasons):
            say(f"A short enough time limit may let it start sooner: `tenure change {job.id} --time 1h`.")
        return
    if job.started_at:
        started = formats.clock(job.started_at, today)
        say(f"{subject} is {job.state}. It started at {started}, after waiting {waited}.")
    else:
        say(f"{subject} is {job.state}. It waited {waited}, and never started.")
    end = [("end", job.end_reason.message)] if job.end_reason else []
    print_fields([*end, *_earlier_attempts(job, today), *allocation_fields(job.allocations)])
    if answer.waited >= 1:
        say(f"`tenure story {job.id}` says what it waited for. `why --at WHEN` gives the numbers then.")


def try_out(client: Client, body: JobBody, as_json: bool) -> None:
    """Prints what would become of a job. If it would be refused, exits as the refusal would."""
    trial = client.jobs.dry_run(body)
    if as_json:
        print_json(trial)
    else:
        _print_trial(trial, body, datetime.now(UTC))
    if trial.outcome == "refused":
        is_busy = body.if_busy == "refuse" and not _is_impossible(trial)
        raise typer.Exit(EXIT_NOT_GRANTED if is_busy else EXIT_ERROR)


def _is_impossible(trial: DryRunView) -> bool:
    return any(reason["code"] in ("impossible", "dependency_failed") for reason in trial.reasons)


def _print_trial(trial: DryRunView, body: JobBody, now: datetime) -> None:
    start = trial.estimated_start and formats.clock(trial.estimated_start, now)
    if trial.tier:
        source = describe_source(trial.tier, body.project, body.reservation)
        limit = f", for {formats.duration(trial.time_limit)}" if trial.time_limit else ""
        is_delayed = trial.estimated_start and trial.estimated_start > now + timedelta(seconds=1)
        evict = f"evict {plural(len(trial.evictions), 'job')} and " if trial.evictions else ""
        say(f"Dry run: it would {evict}start {f'by {start}' if is_delayed else 'now'}, from {source}{limit}.")
    elif trial.outcome == "wait":
        say(f"Dry run: it would wait{f', and should start at {start}' if start else ''}.")
    else:
        say(f"Dry run: it would be refused.{f' If it waited, it should start at {start}.' if start else ''}")
    victims = (
        (
            "evicts",
            f"job {victim.job} ({victim.project}, {victim.user}, "
            f"{formats.describe_request(victim.resources, victim.count)}), by the rule {victim.rule}",
        )
        for victim in trial.evictions
    )
    print_fields([*allocation_fields(trial.allocations), *victims, *_causes(trial, now)])


def _describe_request(job: JobView) -> str:
    limit = f" for {formats.duration(job.time_limit)}" if job.time_limit else ""
    return formats.describe_request(job.resources, job.count) + limit


def _causes(answer: WhyView | DryRunView, now: datetime) -> Fields:
    """Limits, then the jobs ahead, then nodes."""
    messages = [(one["code"], formats.with_local_times(one["message"], now)) for one in answer.reasons]
    of_nodes = [message.removesuffix(".") for _, message in messages if _FUNNEL.match(message)]
    for code, message in messages:
        if not _FUNNEL.match(message):
            cause, _, holders = message.partition(_HOLDERS)
            subject = subject_of(code)
            yield subject, re.sub(f"^The {subject.replace(' ', '[ _]')},? ", "", cause).removesuffix(".")
            if holders:
                yield "", f"held by {holders.removesuffix('.')}"
    if ahead := answer.jobs_ahead:
        yield "ahead", f"{plural(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead of it"
    funnel = answer.funnel
    if funnel and not any(" in all: " in message for _, message in messages):
        of_nodes.append(formats.with_local_times(_describe_funnel(funnel), now))
    for message in of_nodes:
        yield "nodes", _FUNNEL.sub(r"\1 in all: ", message, count=1)
    for place, candidate in enumerate(funnel.candidates if funnel else ()):
        yield "" if place else "best nodes", _describe_candidate(candidate)


def _describe_funnel(funnel: FunnelView) -> str:
    phrases: list[str] = []
    for verdict, count in [*funnel.removed.items(), ("have room", funnel.with_room)]:
        verb, _, rest = verdict.partition(" ")
        singular = {"are": "is", "have": "has"}.get(verb, f"{verb}s")
        phrases.append(f"{count:,} {singular if count == 1 else verb} {rest}")
    return f"{plural(funnel.nodes, 'node')} in all: {', '.join(phrases)}"


def _describe_candidate(candidate: CandidateView) -> str:
    parts = ", ".join(f"{name} {score:.6g}" for name, score in candidate.parts.items() if score)
    return f"{candidate.node} scores {candidate.score:z.6g}" + (f" ({parts})" if ", " in parts else "")


def _earlier_attempts(job: JobView, now: datetime) -> Fields:
    for attempt in job.earlier_attempts:
        ended = formats.clock(attempt.ended_at, now)
        yield f"attempt {attempt.attempt}", f"ended at {ended}: {attempt.end_reason.message}"
