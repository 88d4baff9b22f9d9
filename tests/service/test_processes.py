"""`tenure serve` as a process that can be killed."""

import os
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import pytest

from support.server_process import ServerProcess, eventually

REQUESTS = 200

needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="it finds the reader in /proc")


def test_a_kill_loses_and_doubles_no_acknowledged_request(tmp_path, db):
    acknowledged = {}

    def request(number):
        return server.submit("vision", cpu=1, tier="private", name=str(number), key=f"request-{number}")

    def try_request(number):
        with suppress(OSError, HTTPException):
            acknowledged[number] = request(number)["id"]

    with ServerProcess(tmp_path, db) as server, ThreadPoolExecutor(8) as threads:
        server.node("cpu-01", cpu=64)
        server.project("vision", private={"cpu": 4})
        tries = threads.map(try_request, range(REQUESTS))
        eventually(lambda: len(acknowledged) >= 20)
        server.kill()
        list(tries)
        server.start()
        survivors = {int(job["name"]): job["id"] for job in server.items("/v1/jobs?state=live")}
        assert acknowledged.items() <= survivors.items()
        ids = [job["id"] for job in threads.map(request, range(REQUESTS))]
        assert survivors.items() <= dict(enumerate(ids)).items()
        assert sorted(ids) == list(range(1, REQUESTS + 1))
        assert len(server.items("/v1/jobs?state=running")) == 4
        assert server.used("vision")["private"] == {"cpu": 4}
        assert server.stop() == 0
    server.verify()


def living_children(parent):
    children = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, its_parent = file.read_text().rpartition(")")[2].split()[:2]
            if int(its_parent) == parent and state != "Z":
                children.append(int(file.parent.name))
    return children


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


@needs_proc
def test_allocation_goes_on_without_the_reader_which_comes_back_and_ends_with_the_server(tmp_path):
    with ServerProcess(tmp_path) as server:
        server.node("cpu-01", cpu=4)
        server.project("vision")
        (reader,) = eventually(lambda: living_children(server.process.pid))
        os.kill(reader, signal.SIGSTOP)
        try:
            job = server.submit("vision", cpu=4, key="first")
            then, released = server.position(), server.release(job)
        finally:
            os.kill(reader, signal.SIGKILL)
        assert server.items("/v1/jobs") == [released]
        assert server.get(f"/v1/projects/vision?at={then}")["used"]["shared"] == {"cpu": 4}
        assert server.get(f"/v1/projects/vison?at={then}", status=404)["code"] == "project_not_found"
        (successor,) = living_children(server.process.pid)
        server.kill()
        eventually(lambda: has_ended(successor))


def test_a_first_start_writes_a_private_admin_token_and_a_second_server_leaves_it_alone(tmp_path):
    server = ServerProcess(tmp_path)
    del server.environment["TENURE_ADMIN_TOKEN"]
    with server:
        second = subprocess.run(server.command, env=server.environment, capture_output=True, timeout=60)
        assert second.returncode == 1
        assert b"Another Tenure server" in second.stderr
        file = server.storage.data / "admin.token"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert server.get("/v1/me", token=file.read_text().strip())["role"] == "admin"
