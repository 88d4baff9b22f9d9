"""A granted lease, kept alive by a thread until its holder lets go."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import Self

from ..schemas.jobs import AllocationView, JobView
from .errors import ApiError, ClientError, Conflict, Forbidden, LeaseLost, NotFound, Unauthenticated
from .jobs import Jobs, describe_end, poll_seconds


class Lease:
    """Made by `Client.lease`. `job` is as granted, then as it ended; `lost` is set if it ends unasked."""

    def __init__(self, jobs: Jobs, job: JobView, on_lost: Callable[[LeaseLost], None] | None = None) -> None:
        self.job = job
        self.allocations: list[AllocationView] = job.allocations
        self.lost = threading.Event()
        self._jobs = jobs
        self._on_lost = on_lost
        self._loss: LeaseLost | None = None
        self._letting_go = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._keep, name=f"tenure-lease-{job.id}", daemon=True).start()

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

    def release(self) -> JobView:
        """Gives the resources back. Safe to repeat."""
        with self._lock:
            self._letting_go.set()
        self.job = self._jobs.release(self.id)
        if self.job.state not in ("completed", "stopping") and not self._loss:
            self._loss = LeaseLost(self.job.state, describe_end(self.job))
            self.lost.set()
        return self.job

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
        while job.state == "running" and not self._letting_go.is_set():
            try:
                job = self._listen_and_renew(job)
            except (Unauthenticated, Forbidden, NotFound) as refusal:
                self._lose(job, _cannot_renew(job, refusal))
                return
            except ClientError:
                # A restarted server grants a fresh ttl, so silence does not mean that the lease has ended.
                self._letting_go.wait(min(1, poll_seconds(job)))
        self._lose(job, LeaseLost(job.state, describe_end(job)))

    def _listen_and_renew(self, job: JobView) -> JobView:
        job = self._jobs.wait(job.id, timeout=poll_seconds(job))
        try:
            return self._jobs.renew(job.id) if job.ttl and job.state == "running" else job
        except Conflict:
            return self._jobs.get(job.id)

    def _lose(self, job: JobView, loss: LeaseLost) -> None:
        with self._lock:
            if self._letting_go.is_set():
                return
            self.job, self._loss = job, loss
            self.lost.set()
        if self._on_lost:
            self._on_lost(loss)


def _cannot_renew(job: JobView, refusal: ApiError) -> LeaseLost:
    return LeaseLost(refusal.code, f"Job {job.id} can no longer be renewed: {refusal.detail}")
