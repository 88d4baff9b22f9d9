"""When each lease with a ttl lapses. Renewals are not events, so a new writer grants a fresh ttl."""

from sortedcontainers import SortedList

from ..domain.job import Job


class Liveness:
    def __init__(self) -> None:
        self._lapses_at: dict[int, int] = {}
        self._order: SortedList[tuple[int, int]] = SortedList()

    def renew(self, job: Job, now: int) -> None:
        if job.spec.ttl is not None and not job.is_finished:
            self.drop(job.job_id)
            self._lapses_at[job.job_id] = now + job.spec.ttl
            self._order.add((now + job.spec.ttl, job.job_id))

    def drop(self, job_id: int) -> None:
        if (lapses_at := self._lapses_at.pop(job_id, None)) is not None:
            self._order.remove((lapses_at, job_id))

    def first(self) -> tuple[int, int] | None:
        """The time and the job of the next lapse."""
        return self._order[0] if self._order else None
