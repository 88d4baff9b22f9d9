"""Nothing is shown before it is durable, and a failed commit leaves only what the log holds."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

import pytest

from support.cluster import Cluster
from support.server_process import eventually
from support.tampering import execute
from tenure.api import call as api_call
from tenure.service import scheduling, store
from tenure.service.reader import Reader
from tenure.service.store import DurableStore

APPEND = DurableStore.append


def prepared(cluster):
    cluster.node("cpu-01", cpu=64)
    cluster.project("vision")
    return cluster


def await_recovery(cluster):
    eventually(lambda: cluster.send("GET", "/readyz").status == 200)


@pytest.fixture
def next_append(monkeypatch):
    """Puts a function in the place of the next append. It is given a function that does the real one."""

    def replace(function):
        def once(store, records):
            monkeypatch.setattr(DurableStore, "append", APPEND)
            function(lambda: APPEND(store, records))

        monkeypatch.setattr(DurableStore, "append", once)

    return replace


def fail(_):
    raise OSError("No space left on device")


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_retry_after_a_failed_or_doubtful_commit_takes_effect_once(any_cluster, next_append, is_stored):
    cluster = prepared(any_cluster)
    next_append(lambda append: fail(is_stored and append()))
    assert cluster.submit("vision", cpu=1, key="first", status=503)["code"] == "log_unavailable"
    cluster.project("speech")
    assert len(cluster.items("/v1/jobs")) == is_stored
    assert cluster.submit("vision", cpu=1, key="first")["id"] == 1
    assert cluster.used("vision")["shared"] == {"cpu": 1}


def test_a_server_that_cannot_rebuild_answers_nothing_from_memory(cluster, next_append, monkeypatch):
    issued = prepared(cluster).post("/v1/tokens", {"user": "ada", "role": "auditor"})
    with monkeypatch.context() as outage:
        outage.setattr(DurableStore, "recover", fail)
        next_append(fail)
        cluster.delete(f"/v1/tokens/{issued['id']}", status=503)
        cluster.get("/readyz", status=503)
        cluster.get("/v1/tokens", status=503)
        cluster.get("/v1/me", token=issued["token"], status=503)
        cluster.get("/healthz")
    await_recovery(cluster)
    assert cluster.get("/v1/me", token=issued["token"])["user"] == "ada"


def test_nobody_sees_a_change_before_it_is_durable(cluster, next_append):
    prepared(cluster)
    is_appending, may_fail = threading.Event(), threading.Event()

    def stall(append):
        is_appending.set()
        may_fail.wait(30)
        fail(append)

    next_append(stall)
    with ThreadPoolExecutor() as threads:
        write = threads.submit(cluster.submit, "vision", cpu=1, status=503)
        assert is_appending.wait(30)
        read = threads.submit(cluster.send, "GET", "/v1/jobs/1")
        assert not wait([write, read], timeout=0.1).done
        may_fail.set()
        assert write.result()["code"] == "log_unavailable"
        assert read.result().status in (404, 503)


def test_requests_that_arrive_during_a_commit_share_the_next(cluster, next_append, monkeypatch):
    prepared(cluster)
    commits = []

    def stall(append):
        eventually(lambda: len(cluster.runtime._requests) == 8)
        monkeypatch.setattr(DurableStore, "append", lambda *arguments: commits.append(APPEND(*arguments)))
        append()

    next_append(stall)
    with ThreadPoolExecutor(9) as threads:
        threads.submit(cluster.project, "speech")
        eventually(lambda: DurableStore.append is APPEND)
        replies = [
            threads.submit(cluster.submit, "vision", cpu=cpu, status=201 if cpu < 64 else 422)
            for cpu in (1, 1, 1, 999, 1, 1, 1, 1)
        ]
        assert [reply.result().get("state") for reply in replies].count("running") == 7
    assert len(commits) == 1


def cut_connections(cluster):
    execute(
        cluster.storage,
        "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()",
    )


def test_a_read_that_meets_a_lost_connection_is_told_to_retry(tmp_path, postgresql):
    with Cluster(tmp_path, postgresql.new_database()) as cluster:
        released = cluster.release(prepared(cluster).submit("vision", cpu=1))
        cluster.catch_up()
        cut_connections(cluster)
        assert cluster.job(released, status=503)["code"] == "log_unavailable"
        assert cluster.job(released) == released


def test_a_writer_that_lost_its_connection_does_not_append_behind_its_successor(
    tmp_path, postgresql, next_append
):
    db = postgresql.new_database()
    with Cluster(tmp_path / "first", db) as first, ExitStack() as later:
        prepared(first)

        def succeed_then(append):
            """While the first is in the middle of a turn, so that it cannot take the lock back."""
            cut_connections(first)
            second = later.enter_context(Cluster(tmp_path / "second", db))
            granted.append(second.submit("vision", cpu=64))
            append()

        granted = []
        next_append(succeed_then)
        first.submit("vision", cpu=64, status=503)
        later.close()
        await_recovery(first)
        assert first.items("/v1/jobs") == granted
    first.verify()


def test_reads_are_answered_from_what_is_durable_while_a_pass_takes_long(any_cluster, monkeypatch):
    cluster = prepared(any_cluster)
    cluster.submit("vision", cpu=1)
    is_planning, may_end, run_pass = threading.Event(), threading.Event(), scheduling.run_pass

    def slowly(*arguments):
        is_planning.set()
        may_end.wait(30)
        return run_pass(*arguments)

    monkeypatch.setattr(scheduling, "run_pass", slowly)
    with ThreadPoolExecutor() as threads:
        second = threads.submit(cluster.submit, "vision", cpu=2)
        assert is_planning.wait(30)
        states = [job["state"] for job in cluster.items("/v1/jobs?state=live")]
        unseen, used = cluster.send("GET", "/v1/jobs/2").status, cluster.used("vision")["shared"]
        assert not second.done()
        may_end.set()
    assert (states, unseen, used) == (["running"], 404, {"cpu": 1})
    assert cluster.used("vision")["shared"] == {"cpu": 3}


def test_a_reader_whose_tables_a_recovery_has_emptied_does_not_deny_a_finished_job(cluster, monkeypatch):
    runtime = prepared(cluster).runtime
    finished = cluster.release(cluster.submit("vision", cpu=1))
    cluster.catch_up()
    is_replaying, may_end, has_answered = (threading.Event() for _ in range(3))
    replay, call = store.replay, runtime.reader.call

    def slowly(*arguments):
        is_replaying.set()
        may_end.wait(30)
        return replay(*arguments)

    async def watched(function):
        try:
            return await call(function)
        finally:
            if getattr(function, "func", None) is api_call._ask_present:
                has_answered.set()

    monkeypatch.setattr(store, "replay", slowly)
    runtime.reader.call = watched
    execute(cluster.storage, "DROP TABLE tenure_audit_receipts", audit=True)
    cluster.submit("vision", cpu=1, key="finds-the-loss", status=503)
    assert is_replaying.wait(30)
    with ThreadPoolExecutor() as threads:
        asked = threads.submit(cluster.send, "GET", "/v1/jobs/1")
        assert has_answered.wait(30)
        cluster.get("/healthz")
        may_end.set()
    assert asked.result().json == finished


def test_a_reader_that_is_far_behind_stands_in_a_step_at_a_time(tmp_path, monkeypatch):
    with Cluster(tmp_path, snapshot_every=2) as cluster, ThreadPoolExecutor() as threads:
        runtime, strides = cluster.runtime, []
        is_appending, may_append, call = threading.Event(), threading.Event(), runtime.reader.call

        def measured(function, reader):
            before, result = reader.stored, function(reader)
            strides.append(reader.stored - before)
            return result

        async def only_when_asked(function):
            return (0, False) if function is Reader.step else await call(partial(measured, function))

        def slowly(*arguments):
            is_appending.set()
            may_append.wait(30)
            APPEND(*arguments)

        runtime.reader.call = only_when_asked
        jobs = [prepared(cluster).submit("vision", cpu=1) for _ in range(5)]
        monkeypatch.setattr(DurableStore, "append", slowly)
        threads.submit(cluster.project, "speech")
        assert is_appending.wait(30)
        listed = cluster.items("/v1/jobs?state=live")
        may_append.set()
    assert (listed, max(strides)) == (jobs, 2)
