"""Jobs that have left memory are looked up beside the event loop, never on it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenure.service import lookups
from tenure.service.store import DurableStore

JOB = {"project": "vision", "resources": {"cpu": 1}}


@pytest.fixture
def cluster(cluster):
    """Job 1 and the array of jobs 2 to 4 have left memory, but for job 4, which runs."""
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision")
    cluster.post("/v1/jobs", JOB, key="first")
    cluster.post("/v1/arrays", {"job": JOB, "indexes": "1-3"}, key="array")
    for job_id in (1, 2, 3):
        cluster.release(job_id)
    cluster.catch_up()
    assert cluster.inspect(lambda state: list(state.jobs)) == [4]
    return cluster


def before_each_lookup(monkeypatch, action):
    def wrap(look_up):
        return lambda *arguments: action() or look_up(*arguments)

    for name in ("job", "array_states", "jobs"):
        monkeypatch.setattr(DurableStore, name, wrap(getattr(DurableStore, name)))


def test_no_route_asks_the_database_on_the_loop(cluster, monkeypatch):
    threads, loop = set(), cluster.inspect(lambda _: threading.get_ident())
    before_each_lookup(monkeypatch, lambda: threads.add(threading.get_ident()))
    for job in (
        cluster.job(1),
        cluster.get("/v1/jobs/1?wait=1m&until=finished"),
        cluster.get("/v1/jobs/1/output"),
        cluster.release(1),
        cluster.post("/v1/jobs", JOB, key="first"),
    ):
        assert job["state"] == "completed"
    assert cluster.get("/v1/jobs/1/environment") == {"environment": None}
    repeated = cluster.post("/v1/arrays", {"job": JOB, "indexes": "1-3"}, key="array")
    assert cluster.get("/v1/arrays/2")["jobs"] == repeated["jobs"] == {"running": 1, "completed": 2}
    assert cluster.get("/v1/arrays/1", status=404)["code"] == "array_not_found"
    assert threads
    assert loop not in threads


def test_while_a_lookup_waits_work_goes_on_and_no_job_is_counted_twice_or_lost(cluster, monkeypatch):
    is_asked, may_answer, array_states = threading.Event(), threading.Event(), DurableStore.array_states

    def slowly(*arguments):
        is_asked.set()
        assert may_answer.wait(30)
        return array_states(*arguments)

    monkeypatch.setattr(DurableStore, "array_states", slowly)
    with ThreadPoolExecutor() as threads:
        array = threads.submit(cluster.get, "/v1/arrays/2")
        assert is_asked.wait(30)
        cluster.release(4)
        cluster.catch_up()
        may_answer.set()
    assert array.result()["jobs"] == {"running": 1, "completed": 2}


@pytest.mark.parametrize(
    ("bound", "code"), [("_PATIENCE_SECONDS", "history_unavailable"), ("_UNDER_WAY", "overloaded")]
)
def test_a_lookup_that_is_too_slow_or_one_too_many_is_told_to_retry(cluster, monkeypatch, bound, code):
    may_answer = threading.Event()
    with monkeypatch.context() as trouble:
        trouble.setattr(lookups, bound, 0)
        before_each_lookup(trouble, lambda: may_answer.wait(30) and None)
        reply = cluster.send("GET", "/v1/jobs/1")
        may_answer.set()
    assert (reply.status, reply.json["code"], reply.headers["Retry-After"]) == (503, code, "1")
    assert cluster.states(1) == ["completed"]
