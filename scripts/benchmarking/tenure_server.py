"""A real `tenure serve`, with four projects that have quotas, and two members in each."""

import signal
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from scratch_postgresql import ScratchPostgresql
from scratch_process import await_that
from scratch_server import ScratchServer

from tenure.api.client import Client
from tenure.api.schemas.cluster import ClusterBody, NodeBody, ProjectBody
from tenure.api.schemas.queues import QueueBody, SchedulerBody
from tenure.api.schemas.tokens import TokenBody

from .checks import NODE_CPUS, NODE_GIB, check_allocations, expect
from .load import Clients, Reply, encode

PROJECTS = ("vision", "speech", "robotics", "genomics")
MEMBERS = [(project, f"{project}-{number}") for number in (1, 2) for project in PROJECTS]

# Small enough that most work goes to the shared pool, and so through fair share.
_JOBS_FOR_A_PRIVATE_NODE = 320
_SMALL_JOB = {"resources": {"cpu": 1, "memory": "1GiB"}, "time_limit": "4h"}


def nodes_worth(count: int) -> dict[str, int | str]:
    return {"cpu": count * NODE_CPUS, "memory": f"{count * NODE_GIB}GiB"}


class TenureServer(ScratchServer):
    """`program` may start the server as a child of its own."""

    def __init__(self, folder: Path, program: Sequence[object], database: ScratchPostgresql | None) -> None:
        super().__init__(folder, database and database.url)
        self.program, self._database = program, database
        self.admin = Client(self.url, self.token, timeout=600, retry_for=0)
        self.tokens: list[str] = []

    def launch(self) -> None:
        self._launch(self._command(), self.variables, lambda: True)

    def readiness_request(self) -> bytes:
        return encode("GET", "/readyz")

    def furnish(self, nodes: int, jobs: int) -> None:
        private = nodes_worth(max(1, min(jobs // _JOBS_FOR_A_PRIVATE_NODE, nodes // 16)))
        projects = {
            name: ProjectBody(
                private=private,
                shared_limit=nodes_worth(nodes),
                share=share,
                members=[user for project, user in MEMBERS if project == name],
            )
            for share, name in enumerate(PROJECTS, 1)
        }
        cluster = ClusterBody(
            nodes={f"n{number}": NodeBody(resources=nodes_worth(1)) for number in range(nodes)},
            projects=projects,
            queues={"default": QueueBody(order="fair-share")},
            scheduler=SchedulerBody(backfill="easy"),
        )
        self.admin.apply(cluster)
        bodies = (TokenBody(user=user, role="member") for _, user in MEMBERS)
        self.tokens = [self.admin.tokens.create(body).token for body in bodies]
        self.await_audit()

    def request(self, member: int, method: str, path: str, body: object = None) -> bytes:
        """Members take turns, so any number names one."""
        return encode(method, path, body, self.tokens[member % len(MEMBERS)])

    def admin_request(self, method: str, path: str) -> bytes:
        return encode(method, path, token=self.token)

    def job_request(self, number: int, **fields: object) -> bytes:
        return self.request(number, "POST", "/v1/jobs", _job(number, fields))

    def array_request(
        self, number: int, size: int, max_running: int | None = None, **fields: object
    ) -> bytes:
        body = {"job": _job(number, fields), "indexes": f"0-{size - 1}", "max_running": max_running}
        return self.request(number, "POST", "/v1/arrays", body)

    def await_placed(self, clients: Clients, replies: list[Reply], total: int) -> float:
        waits = [
            self.request(0, "GET", f"/v1/{'arrays' if 'size' in one else 'jobs'}/{one['id']}?wait=10m")
            for one in map(Reply.json, replies)
            if one["state"] != "running" or one.get("jobs", {}).get("pending")
        ]
        awaited = clients.send(waits)
        expect("waits that ended with no start", sum(one.json()["state"] != "running" for one in awaited), 0)
        return max(reply.received_at for reply in replies + awaited)

    def check(self, running: int, pending: int = 0) -> None:
        """Each running job has one allocation."""
        states = Counter(self.admin.status().jobs)
        expect("running and pending jobs", (states["running"], states["pending"]), (running, pending))
        held = (one for job in self.admin.jobs.list(state="running") for one in job.allocations)
        check_allocations(
            ((one.node, one.resources["cpu"], one.resources["memory"] / 2**30) for one in held), running
        )
        self.await_audit()

    def await_audit(self, position: int | None = None) -> None:
        """Until the audit tables have come that far, or else to the log's present end."""
        position = position or self.admin.history.progress().head
        await_that(lambda: self.admin.history.progress().position >= position, "the audit tables")

    def processes(self) -> dict[str, list[psutil.Process]]:
        family = _family(self.pid)
        found = {
            "server": [one for one in family if _has_word(one, "serve")][-1:],
            "reader": [one for one in family if _has_word(one, "tenure.service.reader_process")],
        }
        return found | ({"database": _family(self._database.pid)} if self._database else {})

    def end(self, number: signal.Signals) -> None:
        """Only the server gets the signal, so that a profiler around it can write what it saw."""
        self.admin.close()
        if self.is_running:
            for server in self.processes()["server"]:
                server.send_signal(number)
            self._process.wait()


def _job(number: int, fields: dict[str, object]) -> dict[str, object]:
    return {"project": MEMBERS[number % len(MEMBERS)][0], "name": f"j{number}", **_SMALL_JOB, **fields}


def _family(pid: int) -> list[psutil.Process]:
    return [first := psutil.Process(pid), *first.children(recursive=True)]


def _has_word(process: psutil.Process, word: str) -> bool:
    with suppress(psutil.NoSuchProcess):
        return word in process.cmdline()
    return False
