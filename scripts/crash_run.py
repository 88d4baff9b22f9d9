"""Requests every pod of Alibaba's GPU trace over HTTP, kills the server halfway, and checks what survives.

Exits with 1 if a check fails.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import cycle
from pathlib import Path

import raw_log
from alibaba import CREDIT, WHOLE_GPU, Node, Pod, read_nodes, read_pods
from crash_checks import Books, Team, capacity_of, history_faults, promise_of
from scratch_process import Stuck
from scratch_server import TENURE, ScratchServer

from tenure.api.client import Client, ClientError, ClusterBody, JobBody, ProjectBody, Unreachable
from tenure.api.schemas.jobs import JobView
from tenure.service.errors import LogError
from tenure.service.storage import Storage

# Pods go to the projects in this rotation. Robotics asks for less than its quota, which the rest must leave.
ROTATION = ["vision", "speech", "ranking"] * 4 + ["vision", "robotics"]


def plan_teams(nodes: list[Node]) -> dict[str, Team]:
    """Quotas as percentages of the cluster, small enough that each kind of limit is reached."""
    capacity = capacity_of(nodes)
    models = [name for name, _ in capacity.most_common() if name.startswith("gpu:")][:2]

    def part(percent: int, *resources: str) -> dict[str, int]:
        return {name: capacity[name] * percent // 100 // 1000 * 1000 for name in resources}

    return {
        "vision": Team(part(20, "cpu", "memory", "gpu"), {}),
        "speech": Team(part(15, "cpu", "memory", "gpu"), part(5, "gpu")),
        "ranking": Team(part(15, "cpu", "memory", *models), {}),
        "robotics": Team(part(20, "cpu", "memory", "gpu"), {}),
    }


def cluster_body(nodes: list[Node], teams: dict[str, Team]) -> ClusterBody:
    def spell(amounts: dict[str, int]) -> dict[str, str]:
        return {name: f"{amount}{'MiB' if name == 'memory' else 'm'}" for name, amount in amounts.items()}

    return ClusterBody(
        nodes={node.name: node.body() for node in nodes},
        projects={
            name: ProjectBody(private=spell(team.private), shared_limit=spell(team.shared_limit))
            for name, team in teams.items()
        },
    )


class Requesters:
    """Concurrent clients that keep every reply. A pod's name is its idempotency key."""

    def __init__(self, pods: list[Pod], clients: int) -> None:
        self.replies: list[JobView] = []
        self.unanswered: list[str] = []
        self._project_of = dict(zip((pod.name for pod in pods), cycle(ROTATION)))
        self._clients = clients

    def request(self, client: Client, pods: list[Pod], victim: ScratchServer | None = None) -> None:
        """Stops early if given a `victim`, which it kills after the first few replies."""
        enough = len(self.replies) + min(2 * self._clients, len(pods) // 4)
        killed = threading.Event()

        def request_one(pod: Pod) -> None:
            if killed.is_set():
                return
            try:
                self.replies.append(client.jobs.submit(self._body(pod), idempotency_key=pod.name))
            except Unreachable:
                if not killed.is_set():
                    raise
                self.unanswered.append(pod.name)

        with ThreadPoolExecutor(self._clients) as threads:
            requests = [threads.submit(request_one, pod) for pod in pods]
            if victim:
                while len(self.replies) < enough and not requests[-1].done():
                    time.sleep(0.001)
                # The worst moment: requests are stored, and their replies are not yet sent.
                with raw_log.just_after_a_commit(victim.storage):
                    killed.set()
                    victim.end(signal.SIGKILL)
            for request in requests:
                request.result()

    def _body(self, pod: Pod) -> JobBody:
        project = self._project_of[pod.name]
        return JobBody(
            project=project, name=pod.name, resources=pod.resources(), constraints=pod.constraints()
        )


class Report:
    def __init__(self) -> None:
        self.failed = False

    def check(self, claim: str, faults: Iterable[str]) -> None:
        found = list(faults)
        self.failed |= bool(found)
        print(f"{'FAIL' if found else 'ok  '}  {claim}", *found[:10], sep="\n        ", flush=True)

    def expect(self, claim: str, holds: bool, seen: object = "") -> None:
        self.check(claim, [] if holds else [str(seen)])


def whole_state(client: Client, at: int | datetime | None = None) -> dict[str, object]:
    return {
        "jobs": list(client.jobs.list(at=at)),
        "nodes": list(client.nodes.list(at=at)),
        "projects": list(client.projects.list(at=at)),
        "pool": client.pool.get(at=at),
    }


def differences(expected: dict[str, object], found: dict[str, object]) -> Iterator[str]:
    return (f"the {part} differ" for part in expected if expected[part] != found[part])


def crash_and_resume(
    server: ScratchServer, cluster: ClusterBody, pods: list[Pod], clients: int, report: Report
) -> list[JobView]:
    client, requesters, half = server.start(), Requesters(pods, clients), len(pods) // 2
    client.apply(cluster)
    began = time.monotonic()
    requesters.request(client, pods[:half])
    print(f"First half: {half:,} requests, {half / (time.monotonic() - began):,.0f} a second")
    halfway, status = whole_state(client), client.status()
    report.expect("halfway, there is a job for each request", len(halfway["jobs"]) == half)

    requesters.request(client, pods[half:], victim=server)
    began = time.monotonic()
    client = server.start()
    restart_seconds, position = time.monotonic() - began, client.status().position
    survivors, answered = list(client.jobs.list()), len(requesters.replies)
    print(
        f"SIGKILL after {answered:,} replies; {len(requesters.unanswered)} requests got no answer, and "
        f"{len(survivors) - answered} of those had been stored\n"
        f"Restart: {restart_seconds:.1f} s for {position:,} events"
    )
    report.expect("requests were in flight at the kill", bool(requesters.unanswered))
    report.check("every reply survived the kill", history_faults(requesters.replies, survivors))

    # Some that were answered go again too, as they would from a client that crashed with the server.
    rest, began = pods[half - half // 20 :], time.monotonic()
    requesters.request(client, rest)
    print(f"Resumed: {len(rest):,} requests, {len(rest) / (time.monotonic() - began):,.0f} a second")
    jobs = list(client.jobs.list())
    report.check("no acknowledged request was lost or doubled", history_faults(requesters.replies, jobs))
    report.expect("each pod is one job", sorted(job.name for job in jobs) == sorted(pod.name for pod in pods))
    for at in (status.position, status.time):
        report.check(f"at={at} shows the halfway state", differences(halfway, whole_state(client, at)))
    return jobs


def check_books(books: Books, teams: dict[str, Team], report: Report) -> None:
    def gpus(used: Counter[str], bounds: dict[str, int]) -> str:
        bound = f" of {bounds['gpu'] // WHOLE_GPU:,}" if "gpu" in bounds else ""
        return f"{used['gpu'] / WHOLE_GPU:,.2f}{bound}"

    for name, team in teams.items():
        private, shared = (
            gpus(books.private[name], promise_of(team)),
            gpus(books.shared[name], team.shared_limit),
        )
        print(f"  {name:9} GPUs: private {private}, shared {shared}")
    print(f"  {'the pool':9} GPUs: {gpus(books.pool_use(), books.pool_size(teams))}")
    report.check("no node or GPU device is over-committed", books.node_faults())
    report.check("no quota, shared limit or pool is over-committed", books.quota_faults(teams))


def check_verify(storage: Storage, report: Report) -> None:
    def verify(url: str) -> tuple[int, dict[str, object]]:
        command = [TENURE, "verify", "--json", "--data", storage.data, "--db", url]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, json.loads(done.stdout)

    status, intact = verify(storage.url.render_as_string(hide_password=False))
    report.expect(f"tenure verify passes on {intact.get('events', 0):,} events", status == 0, intact)
    if status:
        return
    position = intact["events"] // 2
    with raw_log.copy_of(storage) as copy:
        raw_log.change_one_byte(copy, position)
        status, damage = verify(copy.render_as_string(hide_password=False))
    claim = f"with one byte of a copy changed, it fails at position {position}"
    report.expect(claim, (status, damage.get("position")) == (1, position), damage)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds nodes.csv and pods-default.csv")
    parser.add_argument("--db", metavar="URL", help="an empty database; default: SQLite in a scratch folder")
    parser.add_argument("--clients", metavar="N", type=int, default=32, help="default: 32")
    options = parser.parse_args()
    nodes, pods = read_nodes(options.folder / "nodes.csv"), read_pods(options.folder / "pods-default.csv")
    teams, report = plan_teams(nodes), Report()
    print(f"{CREDIT}: {len(nodes):,} nodes, {sum(node.gpus for node in nodes):,} GPUs, {len(pods):,} pods")
    with tempfile.TemporaryDirectory(prefix="tenure-crash-run-") as folder:
        server = ScratchServer(Path(folder), options.db)
        storage = server.storage
        if not raw_log.is_empty(storage):
            raise SystemExit(f"{storage} already holds a log. Give an empty database.")
        try:
            jobs = crash_and_resume(server, cluster_body(nodes, teams), pods, options.clients, report)
        finally:
            server.end(signal.SIGTERM)
        outcomes = Counter(job.reason.code if job.reason else job.state for job in jobs)
        print("Jobs:", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
        report.expect("some jobs run and some wait at a limit", 0 < outcomes["running"] < len(jobs))
        check_books(Books(nodes, pods, jobs), teams, report)
        check_verify(storage, report)
    return int(report.failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ClientError, LogError, Stuck) as error:
        sys.exit(f"Error: {error}")
