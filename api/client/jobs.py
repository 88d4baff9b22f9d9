"""Calls on jobs."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Literal, Unpack

from ..schemas.common import Page
from ..schemas.explanations import DryRunView, WhyView
from ..schemas.jobs import AdoptionBody, JobBody, JobView
from ..schemas.output import ChunkView, EnvironmentView, OutputView
from .calls import Calls
from .errors import ClientError, Conflict, NotGranted, Unavailable, Unreachable
from .transport import At, WriteOptions, new_key, route
from .waiting import LIVE_STATES, POLL_SECONDS, WAITING_STATES, Span, Until, deadline_after, to_wire, wait_for

_RENEWALS_IN_A_TTL = 3


def poll_seconds(job: JobView) -> float:
    """How long the holder of a job may listen for news before it must renew."""
    return min(POLL_SECONDS, job.ttl / _RENEWALS_IN_A_TTL) if job.ttl else POLL_SECONDS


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
        queue: str | None = None,
        array: int | None = None,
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
            "queue": queue,
            "array": array,
            "state": state if isinstance(state, str) else ",".join(state or ()) or None,
            "label": [label] if isinstance(label, str) else [*label],
            "order": order,
            "at": at,
        }
        return self._transport.pages("/jobs", Page[JobView], query, limit)

    def release(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        """Ends a running lease as completed, and any other job as cancelled. Safe to repeat."""
        return self._act(job_id, "release", options)

    def cancel(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        return self._act(job_id, "cancel", options)

    def renew(self, job_id: int) -> JobView:
        """Starts the job's `ttl` afresh. Raises `Conflict` once the job has ended."""
        return self._transport.write("POST", route("jobs", job_id, "renew"), JobView)

    def hold(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        """Keeps a waiting job from starting. It keeps its place."""
        return self._act(job_id, "hold", options)

    def resume(self, job_id: int, **options: Unpack[WriteOptions]) -> JobView:
        return self._act(job_id, "resume", options)

    def change(self, job_id: int, changes: Mapping[str, object], **options: Unpack[WriteOptions]) -> JobView:
        """`changes` is a JSON merge patch of `priority`, `time_limit` and `resources`."""
        patch = {
            key: to_wire(value) if isinstance(value, timedelta) else value for key, value in changes.items()
        }
        return self._transport.write("PATCH", route("jobs", job_id), JobView, patch, **options)

    def why(self, job_id: int, *, at: At = None) -> WhyView:
        return self._transport.read(route("jobs", job_id, "why"), WhyView, {"at": at})

    def dry_run(self, body: JobBody) -> DryRunView:
        """Where the job would run, whom it would evict, or why it would not start. It writes nothing."""
        return self._transport.write("POST", "/jobs/dry-run", DryRunView, body)

    def wait(self, job_id: int, *, until: Until = "finished", timeout: Span | None = None) -> JobView:
        """Returns the job once it has got that far or has ended, or as it is when `timeout` runs out."""
        return wait_for(self._transport, route("jobs", job_id), JobView, until, timeout)

    def output(
        self, job_id: int, *, attempt: int | None = None, rank: int | None = None, follow: bool = False
    ) -> Iterator[ChunkView]:
        """What a command has printed so far, or with `follow` all that it prints until it ends."""
        after, wait = 0, POLL_SECONDS if follow else 0
        while True:
            page = self.output_page(job_id, after=after, attempt=attempt, rank=rank, wait=wait)
            yield from page.items
            if page.next is None and not (follow and page.state in LIVE_STATES):
                return
            after = page.items[-1].number if page.items else after

    def output_page(
        self,
        job_id: int,
        *,
        after: int = 0,
        attempt: int | None = None,
        rank: int | None = None,
        wait: float = 0,
    ) -> OutputView:
        """The chunks that follow number `after`. If there is none yet, it waits so many seconds for one."""
        query = {"after": after, "attempt": attempt, "rank": rank, "wait": f"{wait:.3f}s"}
        return self._transport.read(route("jobs", job_id, "output"), OutputView, query, held_seconds=wait)

    def environment(self, job_id: int) -> dict[str, str] | None:
        """For the job's own user only. None if it was given none, or has ended."""
        return self._transport.read(route("jobs", job_id, "environment"), EnvironmentView, {}).environment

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
        deadline = deadline_after(timeout)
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

    def _act(self, job_id: int, action: str, options: WriteOptions) -> JobView:
        return self._transport.write("POST", route("jobs", job_id, action), JobView, **options)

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
