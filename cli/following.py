"""Follows a job to its end: its output, and on standard error why it waits."""

import time
from collections.abc import Callable
from typing import TextIO, TypeVar

from ..api.client import Client, Unavailable, Unreachable
from ..api.client.waiting import LIVE_STATES, WAITING_STATES
from ..api.schemas.jobs import JobView
from . import formats
from .output import note, warn
from .relay import Relay, check_reader

Result = TypeVar("Result")

# How soon a new reason, a requeue or a closed pipe is noticed. Output and ends come at once.
_LOOK_SECONDS = 2.0
_RETRY_SECONDS = 0.25


class Follower:
    """It keeps its place, so `follow` can be called again after an interruption."""

    def __init__(
        self, client: Client, job_id: int, stdout: TextIO, attempt: int | None = None, rank: int | None = None
    ) -> None:
        self._jobs, self._job_id, self._attempt, self._rank = client.jobs, job_id, attempt, rank
        self._job = self._patiently(lambda: self._jobs.get(job_id))
        self._relay = Relay(job_id, stdout, by_line=self._job.count > 1 and rank is None)
        self._after = 0
        self._told: tuple[int, str | None] | None = None

    def follow(self) -> JobView:
        """Returns the job once it has ended, or the wanted attempt has."""
        while not self._patiently(self._step):
            pass
        self._relay.finish()
        return self._job

    def _patiently(self, call: Callable[[], Result]) -> Result:
        """Outwaits a restart of the server, however long."""
        is_cut_off = False
        while True:
            try:
                return call()
            except (Unreachable, Unavailable) as error:
                if not is_cut_off:
                    warn([f"{error} Job {self._job_id} goes on, and is followed once the server is back."])
                is_cut_off = True
                check_reader()
                time.sleep(_RETRY_SECONDS)

    def _step(self) -> bool:
        """Says whether there is nothing more to follow."""
        job = self._job
        is_over = job.state not in LIVE_STATES or job.attempt > (self._attempt or job.attempt)
        is_waiting = job.state in WAITING_STATES and not is_over
        page = self._jobs.output_page(
            job.id,
            after=self._after,
            attempt=self._attempt,
            rank=self._rank,
            wait=0 if is_over or is_waiting else _LOOK_SECONDS,
        )
        for chunk in page.items:
            if chunk.attempt > self._job.attempt:
                self._learn(self._jobs.get(job.id))
            self._after = chunk.number
            self._relay.add(chunk)
        if page.next is not None:
            return False
        if is_over:
            return True
        if not page.items and page.state in LIVE_STATES:
            check_reader()
        if self._job.state in WAITING_STATES:
            self._tell_why_it_waits()
            self._learn(self._jobs.wait(job.id, until="started", timeout=_LOOK_SECONDS))
        elif page.state != job.state or not page.items:
            self._learn(self._jobs.get(job.id))
        return False

    def _learn(self, job: JobView) -> None:
        before, self._job = self._job, job
        for ended in job.earlier_attempts[before.attempt - 1 :]:
            note(f"Job {job.id} is requeued after attempt {ended.attempt}. {ended.end_reason.message}")
        if before.state in WAITING_STATES and job.allocations:
            nodes = formats.some(list(dict.fromkeys(held.node for held in job.allocations)))
            note(f"Job {job.id} has started on {nodes}.")

    def _tell_why_it_waits(self) -> None:
        job, reason = self._job, self._job.reason
        if (telling := (job.attempt, reason and reason.code)) != self._told:
            self._told = telling
            note(f"Job {job.id} is waiting. {formats.with_local_times(reason.message) if reason else ''}")
