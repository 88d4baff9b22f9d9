"""Clients that take and release GPUs, and hold every answer against what they were told before."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count

from tenure.api.client import Client, ClientError, JobBody, Unavailable, Unreachable
from tenure.api.schemas.jobs import JobView

PROJECT = "chaos"

_PROGRESS = {"pending": 0, "running": 1}
_ENDED = 2
_RETRY_SECONDS = 0.2


class History:
    """What the clients were told. A job's name is the idempotency key of its submission."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.last_seen: dict[str, JobView] = {}
        self.writes = self.reads = self.unknown = self.refused = 0
        # When the newest of the acknowledged writes was sent.
        self.newest_write_at = 0.0
        self._holders: dict[int, int] = {}
        self._lock = threading.Lock()

    def note_answer(self, name: str, job: JobView, write_sent_at: float | None = None) -> None:
        with self._lock:
            if write_sent_at is None:
                self.reads += 1
            else:
                self.writes, self.newest_write_at = self.writes + 1, max(self.newest_write_at, write_sent_at)
            self.faults += _contradictions(name, self.last_seen.get(name), job)
            self.last_seen[name] = job
            for device in _devices(job) if job.state == "running" else ():
                if (holder := self._holders.setdefault(device, job.id)) != job.id:
                    self.faults.append(f"GPU {device} was granted to job {job.id} while job {holder} held it")

    def note_letting_go(self, job_id: int) -> None:
        """Before the release is sent: from then on its GPU may rightly go to another."""
        with self._lock:
            self._holders = {device: holder for device, holder in self._holders.items() if holder != job_id}

    def note_unknown(self, error: ClientError) -> None:
        with self._lock:
            self.unknown += 1
            self.refused += isinstance(error, Unavailable)

    def final_faults(self, jobs: Iterable[JobView]) -> Iterator[str]:
        """Every request was repeated until it was answered, so each must have exactly one job."""
        jobs_named: dict[str | None, list[JobView]] = defaultdict(list)
        for job in jobs:
            jobs_named[job.name].append(job)
        for name, seen in self.last_seen.items():
            found = jobs_named.pop(name, [])
            if not found:
                yield f"{name}, acknowledged as job {seen.id}, was lost"
            elif len(found) > 1:
                yield f"{name} was doubled: it is jobs {[job.id for job in found]}"
            else:
                yield from _contradictions(name, seen, found[0])
        for name in jobs_named:
            yield f"{name} exists, though it was never acknowledged"


class Clients:
    """Each writes through the failover of the real client, and reads from any server, standbys included."""

    def __init__(self, urls: list[str], token: str, number: int, pause_seconds: float) -> None:
        self.history = History()
        self._urls, self._token, self._pause_seconds = urls, token, pause_seconds
        self._should_finish = threading.Event()
        self._threads = [
            threading.Thread(target=self._work, args=(one,), daemon=True) for one in range(number)
        ]
        for thread in self._threads:
            thread.start()

    def finish(self) -> bool:
        """Lets each release what it holds, and says whether all have."""
        self._should_finish.set()
        return not any(thread.is_alive() for thread in self._threads)

    def _work(self, number: int) -> None:
        chance = random.Random(number)
        writer, *readers = (
            Client(chance.sample(self._urls, len(self._urls)), self._token, timeout=10, retry_for=0)
            for _ in range(3)
        )
        for turn in count():
            if self._should_finish.wait(chance.uniform(0, 2 * self._pause_seconds)):
                return
            name = f"client-{number}-{turn}"
            try:
                self._take_and_release(name, writer, chance.choice(readers))
            except Exception as error:
                self.history.faults.append(f"{name} met {error!r}")
            if turn % 10 == 0:
                # A client stays with the server that answered, and none would go back to one that had failed.
                readers.pop(0).close()
                urls = chance.sample(self._urls, len(self._urls))
                readers.append(Client(urls, self._token, timeout=10, retry_for=0))

    def _take_and_release(self, name: str, writer: Client, reader: Client) -> None:
        body = JobBody(project=PROJECT, resources={"gpu": 1}, name=name)
        job = self._ask(name, partial(writer.jobs.submit, body, idempotency_key=name), is_write=True)
        self._ask(name, partial(reader.jobs.get, job.id), is_write=False)
        time.sleep(self._pause_seconds)
        self.history.note_letting_go(job.id)
        release = partial(writer.jobs.release, job.id, idempotency_key=f"release-{name}")
        if self._ask(name, release, is_write=True).state in _PROGRESS:
            self.history.faults.append(f"job {job.id} lives on after its release")
        self._ask(name, partial(reader.jobs.get, job.id), is_write=False)

    def _ask(self, name: str, call: Callable[[], JobView], *, is_write: bool) -> JobView:
        """No answer, or a 503, leaves the outcome unknown. Only the same request again can settle it."""
        first_sent_at = time.monotonic()
        while True:
            try:
                job = call()
            except (Unreachable, Unavailable) as error:
                self.history.note_unknown(error)
                time.sleep(_RETRY_SECONDS)
            else:
                self.history.note_answer(name, job, first_sent_at if is_write else None)
                return job


def _contradictions(name: str, before: JobView | None, now: JobView) -> Iterator[str]:
    if now.name != name or (before and before.id != now.id):
        yield f"{name} was {f'job {before.id}' if before else 'new'}, and is now job {now.id}, {now.name}"
    elif before:
        was, has = (_PROGRESS.get(job.state, _ENDED) for job in (before, now))
        if has < was or (has == was and (before.state, _devices(before)) != (now.state, _devices(now))):
            yield f"job {now.id} was {before.state} {_devices(before)}, then {now.state} {_devices(now)}"


def _devices(job: JobView) -> list[int]:
    return [gpu.index for allocation in job.allocations for gpu in allocation.gpus]
