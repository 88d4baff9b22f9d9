"""Kills, freezes and starves real servers under load, and checks that no write is lost or doubled.

It needs Linux, and PostgreSQL's programs. Exits with 1 if a check fails or there is too little traffic.
"""

import argparse
import math
import os
import random
import secrets
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from chaos_clients import PROJECT, Clients
from scratch_postgresql import ScratchPostgresql
from scratch_process import Stuck, await_that
from scratch_server import ScratchServer

from tenure.api.client import Client, ClientError, ClusterBody, NodeBody, ProjectBody, Unavailable
from tenure.service.errors import LogError
from tenure.service.verification import verify

FULL_DISK_SECONDS = 2


class Run:
    """One database, its servers and their clients. A fault returns how long writes were held up."""

    def __init__(
        self, folder: Path, has_postgresql: bool, options: argparse.Namespace, ends: ExitStack
    ) -> None:
        self.options, self.token = options, secrets.token_urlsafe(32)
        self.database = ScratchPostgresql(folder / "postgresql") if has_postgresql else None
        db = self.database and self.database.url
        if self.database:
            ends.callback(self.database.end, signal.SIGQUIT)
            self.database.start()
        names = ("first", "second") if has_postgresql else ("only",)
        self.servers = [ScratchServer(folder / name, db, self.token) for name in names]
        for server in self.servers:
            ends.callback(server.end, signal.SIGKILL)
        self.servers[0].start()
        urls = [server.url for server in self.servers]
        self.admin = Client(urls, self.token)
        # Fewer GPUs than clients, so that each is fought over.
        node = NodeBody(resources={"gpu": max(1, options.clients // 4)})
        self.admin.apply(ClusterBody(nodes={"gpu-01": node}, projects={PROJECT: ProjectBody()}))
        self.clients = Clients(urls, self.token, options.clients, options.pause)
        self.history = self.clients.history
        ends.callback(self.clients.finish)

    def repeat(self, title: str, times: int, fault: Callable[[], float]) -> None:
        seconds, stop_at = [], time.monotonic() + 60 * self.options.minutes
        for _ in range(times):
            self._await_traffic()
            seconds.append(fault())
            if self.history.faults or time.monotonic() > stop_at:
                break
        if seconds:
            summary = f"a median of {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s"
            print(f"  {len(seconds)} x {title}: writes were taken again after {summary}")
            print("    " + " ".join(f"{one:.2f}" for one in seconds), flush=True)

    def kill(self) -> float:
        began = time.monotonic()
        self.servers[0].end(signal.SIGKILL)
        self.servers[0].start()
        return self._await_write(self.servers[0]) - began

    def fail_over(self) -> float:
        leader, standby = self._roles()
        began = time.monotonic()
        leader.end(signal.SIGKILL)
        await_that(standby.leads, "the standby to take over")
        seconds = self._await_write(standby) - began
        leader.start()
        return seconds

    def freeze(self) -> float:
        leader, standby = self._roles()
        began = time.monotonic()
        leader.send(signal.SIGSTOP)
        await_that(standby.leads, "the standby to take over")
        seconds = self._await_write(standby) - began
        # It wakes to old requests, and to a log that has gone on without it.
        self._await_traffic()
        leader.send(signal.SIGCONT)
        if leader.leads():
            self.history.faults.append("a deposed leader said that it leads")
        return seconds

    def restart_database(self) -> float:
        began = time.monotonic()
        self.database.restart_immediately()
        return self._await_write(self.servers[0]) - began

    def fill_disk(self) -> float:
        """Counts from when there is room again."""
        owner, refused = self.database or self.servers[0], self.history.refused
        owner.limit_files("0")
        full_at = time.monotonic()
        await_that(lambda: self.history.refused > refused, "a 503 from the full disk")
        time.sleep(FULL_DISK_SECONDS)
        if self.history.newest_write_at > full_at:
            self.history.faults.append("a write was acknowledged while nothing could be stored")
        began = time.monotonic()
        if self.database:
            # PostgreSQL shuts down when it cannot write its own log.
            self.database.restart_immediately()
        else:
            owner.limit_files("unlimited")
        return self._await_write(self.servers[0]) - began

    def final_faults(self) -> Iterator[str]:
        self._await_traffic()
        await_that(self.clients.finish, "the clients to finish")
        yield from self.history.final_faults(self.admin.jobs.list())
        if any((used := self.admin.projects.get(PROJECT).used).shared.values()):
            yield f"everything was released, yet the project is charged {used}"
        for server in self.servers:
            server.end(signal.SIGTERM)
        verify(self.servers[0].storage)

    def _roles(self) -> list[ScratchServer]:
        await_that(lambda: any(server.leads() for server in self.servers), "a leader")
        return self.servers if self.servers[0].leads() else self.servers[::-1]

    def _await_traffic(self) -> None:
        """A fault that meets no traffic shows nothing."""
        wanted = self.history.writes + self.options.writes
        await_that(lambda: self.history.writes >= wanted, f"{self.options.writes} writes: too little traffic")
        time.sleep(random.uniform(0, 0.1))

    def _await_write(self, server: ScratchServer) -> float:
        def is_taken() -> bool:
            with suppress(Unavailable):
                return bool(client.projects.put("probe", ProjectBody(shared_limit={"cpu": cpu})))
            return False

        cpu = f"{random.randrange(1, 10**6)}m"
        with Client(server.url, self.token, retry_for=0) as client:
            await_that(is_taken, "service to resume")
        return time.monotonic()


def run_on(database: str, options: argparse.Namespace) -> list[str]:
    print(f"{database}, with {options.clients} clients", flush=True)
    with ExitStack() as ends:
        folder = Path(ends.enter_context(tempfile.TemporaryDirectory(prefix="tenure-chaos-")))
        run, began = Run(folder, database == "postgresql", options, ends), time.monotonic()
        history = run.history
        try:
            run.repeat("SIGKILL and restart of a lone server", options.kills, run.kill)
            if run.database:
                run.servers[1].start()
                run.repeat("failover from a killed leader", options.failovers, run.fail_over)
                run.repeat("failover from a frozen leader", options.freezes, run.freeze)
                run.repeat("immediate restart of PostgreSQL", options.restarts, run.restart_database)
            run.repeat("full disk", options.full_disks, run.fill_disk)
            history.faults += list(run.final_faults())
        except (Stuck, ClientError, LogError) as error:
            history.faults.append(str(error))
        print(
            f"  {history.writes:,} writes acknowledged and {history.reads:,} reads checked in "
            f"{time.monotonic() - began:.0f} s; {history.unknown:,} tries had an unknown outcome; "
            f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
        )
        for server in run.servers if history.faults else ():
            if messages := server.messages():
                print(f"The last words of {server.url}:\n{messages[-3000:]}")
    return history.faults


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=("sqlite", "postgresql"), help="one database instead of both")
    for name, default, meaning in (
        ("kills", 100, "SIGKILLs of a lone server, on each database"),
        ("failovers", 20, "SIGKILLs of a leader that has a standby"),
        ("freezes", 10, "SIGSTOPs of a leader that has a standby"),
        ("restarts", 10, "immediate restarts of PostgreSQL"),
        ("full-disks", 3, "times that no file can be written, on each database"),
        ("clients", 32, "checking clients"),
        ("writes", 64, "writes that must be acknowledged between two faults"),
    ):
        parser.add_argument(f"--{name}", type=int, default=default, help=meaning)
    parser.add_argument(
        "--pause", type=float, default=0.02, help="seconds that a client holds a job, and rests"
    )
    parser.add_argument(
        "--minutes", type=float, default=math.inf, help="the most time for each kind of fault"
    )
    options = parser.parse_args()
    if min(options.clients, options.writes) < 1 or options.pause < 0:
        parser.error("--clients and --writes must be at least 1, and --pause at least 0")
    # Ends the servers too, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    databases = [options.only] if options.only else ["sqlite", "postgresql"]
    faults = [fault for database in databases for fault in run_on(database, options)]
    for fault in faults[:20]:
        print(f"FAILED: {fault}")
    if faults:
        raise SystemExit(1)
    print("No acknowledged write was lost or doubled, no read was stale, and the log verifies.")


if __name__ == "__main__":
    main()
