"""Plays the lab's people and its cloud: for a week on the virtual clock, and from then on in real time."""

import asyncio
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from random import Random

from ...api.apply import apply_cluster
from ...domain.errors import Refusal
from ...domain.events import Actor, Cause, Origin, Record
from ...domain.job import Job
from ...domain.job_events import JobStarted
from ...domain.job_spec import JobSpec
from ...domain.ledger import LOG_FORMAT, LogOpened
from ...domain.times import HOUR, SECOND, WEEK
from ...domain.token import Role
from ...projections.state import State
from ...service.commands.jobs import submit_job
from ...service.commands.nodes import drain_node, undrain_node
from ...service.commands.steering import release_job
from ...service.commands.tokens import issue_token
from ...service.runtime import Runtime
from ...service.transaction import Transaction
from ...service.writer import Command, Request
from ..driver import SIMULATION, Change, Driver
from ..stores import BatchingStore
from ..virtual_cloud import BOOT_TIME, answers_owed, answers_to
from .lab import Lab


def play_week(
    lab: Lab, store: BatchingStore, end: int, admin_token: str, on_progress: Callable[[float], None]
) -> None:
    """Writes the week before `end`. `on_progress` hears what part of it is done."""
    start = end - WEEK
    driver = Driver(store, start)
    driver.execute(lambda transaction: transaction.emit(LogOpened(secrets.token_hex(8), LOG_FORMAT)))
    driver.execute(partial(issue_token, user="admin", role=Role.ADMIN, secret=admin_token))
    driver.execute(partial(apply_cluster, cluster=lab.cluster(start)))
    first, second, *_ = driver.state.nodes
    driver.call_at(end - 80 * HOUR, partial(drain_node, name=first))
    driver.call_at(end - 68 * HOUR, partial(undrain_node, name=first))
    driver.call_at(end - HOUR, partial(drain_node, name=second))
    submissions = takewhile(lambda one: one.time < end, lab.submissions(start, end))
    changes = (Change(time, partial(_submit, spec=spec)) for time, spec in submissions)
    for records in driver.commits(changes, lambda: True, until=end):
        for job in _started(driver.state, records):
            driver.call_at(*_finish(job))
        on_progress((driver.now - start) / WEEK)


async def play_on(lab: Lab, runtime: Runtime, start: int) -> None:
    """Takes over where `play_week` ended, until it is cancelled."""

    async def run_at(time: int, command: Command) -> None:
        await asyncio.sleep((time - runtime.writer.now()) / SECOND)
        with suppress(Refusal):
            await runtime.execute(Request(command, SIMULATION), lambda _, result: result)

    def plan(timed: list[tuple[int, Command]]) -> None:
        for time, command in timed:
            tasks.create_task(run_at(time, command))

    def observe(state: State, records: Sequence[Record]) -> None:
        plan([_finish(job) for job in _started(state, records)])
        plan([answer for record in records for answer in answers_to(record, BOOT_TIME)])

    def take_over(state: State) -> None:
        plan([*map(_finish, state.index.holding.values()), *answers_owed(state, BOOT_TIME)])
        runtime.observers.append(observe)

    async with asyncio.TaskGroup() as tasks:
        await runtime.read(lambda moment: take_over(moment.state))
        try:
            for time, spec in lab.submissions(start - WEEK, start):
                if time >= start:
                    await run_at(time, partial(_submit, spec=spec))
        finally:
            runtime.observers.remove(observe)


def _started(state: State, records: Sequence[Record]) -> Iterator[Job]:
    jobs = (state.jobs[record.event.job_id] for record in records if isinstance(record.event, JobStarted))
    return (job for job in jobs if job.held)


def _finish(job: Job) -> tuple[int, Command]:
    """Most work ends well before its limit, and a little runs into it."""
    assert job.run is not None
    seconds = (job.run.time_limit or HOUR) * Random(job.job_id).uniform(0.4, 1.02) // SECOND
    return job.run.started_at + int(seconds) * SECOND, partial(_release, job.job_id, job.attempt)


def _submit(transaction: Transaction, spec: JobSpec) -> None:
    _act_as(transaction, spec.user)
    # A small lab cannot hold the widest jobs.
    with suppress(Refusal):
        submit_job(transaction, spec)


def _release(job_id: int, attempt: int, transaction: Transaction) -> None:
    if (job := transaction.state.jobs.get(job_id)) and job.held and job.attempt == attempt:
        _act_as(transaction, job.spec.user)
        release_job(transaction, job, job.spec.user)


def _act_as(transaction: Transaction, user: str) -> None:
    transaction.origin = Origin(Actor("user", user), Cause("simulation"))
