"""One project cannot starve the rest of the API."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from support.cluster import Cluster
from support.server_process import eventually
from tenure.domain.errors import Unavailable
from tenure.service import side_store, turns
from tenure.service.reader import Reader
from tenure.service.request_queue import Bounds, RequestQueue
from tenure.service.side_tables import SideTables
from tenure.service.store import DurableStore

CROWD = ["ada", "bo", "cy", "di"]


def furnish(cluster):
    cluster.node("cpu-01", cpu=64)
    cluster.project("vision", members=CROWD)
    cluster.project("speech", members=["eve"])
    return {user: cluster.token(user) for user in (*CROWD, "eve")}


@contextmanager
def writer_held_up(cluster, monkeypatch):
    """Yields a function that makes a call, and returns its future once it is queued."""
    is_appending, may_append, append = threading.Event(), threading.Event(), DurableStore.append

    def slowly(*arguments):
        is_appending.set()
        may_append.wait(30)
        append(*arguments)

    def queue(call, *arguments, **options):
        before, future = cluster.runtime.queued, threads.submit(call, *arguments, **options)
        eventually(lambda: cluster.runtime.queued > before)
        return future

    monkeypatch.setattr(DurableStore, "append", slowly)
    with ThreadPoolExecutor(10) as threads:
        threads.submit(cluster.project, "other")
        assert is_appending.wait(30)
        try:
            yield queue
        finally:
            may_append.set()


def assert_shed(reply):
    assert (reply.status, reply.json["code"], reply.headers["Retry-After"]) == (503, "overloaded", "1")


def job_in(project):
    return {"project": project, "resources": {"cpu": 1}}


def test_one_users_flood_is_shed_while_a_colleague_is_served(cluster, monkeypatch):
    tokens = furnish(cluster)
    cluster.runtime._requests = RequestQueue(Bounds(in_all=100, for_a_user=3))
    with writer_held_up(cluster, monkeypatch) as queue:
        jobs = [queue(cluster.submit, "vision", cpu=1, token=tokens[user]) for user in ["ada"] * 3 + ["bo"]]
        assert_shed(cluster.send("POST", "/v1/jobs", job_in("vision"), token=tokens["ada"]))
    assert [job.result()["id"] for job in jobs] == [1, 3, 4, 2]


def test_a_project_has_one_turn_and_one_bound_however_many_users_it_has(cluster, monkeypatch):
    tokens = furnish(cluster)
    held = cluster.submit("vision", cpu=1, token=tokens["di"])
    cluster.runtime._requests = RequestQueue(Bounds(in_all=8, for_a_user=8))
    with writer_held_up(cluster, monkeypatch) as queue:
        crowd = [queue(cluster.submit, "vision", cpu=1, token=tokens[user]) for user in CROWD]
        for path, body in [
            ("/v1/jobs", job_in("vision")),
            ("/v1/arrays", {"job": job_in("vision"), "indexes": "1-2"}),
            (f"/v1/jobs/{held['id']}/renew", None),
        ]:
            assert_shed(cluster.send("POST", path, body, token=tokens["di"]))
        other = queue(cluster.submit, "speech", cpu=1, token=tokens["eve"])
    assert [job.result()["id"] for job in (*crowd, other)] == [2, 4, 5, 6, 3]


def test_naming_another_project_uses_up_none_of_its_places(cluster, monkeypatch):
    tokens = furnish(cluster)
    cluster.runtime._requests = RequestQueue(Bounds(in_all=8, for_a_user=8))
    with writer_held_up(cluster, monkeypatch) as queue:
        for user in CROWD:
            queue(cluster.send, "POST", "/v1/jobs", job_in("speech"), token=tokens[user])
        assert_shed(cluster.send("POST", "/v1/jobs", job_in("nowhere"), token=tokens["ada"]))
        member = queue(cluster.submit, "speech", cpu=1, token=tokens["eve"])
    assert member.result()["state"] == "running"


def test_projects_that_keep_flooding_stay_within_the_bound_and_leave_room():
    queue = RequestQueue(Bounds(in_all=600, for_a_user=600))
    for _ in range(30):
        queue.take(50)
        for party in "abcde":
            with suppress(Unavailable):
                for number in range(600):
                    queue.put(party, str(number), party)
        assert len(queue) <= 600
    for _ in range(40):
        queue.put("newcomer", "eve", "newcomer")
    assert sorted(queue.take(6)) == [*"abcde", "newcomer"]


def test_questions_for_the_reader_are_shed_by_project_and_allocation_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("tenure.service.runtime.FOR_THE_READER", Bounds(in_all=6, for_a_user=6))
    with Cluster(tmp_path) as cluster, ThreadPoolExecutor(6) as threads:
        tokens, runtime, may_answer = furnish(cluster), cluster.runtime, threading.Event()
        call, asked = runtime.reader.call, []

        async def slowly(function):
            if function is not Reader.step:
                asked.append(function)
                await asyncio.to_thread(may_answer.wait, 30)
            return await call(function)

        def ask(user):
            return threads.submit(cluster.send, "GET", "/v1/jobs", token=tokens[user])

        runtime.reader.call = slowly
        ask("ada")
        eventually(lambda: asked)
        for user in CROWD[:3]:
            ask(user)
        eventually(lambda: len(runtime.reader_turns) == 3)
        assert_shed(ask("di").result())
        other = ask("eve")
        eventually(lambda: len(runtime.reader_turns) == 4)
        assert cluster.submit("vision", cpu=1, token=tokens["di"])["state"] == "running"
        may_answer.set()
        assert other.result().status == 200


def test_environments_are_stored_in_turn_by_project(tmp_path, monkeypatch):
    stored, may_store, put = [], threading.Event(), SideTables.put_environment

    def slowly(tables, key, variables):
        stored.append(variables["USER"])
        may_store.wait(30)
        put(tables, key, variables)

    def count(self, *arguments):
        queued.append(arguments)
        return take(self, *arguments)

    queued, take = [], turns.Turns.take
    monkeypatch.setattr(side_store, "_STORED_AT_ONCE", 1)
    monkeypatch.setattr(SideTables, "put_environment", slowly)
    monkeypatch.setattr(turns.Turns, "take", count)
    with Cluster(tmp_path) as cluster, ThreadPoolExecutor(5) as threads:
        for user, token in furnish(cluster).items():
            job = job_in("speech" if user == "eve" else "vision")
            job |= {"command": ["true"], "environment": {"USER": user}}
            threads.submit(cluster.post, "/v1/jobs", job, token=token)
            eventually(lambda user=user: stored and queued[-1][1] == user)
        may_store.set()
    assert stored == ["ada", "bo", "eve", "cy", "di"]


def test_work_is_not_begun_for_a_caller_who_has_gone_or_waited_too_long(monkeypatch):
    async def run():
        async def work(name):
            begun.append(name)
            await may_end.wait()
            return name

        async def queue(name):
            task = asyncio.create_task(line.take("vision", "ada", partial(work, name)))
            await asyncio.sleep(0)
            return task

        line, may_end = turns.Turns(Bounds(in_all=100, for_a_user=100)), asyncio.Event()
        first, gone, last = [await queue(name) for name in ("first", "gone", "last")]
        first.cancel()
        gone.cancel()
        monkeypatch.setattr(turns, "_PATIENCE_SECONDS", 0)
        with pytest.raises(Unavailable, match="Too many requests"):
            await (await queue("late"))
        assert begun == ["first"]
        may_end.set()
        return await last

    begun = []
    assert (asyncio.run(run()), begun) == ("last", ["first", "last"])
