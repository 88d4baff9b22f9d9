"""Tenure with every node busy, and many jobs waiting."""

import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from .checks import NODE_CPUS, NODE_GIB, expect
from .figures import Figure
from .load import Clients, Reply
from .tenure_server import MEMBERS, TenureServer, nodes_worth
from .trial import CLIENTS, Trial, megabytes

RELEASE_MEDIAN = Figure("100,000 waiting on 10,000 full nodes: release to next start, p50", "ms")
RELEASE_TAIL = Figure("100,000 waiting: release to next start, p99", "ms", bound=20)
QUEUE_MEMORY = {
    "server": Figure("100,000 waiting: memory of the server", "MB", bound=500),
    "reader": Figure("100,000 waiting: memory of the reader", "MB", bound=500),
}

_LIMITS_MINUTES = range(60, 24 * 60)
_JOBS_IN_AN_ARRAY = 100
_PROBE_SECONDS = 0.02


def plan(trial: Trial) -> None:
    _plan(trial, "`conservative` plan of 10,000 jobs", wide_every=None)


def plan_wide(trial: Trial) -> None:
    _plan(trial, "`conservative` plan, 1% 256 nodes wide", wide_every=100)


def deep_queue(trial: Trial) -> None:
    nodes, arrays, draw = trial.nodes(10_000), trial.scaled(1000), random.Random(1)
    waiting, releases = arrays * _JOBS_IN_AN_ARRAY, min(nodes, max(2, trial.scaled(500)))
    with trial.cluster(nodes, nodes) as server:
        running = _occupy(server, nodes, nodes_worth(1), draw)
        with Clients(server.port, CLIENTS) as clients:
            whole = ({"resources": nodes_worth(1), "time_limit": _limit(draw)} for _ in range(arrays))
            clients.send([server.array_request(n, _JOBS_IN_AN_ARRAY, **job) for n, job in enumerate(whole)])
        server.await_audit()
        head = server.admin.status().position
        chosen = draw.sample(list(enumerate(running)), releases)
        requests = [server.request(member, "POST", f"/v1/jobs/{job}/release") for member, job in chosen]
        with Clients(server.port) as client, trial.metered(server):
            times = [reply.seconds * 1000 for reply in client.send(requests)]
        _check_starts_came_with_ends(server, head, releases)
        server.await_audit()
        memory = megabytes(server)
        server.check(nodes, waiting - releases)
    trial.record(RELEASE_MEDIAN, median(times))
    trial.record(RELEASE_TAIL, quantiles(times, n=100, method="inclusive")[-1])
    for part, figure in QUEUE_MEMORY.items():
        trial.record(figure, memory[part])


