"""A granted lease, kept alive by a thread until its holder lets go."""

import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from ..schemas.jobs import AllocationView, JobView
from .errors import ClientError, Conflict, Forbidden, LeaseLost, NotFound, NotGranted, Unauthenticated
from .jobs import Jobs, describe_end, poll_seconds
from .waiting import LIVE_STATES, WAITING_STATES, Span, deadline_after

# A stopping job may be requeued rather than end, which the server cannot be asked to wait for.
_WATCH_SECONDS = 1.0


class Lease:
    """Made by `Client.lease`. `lost` is set once the holder must stop, and `job` then says why and by when.

    It is renewed until it ends or is released: through a grace too, and while it waits again after a requeue.
    """

    def __init__(self, jobs: Jobs, job: JobView, on_lost: Callable[[LeaseLost], None] | None = None) -> None:
        self.job = self._granted = self._latest = job
        self.lost = threading.Event()
        self._jobs = jobs
        self._on_lost = on_lost
        self._loss: LeaseLost | None = None
        self._is_kept = True
        self._letting_go = threading.Event()
        self._news = threading.Condition()
        threading.Thread(target=self._keep, name=f"tenure-lease-{job.id}", daemon=True).start()

    @property
    def allocations(self) -> list[AllocationView]:
        return self._granted.allocations

    @property
    def id(self) -> int:
        return self.job.id

    @property
    def node(self) -> str:
        """The node of the first allocation."""
        return self.allocations[0].node

    @property
    def gpus(self) -> list[int]:
        """The device indexes of the first allocation."""
        return [gpu.index for gpu in self.allocations[0].gpus]

    def check(self) -> None:
        """Raises `LeaseLost` if the lease has been lost. It makes no call, so it suits an inner loop."""
        if self._loss:
            raise self._loss

    def reacquire(self, timeout: Span | None = None) -> None:
        """Waits until a lease that was lost and requeued is granted again, perhaps on other nodes.

        Raises `NotGranted` if it ends instead, or if `timeout` runs out; in that case it keeps its place.
        """
        deadline = deadline_after(timeout)
        with self._news:
            while self._loss:
                if not self._is_kept or self._letting_go.is_set():
                    has_ended = self._latest.state not in LIVE_STATES
                    raise NotGranted(
                        self._loss.code,
                        describe_end(self._latest) if has_ended else self._loss.detail,
                        self._latest,
                    )
                if self._latest.state == "running" and self._latest.attempt > self._granted.attempt:
                    self.job = self._granted = self._latest
                    self._loss = None
                    self.lost.clear()
                elif (left := deadline - time.monotonic()) > 0:
                    self._news.wait(min(left, threading.TIMEOUT_MAX))
                else:
                    raise NotGranted(
                        "timed_out", f"Job {self.id} was not granted again in time.", self._latest
                    )

    def release(self) -> JobView:
        """Gives the resources back, without waiting for the end of a grace. Safe to repeat."""
        with self._news:
            self._letting_go.set()
            self._news.notify_all()
        job = self._jobs.release(self.id)
        with self._news:
            self.job = self._latest = job
            if not self._loss and (job.state != "completed" or job.attempt != self._granted.attempt):
                self._loss = self._loss_of(job)
                self.lost.set()
        return job

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            self.release()
        except ClientError as failure:
            # What went wrong first matters more, and the ttl frees the resources.
            if error is not None:
                error.add_note(f"Job {self.id} could not be released: {failure}")
            elif not self._loss:
                raise
        if error is None:
            self.check()

    def _keep(self) -> None:
        job = self.job
        while job.state in LIVE_STATES and not self._letting_go.is_set():
            try:
                job = self._listen_and_renew(job)
            except (Unauthenticated, Forbidden, NotFound) as refusal:
                detail = f"Job {job.id} can no longer be renewed: {refusal.detail}"
                self._learn(job, LeaseLost(refusal.code, detail))
                return
            except ClientError:
                # A restarted server grants a fresh ttl, so silence does not mean that the lease has ended.
                self._letting_go.wait(min(1, poll_seconds(job)))
            else:
                self._learn(job)

    def _listen_and_renew(self, job: JobView) -> JobView:
        if job.state == "stopping":
            job = self._jobs.wait(job.id, timeout=min(poll_seconds(job), _WATCH_SECONDS))
        else:
            until = "started" if job.state in WAITING_STATES else "stopped"
            job = self._jobs.wait(job.id, until=until, timeout=poll_seconds(job))
        try:
            return self._jobs.renew(job.id) if job.ttl and job.state in LIVE_STATES else job
        except Conflict:
            return self._jobs.get(job.id)

    def _learn(self, job: JobView, refusal: LeaseLost | None = None) -> None:
        with self._news:
            if self._letting_go.is_set():
                return
            self._latest, self._is_kept = job, not refusal and job.state in LIVE_STATES
            self._news.notify_all()
            if self._loss:
                return
            if not refusal and job.state == "running" and job.attempt == self._granted.attempt:
                self.job = self._granted = job
                return
            self.job = job
            self._loss = loss = refusal or self._loss_of(job)
            self.lost.set()
        if self._on_lost:
            # The holder may well spend its whole grace in there, and renewal must go on meanwhile.
            threading.Thread(
                target=self._on_lost, args=(loss,), name=f"tenure-lost-{job.id}", daemon=True
            ).start()

    def _loss_of(self, job: JobView) -> LeaseLost:
        if job.attempt == self._granted.attempt:
            return LeaseLost(job.state, describe_end(job))
        cause = job.earlier_attempts[self._granted.attempt - 1].end_reason
        return LeaseLost("requeued", f"Job {job.id} lost its resources and was requeued: {cause.message}")
