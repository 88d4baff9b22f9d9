"""Times questions about history, over HTTP, on a copy of a log that `tenure simulate --data` made."""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import cycle
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from scratch_server import ScratchServer

from tenure.api.client import Client, JobBody
from tenure.cli.offline import progress_bar
from tenure.domain.token import Role
from tenure.projections.audit import Audit
from tenure.service.log import Log
from tenure.service.reader import Reader
from tenure.service.recovery import prepare_audit
from tenure.service.storage import Storage

Question = Callable[[], object]

ALLOCATING_CLIENTS = 4
ROUNDS = 5


def copy_and_fold(log: Path, storage: Storage) -> int:
    """Returns the number of events."""
    if not storage.file.exists():
        storage.create()
        for name in ("log.db", "log.db-wal"):
            if (log / name).exists():
                shutil.copyfile(log / name, storage.data / name)
    with closing(Log(storage)) as events:
        prepare_audit(events, Audit(storage.audit_engine()))
        head = events.head()
    with closing(Reader(storage)) as reader, progress_bar("Folding") as show:
        began, cpu, first = time.perf_counter(), time.process_time(), reader.stored
        reader.catch_up(head, lambda done: show("Folding", done, head))
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        # A server on a copy of a real log would act on that cluster's clouds.
        if any(token.role is Role.ADMIN for token in reader.state.tokens.values()):
            raise SystemExit("A server has used this log. Give one that `tenure simulate --data` made.")
    print(
        f"Folded {head - first:,} events in {seconds:.0f} s ({cpu:.0f} s of CPU, {(head - first) / cpu:,.0f} "
        f"a CPU second) into {storage.audit_files()[0].stat().st_size >> 20:,} MiB of audit tables."
    )
    return head