def _plan(trial: Trial, title: str, wide_every: int | None) -> None:
    """Promises are worked out only on demand: by the reader for `why`, and by the writer once a job fits."""
    nodes, jobs, draw = trial.nodes(1000), trial.scaled(10_000), random.Random(1)
    widths = [
        min(256, nodes // 2) if wide_every and number % wide_every == 0 else draw.randint(1, 8)
        for number in range(jobs)
    ]
    with trial.cluster(nodes, nodes) as server:
        # One CPU of each node is left for a job to backfill on.
        _occupy(server, nodes, {"cpu": NODE_CPUS - 1, "memory": f"{NODE_GIB - 4}GiB"}, draw)
        last = _queue_up(server, widths, draw)
        server.admin.scheduler.patch({"enabled": True, "backfill": "conservative", "backfill_depth": jobs})
        server.await_audit()
        # The reader's first `why` imports its code. That of a running job plans nothing.
        server.admin.jobs.why(1)
        why, beside_why = _probed(trial, server, server.request(0, "GET", f"/v1/jobs/{last}/why"))
        expect("jobs planned ahead of the last", why.json()["jobs_ahead"], jobs - 1)
        expect("the last job has a planned start", why.json()["estimated_start"] is not None, True)
        expect("promised starts", _promised_starts(server), jobs)
        # It is last in line, so it may start only once all the others have their promises.
        backfill = server.job_request(0, tier="shared", priority=0, time_limit="10m")
        small, beside_pass = _probed(trial, server, backfill)
        expect("the job that backfills", small.json()["state"], "running")
        server.check(nodes + 1, jobs)
    for cause, reply, slowest in (("`why` of the last", why, beside_why), ("a backfill", small, beside_pass)):
        trial.record(Figure(f"{title}, for {cause}", "s", bound=2), reply.seconds)
        for kind, seconds in slowest.items():
            trial.record(Figure(f"{title}, for {cause}: slowest {kind} meanwhile", "ms"), seconds * 1000)


def _occupy(server: TenureServer, nodes: int, resources: dict[str, object], draw: random.Random) -> list[int]:
    """Starts a job on each node. Returns their ids, in the order of the members who submitted them."""
    requests = [server.job_request(n, resources=resources, time_limit=_limit(draw)) for n in range(nodes)]
    with Clients(server.port, CLIENTS) as clients:
        jobs = [reply.json() for reply in clients.send(requests)]
    expect("busy nodes", sum(job["state"] == "running" for job in jobs), nodes)
    return [job["id"] for job in jobs]


def _queue_up(server: TenureServer, widths: list[int], draw: random.Random) -> int:
    """Leaves the scheduler off, which shortens the set-up. Returns the job that is last in any order."""
    server.admin.scheduler.patch({"enabled": False})
    fields = [{"resources": nodes_worth(1), "count": width, "time_limit": _limit(draw)} for width in widths]
    fields[-1] |= {"priority": 1, "tier": "shared"}
    requests = [server.job_request(number, **job) for number, job in enumerate(fields)]
    with Clients(server.port, CLIENTS) as clients:
        return clients.send(requests)[-1].json()["id"]


def _limit(draw: random.Random) -> str:
    return f"{draw.choice(_LIMITS_MINUTES)}m"


def _probed(trial: Trial, server: TenureServer, request: bytes) -> tuple[Reply, dict[str, float]]:
    """Its reply, and the seconds of the slowest read and write that other clients made meanwhile."""
    is_over = threading.Event()

    def probe(request: bytes) -> float:
        with Clients(server.port) as client:
            times = [client.call(request).seconds]
            while not is_over.wait(_PROBE_SECONDS):
                times.append(client.call(request).seconds)
        return max(times)

    # Renewing goes through the writer, but emits no event, so it causes no plan of its own.
    job = next(server.admin.jobs.list(user=MEMBERS[0][1], state="running", limit=1)).id
    probes = {
        "read": server.request(0, "GET", f"/v1/jobs/{job}"),
        "write": server.request(0, "POST", f"/v1/jobs/{job}/renew"),
    }
    with Clients(server.port) as client, ThreadPoolExecutor(2) as threads, trial.metered(server):
        probing = {kind: threads.submit(probe, one) for kind, one in probes.items()}
        try:
            reply = client.call(request)
        finally:
            is_over.set()
    return reply, {kind: slowest.result() for kind, slowest in probing.items()}


def _promised_starts(server: TenureServer) -> int:
    """Only the web page of the schedule counts them."""
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    form = urlencode({"token": server.tokens[0], "next": "/schedule"}).encode()
    with browser.open(f"{server.url}/sign-in", form) as page:
        return int(re.search(r"Promised starts <small>([\d,]+)", page.read().decode())[1].replace(",", ""))


def _check_starts_came_with_ends(server: TenureServer, after: int, releases: int) -> None:
    """A commit's events share one time. So a release's reply shows that the next start is durable too."""
    events = list(server.admin.events.list(after=after))
    ends, starts = (
        Counter(event.time for event in events if event.type == kind) for kind in ("job.ended", "job.started")
    )
    expect("releases that started a job in the same commit", (ends & starts).total(), releases)
