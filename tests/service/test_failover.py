"""A leader that is killed, frozen or cut off is replaced, and does no harm afterwards."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from support.calls import ADMIN_TOKEN
from support.cluster import Cluster
from support.server_process import ServerProcess, eventually
from support.tcp_proxy import TcpProxy
from tenure.api import call as api_call
from tenure.api.client import Client, JobBody


def is_ready(server):
    return server.send("GET", "/readyz").status == 200


def prepare(server):
    server.node("cpu-01", cpu=4)
    server.project("vision")


def names(server):
    return [job["name"] for job in server.items("/v1/jobs?state=live")]


def test_a_frozen_leader_is_replaced_wakes_as_a_standby_and_leads_again_after_a_kill(tmp_path, postgresql):
    db = postgresql.new_database()
    with (
        ServerProcess(tmp_path / "first", db) as first,
        ServerProcess(tmp_path / "second", db) as second,
        Client([first.url, second.url], ADMIN_TOKEN, timeout=3600) as client,
        ThreadPoolExecutor() as threads,
    ):
        prepare(first)
        revoked = first.post("/v1/tokens", {"user": "ada", "role": "auditor"})
        first.process.send_signal(signal.SIGSTOP)
        try:
            passed_on = threads.submit(second.send, "PUT", "/v1/projects/speech", {})
            held = client.jobs.submit(JobBody(project="vision", resources={"cpu": 4}, name="held"))
            second.delete(f"/v1/tokens/{revoked['id']}")
            assert passed_on.result().status in (200, 503)
            late = {"project": "vision", "resources": {"cpu": 4}, "if_busy": "refuse"}
            write = threads.submit(first.send, "POST", "/v1/jobs", late)
            read = threads.submit(first.send, "GET", f"/v1/jobs/{held.id}")
            stale = threads.submit(first.send, "GET", "/v1/nodes", token=revoked["token"])
        finally:
            first.process.send_signal(signal.SIGCONT)
        assert write.result().status in (409, 503)
        assert read.result().status in (200, 503)
        assert stale.result().status in (401, 503)
        eventually(lambda: first.send("PUT", "/v1/projects/speech", {}).status == 200)
        assert (is_ready(first), is_ready(second), names(first)) == (False, True, ["held"])
        second.kill()
        client.jobs.release(held.id)
        assert (is_ready(first), names(first)) == (True, [])
    first.verify()


def test_a_leader_cut_off_halfway_through_an_append_is_replaced_and_never_ends_it(tmp_path, postgresql):
    db = postgresql.new_database()
    with (
        TcpProxy(db) as network,
        ServerProcess(tmp_path / "first", network.url) as first,
        Cluster(tmp_path / "second", db) as second,
    ):
        prepare(first)
        network.cut_at(b"never-stored")
        try:
            assert first.submit("vision", cpu=4, name="never-stored", status=503)["code"] == "database_slow"
            eventually(lambda: is_ready(second))
            assert second.submit("vision", cpu=4, name="held")["state"] == "running"
            refused = first.send("GET", "/v1/jobs?state=live")
            assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        finally:
            network.mend()
        eventually(lambda: first.send("GET", "/v1/status").status == 200)
        assert (is_ready(first), names(first)) == (False, ["held"])
        assert first.submit("vision", cpu=4)["state"] == "pending"
    second.verify()


def test_a_deposed_leader_that_is_still_busy_shows_nothing_to_a_token_revoked_since(tmp_path, postgresql):
    db, is_busy, may_end, has_answered = postgresql.new_database(), *(threading.Event() for _ in range(3))
    with (
        Cluster(tmp_path / "first", db) as first,
        Cluster(tmp_path / "second", db) as second,
        ThreadPoolExecutor() as threads,
    ):

        def slowly(requests):
            is_busy.set()
            may_end.wait(30)
            return process(requests)

        async def watched(function):
            try:
                return await call(function)
            finally:
                if getattr(function, "func", None) is api_call._ask_present:
                    has_answered.set()

        revoked = first.post("/v1/tokens", {"user": "ada", "role": "auditor"})
        process, first.runtime.writer.process = first.runtime.writer.process, slowly
        call, first.runtime.reader.call = first.runtime.reader.call, watched
        assert is_busy.wait(30)
        with psycopg.connect(db) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' "
                "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            )
        eventually(lambda: is_ready(second))
        second.delete(f"/v1/tokens/{revoked['id']}")
        stale = threads.submit(first.send, "GET", "/v1/nodes", token=revoked["token"])
        assert has_answered.wait(30)
        first.get("/healthz")
        may_end.set()
        assert stale.result().status in (401, 503)
