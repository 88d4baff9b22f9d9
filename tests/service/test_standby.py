"""A second server on one PostgreSQL: what it answers itself, and what it passes on to the leader."""

import gzip
import json
import subprocess
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from support.cluster import Cluster
from support.scripted_agent import ScriptedAgent
from support.server_process import ServerProcess, eventually
from tenure.api.forwarding import Forwarding
from tenure.service import store


@pytest.fixture
def database(postgresql):
    return postgresql.new_database()


@pytest.fixture
def leader(tmp_path, database):
    with Cluster(tmp_path / "leader", database, snapshot_every=10) as leader:
        leader.node("cpu-01", cpu=4)
        leader.project("vision")
        yield leader
    leader.verify()


@pytest.fixture
def standby(tmp_path, database, leader):
    with Cluster(tmp_path / "standby", database, snapshot_every=10) as standby:
        yield standby


def is_ready(server):
    return server.send("GET", "/readyz").status == 200


def test_a_standby_itself_answers_reads_with_every_acknowledged_write(leader, standby, monkeypatch):
    monkeypatch.delattr(Forwarding, "_forward")
    assert (is_ready(leader), is_ready(standby)) == (True, False)
    for _ in range(5):
        job = leader.submit("vision", cpu=1)
        assert standby.job(job) == job
        released = leader.release(job)
        assert standby.job(job) == released
        issued = leader.post("/v1/tokens", {"user": "ada", "role": "auditor"})
        standby.get("/v1/nodes", token=issued["token"])
        leader.delete(f"/v1/tokens/{issued['id']}")
        standby.get("/v1/nodes", token=issued["token"], status=401)


def test_two_readers_take_turns_at_the_audit_tables_and_agree(leader, standby):
    for number in range(12):
        job = leader.submit("vision", cpu=2)
        then, released = leader.position(), leader.release(job)
        for server in [(standby, leader), (leader,), (standby,), ()][number % 4]:
            assert server.items("/v1/jobs")[-1] == released
            assert server.get(f"/v1/projects/vision?at={then}")["used"]["shared"] == {"cpu": 2}
    assert standby.events() == leader.events()
    assert standby.items("/v1/jobs") == leader.items("/v1/jobs")


def test_writes_and_waits_are_passed_on(leader, standby):
    first = standby.submit("vision", cpu=4, key="first")
    assert leader.submit("vision", cpu=4, key="first") == first
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(standby.submit, "vision", cpu=4, wait="1m")
        eventually(lambda: leader.runtime.watchers)
        standby.release(first)
        assert waiting.result()["state"] == "running"


JOB = json.dumps({"project": "vision", "resources": {"cpu": 99}}).encode()


def test_a_standby_refuses_bad_requests_in_the_leaders_words(leader, standby):
    for path, body, options in [
        ("/v1/jobs", JOB, {"token": None}),
        ("/v1/jobs?reason=a%26b%20%C3%A9", JOB, {}),
        ("/v1/jobs", gzip.compress(JOB), {"headers": {"Content-Encoding": "gzip"}}),
        ("/v1/jobs", JOB, {"headers": {"Content-Encoding": "gzip"}}),
        ("/v1/jobs", b" " * (2 << 20), {}),
        ("/v1/jobs", JOB, {"key": "caf\xe9 x"}),
        ("/v1/nodes/a%2Fb%ff/drain", None, {}),
    ]:
        direct, passed_on = (server.send("POST", path, body, **options) for server in (leader, standby))
        assert 400 <= direct.status < 500
        assert (passed_on.status, passed_on.json["code"]) == (direct.status, direct.json["code"])


def test_a_standby_takes_over_warm_with_history_output_and_keys(leader, standby, monkeypatch):
    def printed():
        return b"".join(b64decode(chunk["data"]) for chunk in standby.items(f"/v1/jobs/{job['id']}/output"))

    ended = leader.release(leader.submit("vision", cpu=1, key="ended"))
    agent = ScriptedAgent(standby, "cpu-02")
    job = standby.submit("vision", cpu=1, command=["echo"])
    agent.start_all()
    agent.print(job, b"before ")
    assert printed() == b"before "
    leader.catch_up()
    history = standby.events()
    monkeypatch.setattr(store, "load_snapshot", None)
    leader.stop()
    eventually(lambda: is_ready(standby))
    agent.print(job, b"after", offset=7)
    agent.exit(job)
    assert (printed(), standby.states(job)) == (b"before after", ["completed"])
    assert standby.submit("vision", cpu=1, key="ended") == ended
    assert standby.events()[: len(history)] == history


def test_of_servers_that_start_at_once_on_an_empty_database_one_leads_and_all_serve(tmp_path, database):
    def start_and_use(name):
        server = running.enter_context(Cluster(tmp_path / name, database))
        assert server.get("/v1/me")["role"] == "admin"
        return server

    with ExitStack() as running, ThreadPoolExecutor() as threads:
        servers = list(threads.map(start_and_use, "abc"))
        assert sorted(map(is_ready, servers)) == [False, False, True]
        assert len(servers[0].items("/v1/tokens")) == 1


def test_a_frozen_servers_hold_on_the_audit_tables_is_broken(leader, database):
    with psycopg.connect(database, application_name="tenure") as frozen:
        frozen.execute("UPDATE tenure_audit_cursor SET position = position")
        released = leader.release(leader.submit("vision", cpu=1))
        assert eventually(lambda: leader.send("GET", "/v1/jobs").json.get("items")) == [released]
        with pytest.raises(psycopg.OperationalError):
            frozen.commit()


def test_a_standby_refuses_to_run_the_local_node(tmp_path, database, leader):
    server = ServerProcess(tmp_path, database)
    ran = subprocess.run(
        [*server.command, "--local"], env=server.environment, capture_output=True, timeout=60
    )
    assert (ran.returncode, b"Traceback" in ran.stderr) == (1, False)
    assert b"--local" in ran.stderr