class Questions:
    """Each is about a random job, project or moment of the log."""

    def __init__(self, client: Client, head: int) -> None:
        self._client, self._head, self._random = client, head, random.Random(1)
        self._last_job = next(client.jobs.list(order="desc", limit=1, at=head)).id
        self._began = client.jobs.get(1).submitted_at

    def stories(self, count: int) -> Iterator[Question]:
        for _ in range(count):
            yield partial(self._client.history.story, "job", self._job())

    def pages(self, count: int) -> Iterator[Question]:
        for _ in range(count // 8):
            job = self._client.jobs.get(self._job())
            node = job.allocations[0].node if job.allocations else None
            for filters in (
                {"job": job.id},
                {"project": job.project},
                {"user": job.user, "type": "job.ended", "order": "desc"},
                {"project": job.project, "since": job.submitted_at},
                {"actor": "scheduler", "type": "job", "until": job.submitted_at, "order": "desc"},
                {"node": node, "project": job.project},
                {"node": node, "type": "node"},
                # Both are common, and they seldom meet.
                {"project": job.project, "user": self._client.jobs.get(self._job()).user},
            ):
                yield partial(list, self._client.events.list(limit=100, **filters))

    def moments(self, count: int) -> Iterator[Question]:
        for _ in range(count):
            yield partial(self._client.status, at=self._random.randint(1, self._head))

    def whys(self, count: int) -> Iterator[Question]:
        for _ in range(count):
            job = self._client.jobs.get(self._job())
            halfway = job.submitted_at + ((job.started_at or job.submitted_at) - job.submitted_at) / 2
            yield partial(self._client.jobs.why, job.id, at=halfway)

    def usages(self, count: int) -> Iterator[Question]:
        year = {"since": self._began, "until": self._began + timedelta(days=365), "zone": "America/New_York"}
        for _ in range(count // 4):
            for by in ("project", "project,user,month", "project,day", "node,tier,day"):
                yield partial(self._client.history.usage, by=[by], **year)

    def _job(self) -> int:
        return self._random.randint(1, self._last_job)


def server_cpu_seconds() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure(title: str, questions: list[Question], target_ms: int) -> bool:
    cpu, times = server_cpu_seconds(), []
    with progress_bar(title) as show:
        for question in questions:
            began = time.perf_counter()
            question()
            times.append((time.perf_counter() - began) * 1000)
            show(title, len(times), len(questions))
    cpu_ms = (server_cpu_seconds() - cpu) * 1000 / len(times)
    is_met = max(times) < target_ms
    print(
        f"{'ok  ' if is_met else 'MISS'}  {title}: median {median(times):.1f} ms, "
        f"slowest {max(times):.1f} ms of {len(times)}; {cpu_ms:.1f} ms of the server's CPU each; "
        f"target {target_ms} ms",
        flush=True,
    )
    return is_met


def ask_heavily(url: str, token: str, head: int, going: Event, asked: Synchronized) -> None:
    """In a process of its own, so that it does not share a GIL with the clients that are timed."""
    questions = Questions(Client(url, token), head)
    for usage in cycle(list(questions.usages(4))):
        for question in (usage, *questions.moments(1)):
            going.wait()
            question()
            asked.value += 1


def allocate_for(client: Client, project: str, seconds: float) -> list[float]:
    def allocate(_: int) -> list[float]:
        times, end = [], time.perf_counter() + seconds
        while (began := time.perf_counter()) < end:
            job = client.jobs.submit(JobBody(project=project, resources={"cpu": 1}, if_busy="refuse"))
            times.append((time.perf_counter() - began) * 1000)
            client.jobs.release(job.id)
        return times

    with ThreadPoolExecutor(ALLOCATING_CLIENTS) as threads:
        return [one for times in threads.map(allocate, range(ALLOCATING_CLIENTS)) for one in times]


def measure_allocations(client: Client, token: str, head: int, seconds: float) -> bool:
    """Quiet and heavy rounds take turns, so that other load on the machine falls on both alike."""
    processes, project = multiprocessing.get_context("spawn"), client.jobs.get(1).project
    going, asked = processes.Event(), processes.Value("i")
    asker = processes.Process(target=ask_heavily, args=(client.url, token, head, going, asked), daemon=True)
    asker.start()
    quiet, heavy = [], []
    allocate_for(client, project, seconds / 2)
    for _ in range(ROUNDS):
        quiet += allocate_for(client, project, seconds)
        going.set()
        heavy += allocate_for(client, project, seconds)
        going.clear()
        # This waits its turn behind the question that is being answered.
        client.history.story("job", 1)
    was_asking = asker.is_alive() and asked.value > 0
    asker.terminate()
    alone, beside = (sorted(times)[len(times) * 99 // 100] for times in (quiet, heavy))
    is_met = was_asking and beside <= 2 * alone
    print(
        f"{'ok  ' if is_met else 'MISS'}  p99 of an allocation: {alone:.1f} ms of {len(quiet):,} alone, "
        f"{beside:.1f} ms of {len(heavy):,} beside {asked.value} heavy queries; "
        f"{beside / alone:.2f} times; target 2"
    )
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="the folder of the log, which is only read")
    parser.add_argument("--seconds", type=float, default=4, help="the length of a round of allocations")
    options = parser.parse_args()
    if not (options.log / "log.db").is_file():
        parser.error(f"There is no log.db in {options.log}.")
    with TemporaryDirectory() as folder:
        server = ScratchServer(Path(folder))
        run(server, copy_and_fold(options.log, server.storage), options.seconds)


def run(server: ScratchServer, head: int, seconds: float) -> None:
    try:
        client = server.start()
        questions = Questions(client, head)
        results = [
            measure("a job's story", list(questions.stories(200)), 50),
            measure("a filtered page of 100 events", list(questions.pages(200)), 50),
            measure("status --at", list(questions.moments(40)), 1000),
            measure("why --at", list(questions.whys(20)), 1000),
            measure("a year's usage", list(questions.usages(12)), 1000),
            measure_allocations(client, server.token, head, seconds),
        ]
    finally:
        server.end(signal.SIGTERM)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
