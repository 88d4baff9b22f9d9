"""Calls on jobs."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal, Unpack

from ...domain import times
from ...domain.errors import Refusal
from ..schemas.common import Page
from ..schemas.jobs import AdoptionBody, JobBody, JobView
from .errors import ClientError, Conflict, Invalid, NotGranted, Unavailable, Unreachable
from .transport import At, Calls, WriteOptions, new_key, route

# Seconds, a timedelta, or text such as "1h30m".
Span = float | timedelta | str

WAITING_STATES = ("pending", "held")
LIVE_STATES = (*WAITING_STATES, "running", "stopping")

# Short enough for the idle time-outs of common proxies.
_POLL_SECONDS = 30.0
_RENEWALS_IN_A_TTL = 3


def to_wire(span: Span | None) -> float | str | None:
    return span.total_seconds() if isinstance(span, timedelta) else span


def poll_seconds(job: JobView) -> float:
    """How long the holder of a job may listen for news before it must renew."""
    return min(_POLL_SECONDS, job.ttl / _RENEWALS_IN_A_TTL) if job.ttl else _POLL_SECONDS


def describe_end(job: JobView) -> str:
    return f"Job {job.id} is {job.state}" + (f": {job.end_reason.message}" if job.end_reason else ".")


class Jobs(Calls):
    def submit(self, body: JobBody, **options: Unpack[WriteOptions]) -> JobView:
        """Returns the job as the next scheduling pass left it, running or not."""
        return self._transport.write("POST", "/jobs", JobView, body, **options)

    def adopt(self, body: AdoptionBody, **options: Unpack[WriteOptions]) -> JobView:
        return self._transport.write("POST", "/adoptions", JobView, body, **options)

    def get(self, job_id: int, *, at: At = None) -> JobView:
        return self._transport.read(route("jobs", job_id), JobView, {"at": at})

    def list(
        self,
        *,
        project: str | None = None,
        user: str | None = None,
        state: str | Sequence[str] | None = None,
        label: str | Sequence[str] = (),
        order: Literal["asc", "desc"] = "asc",
        limit: int | None = None,
        at: At = None,
    ) -> Iterator[JobView]:
        """`state` may also be `live` or `finished`. Every `label`, `KEY` or `KEY=VALUE`, must match."""
        query = {
            "project": project,
            "user": user,
            "state": state if isinstance(state, str) else ",".join(state or ()) or None,
            "label": [label] if isinstance(label, str) else [*label],
            "order": order,
            "at": at,
        }
        return self._transport.pages("/jobs", Page[JobView], query, limit)

    def release(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        """Ends a running lease as completed, and any other job as cancelled. Safe to repeat."""
        return self._transport.write("POST", route("jobs", job_id, "release"), JobView, **options)

    def cancel(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        return self._transport.write("POST", route("jobs", job_id, "cancel"), JobView, **options)

    def renew(self, job_id: int) -> JobView:
        """Starts the job's `ttl` afresh. Raises `Conflict` once the job has ended."""
        return self._transport.write("POST", route("jobs", job_id, "renew"), JobView)

    def wait(
        self, job_id: int, *, until: Literal["started", "finished"] = "finished", timeout: Span | None = None
    ) -> JobView:
        """Returns the job once it has got that far or has ended, or as it is when `timeout` runs out."""
        deadline = _deadline(timeout)
        while True:
            seconds = max(0, min(_POLL_SECONDS, deadline - time.monotonic()))
            query = {"wait": f"{seconds:.3f}s", "until": until}
            job = self._transport.read(route("jobs", job_id), JobView, query, held_seconds=seconds)
            unfinished = WAITING_STATES if until == "started" else LIVE_STATES
            if job.state not in unfinished or time.monotonic() >= deadline:
                return job

    def acquire(
        self,
        body: JobBody,
        *,
        timeout: Span | None = None,
        on_waiting: Callable[[JobView], None] | None = None,
        **options: Unpack[WriteOptions],
    ) -> JobView:
        """Submits a job and returns it running, or raises `NotGranted`.

        It renews the job while it waits, and withdraws it if the wait runs out or is interrupted.
        """
        deadline = _deadline(timeout)
        options["idempotency_key"] = options.get("idempotency_key") or new_key()
        try:
            job = self.submit(body, **options)
        except Conflict as busy:
            raise NotGranted(busy.code, busy.detail) from None
        except (KeyboardInterrupt, SystemExit):
            # The job may exist by now. Repeating the request is the only way to learn its id.
            with suppress(ClientError):
                self.release(self.submit(body, **options).id)
            raise
        try:
            if on_waiting and job.state in WAITING_STATES:
                on_waiting(job)
            return self._await_grant(job, deadline)
        except BaseException:
            with suppress(ClientError):
                self.cancel(job.id, reason="The caller stopped waiting.")
            raise

    def _await_grant(self, job: JobView, deadline: float) -> JobView:
        while job.state in WAITING_STATES:
            if (left := deadline - time.monotonic()) <= 0:
                detail = f"Job {job.id} was not granted in time. {job.reason.message if job.reason else ''}"
                raise NotGranted("timed_out", detail.strip(), job)
            try:
                job = self.wait(job.id, until="started", timeout=min(left, poll_seconds(job)))
                if job.ttl:
                    job = self.renew(job.id)
            except Conflict:
                job = self.get(job.id)
            except (Unreachable, Unavailable):
                # The job keeps its place while the server restarts.
                time.sleep(min(1, left, poll_seconds(job)))
        if job.state != "running":
            raise NotGranted(job.state, describe_end(job), job)
        return job


def _deadline(timeout: Span | None) -> float:
    seconds = to_wire(timeout)
    if isinstance(seconds, str):
        try:
            seconds = times.parse_duration(seconds, "timeout") / times.SECOND
        except Refusal as refusal:
            raise Invalid(refusal.code, refusal.detail, 400, refusal.facts) from None
    return math.inf if seconds is None else time.monotonic() + seconds
