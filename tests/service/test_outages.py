"""A database that is down, full or slow, and an order to stop."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from support.cluster import Cluster
from support.server_process import ServerProcess, eventually
from tenure.service import store

JOB = {"project": "vision", "resources": {"cpu": 1}}


def prepare(server):
    server.node("cpu-01", cpu=64)
    server.project("vision")


def assert_told_to_retry(reply):
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")


def assert_resumes_with_one_job(server):
    eventually(lambda: server.send("POST", "/v1/jobs", JOB, key="once").status != 503)
    assert [job["state"] for job in server.items("/v1/jobs?state=live")] == ["running"]


@contextmanager
def log_held_up(db):
    """Appends wait until the block ends. It yields a function that says whether one is waiting."""
    with psycopg.connect(db) as holder:
        holder.execute("LOCK tenure_events IN SHARE MODE")
        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'tenure_events'::regclass"
        yield lambda: holder.execute(waiting).fetchone()


def test_service_resumes_when_the_database_comes_back(tmp_path, postgresql):
    db = postgresql.new_database()
    name = db.rpartition("/")[2]
    with Cluster(tmp_path, db) as cluster:
        prepare(cluster)
        postgresql.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgresql.execute(
            f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        assert_told_to_retry(cluster.send("POST", "/v1/jobs", JOB, key="once"))
        for path in ("/readyz", "/v1/status", "/v1/jobs", "/v1/events"):
            assert_told_to_retry(cluster.send("GET", path))
        postgresql.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert_resumes_with_one_job(cluster)
    cluster.verify()


def test_a_slow_commit_is_refused_as_unknown_and_its_retry_takes_effect_once(
    tmp_path, postgresql, monkeypatch
):
    db = postgresql.new_database()
    with Cluster(tmp_path, db) as cluster:
        prepare(cluster)
        with log_held_up(db), monkeypatch.context() as impatience:
            impatience.setattr(store, "_PATIENCE_SECONDS", 0)
            assert_told_to_retry(cluster.send("POST", "/v1/jobs", JOB, key="once"))
            assert_told_to_retry(cluster.send("GET", "/v1/status"))
        assert_resumes_with_one_job(cluster)
    cluster.verify()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits the size of another process's files")
def test_service_resumes_when_a_full_disk_has_room_again(tmp_path):
    with ServerProcess(tmp_path) as server:
        prepare(server)
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
        for _ in range(3):
            assert_told_to_retry(server.send("POST", "/v1/jobs", JOB, key="once"))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert_resumes_with_one_job(server)
    server.verify()


def test_sigterm_finishes_what_was_taken_and_sends_waiters_home(tmp_path, postgresql):
    def refuses_connections():
        try:
            server.send("GET", "/healthz")
        except OSError:
            return True
        return False

    db = postgresql.new_database()
    with ServerProcess(tmp_path, db) as server, ThreadPoolExecutor() as threads:
        prepare(server)
        server.submit("vision", cpu=63)
        waiter = threads.submit(server.send, "POST", "/v1/jobs?wait=1h", JOB | {"resources": {"cpu": 64}})
        eventually(lambda: len(server.items("/v1/jobs?state=live")) == 2)
        with log_held_up(db) as is_waiting:
            write = threads.submit(server.send, "PUT", "/v1/projects/speech", {})
            eventually(is_waiting)
            server.process.terminate()
            eventually(refuses_connections)
        assert (write.result().status, waiter.result().json["state"]) == (200, "pending")
        assert server.process.wait(60) == 0


def impatient_server(folder, db):
    server = ServerProcess(folder, db)
    launch = "from tenure.api import stopping; stopping.DRAIN_SECONDS = 0.2; from tenure.cli.main import main"
    server.command[:1] = [sys.executable, "-P", "-c", f"{launch}; import sys; main(sys.argv[1:])"]
    return server


def test_sigterm_does_not_wait_for_ever_on_a_stalled_commit(tmp_path, postgresql, capfd):
    db = postgresql.new_database()
    with impatient_server(tmp_path, db) as server, ThreadPoolExecutor() as threads:
        prepare(server)
        with log_held_up(db) as is_waiting:
            write = threads.submit(server.send, "POST", "/v1/jobs", JOB, key="once")
            eventually(is_waiting)
            assert server.stop() == 1
        assert write.exception() or write.result().status == 503
    assert "Still waiting for the database" in capfd.readouterr().err
    with Cluster(tmp_path / "next", db) as cluster:
        assert_resumes_with_one_job(cluster)


def test_sigterm_ends_a_server_that_is_stalled_at_its_start(tmp_path, postgresql):
    db = postgresql.new_database()
    with Cluster(tmp_path / "first", db):
        server = impatient_server(tmp_path, db)
    with log_held_up(db) as is_waiting, subprocess.Popen(server.command, env=server.environment) as process:
        try:
            eventually(is_waiting)
            process.terminate()
            assert process.wait(60) == 1
        finally:
            process.kill()


def test_the_log_is_synced_before_the_reply_is_sent(tmp_path):
    """Killing a process cannot show this, since the kernel keeps what was only written."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("strace is not installed")
    server, trace = ServerProcess(tmp_path), tmp_path / "trace"
    calls = "trace=pwrite64,write,writev,sendto,sendmsg,fsync,fdatasync"
    server.command[:0] = ["strace", "-f", "--seccomp-bpf", "-y", "-s", "5000", "-e", calls, "-o", trace]
    with server:
        (traced,) = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
        try:
            prepare(server)
            for number in range(5):
                server.submit("vision", cpu=1, name=f"traced-{number}")
        finally:
            os.kill(int(traced), signal.SIGTERM)
            server.process.wait(60)
    steps = list(log_writes_syncs_and_sends(trace.read_text()))
    for number in range(5):
        about = [kind for kind, text in steps if kind == "sync" or f"traced-{number}" in text]
        assert "sync" in about[about.index("write") : about.index("send")]


def log_writes_syncs_and_sends(trace):
    """A sync counts when it has returned, and a send as soon as it begins."""
    syncing = set()
    for line in trace.splitlines():
        thread, call = line.split(maxsplit=1)
        if re.match(r"f(data)?sync\(\d+<.*/log\.db-wal>", call):
            syncing.add(thread)
        if thread in syncing and call.endswith("= 0"):
            syncing.remove(thread)
            yield "sync", call
        elif re.match(r"pwrite64\(\d+<.*/log\.db-wal>", call):
            yield "write", call
        elif re.match(r"\w+\(\d+<(socket|TCP)", call):
            yield "send", call
