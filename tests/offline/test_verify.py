"""`tenure verify` and `tenure rebuild`. Every fault here is planted with a true chain."""

import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cluster import Cluster
from support.logs import place_of, random_log, rewrite, rows_of
from support.server_process import ServerProcess
from support.tampering import execute
from tenure.service import scheduling
from tenure.service.storage import Storage
from tenure.service.verification import verify


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Job 1 has 2 CPUs of its quota, job 2 a GPU, job 3 is evicted for job 4, and job 5 would not wait."""
    with Cluster(tmp_path_factory.mktemp("data"), snapshot_every=5) as cluster:
        for name in ("a", "b"):
            cluster.node(name, cpu=4, gpu=1)
        cluster.project("vision", private={"cpu": 2})
        cluster.submit("vision", cpu=2, tier="private")
        cluster.submit("vision", cpu=2, gpu=1, tier="shared")
        cluster.submit("vision", cpu=4, tier="shared", preemptible=True, priority=10)
        cluster.submit("vision", cpu=3, tier="shared")
        cluster.submit("vision", cpu=1, gpu=1, tier="shared", if_busy="refuse")
        assert cluster.states(1, 2, 3, 4, 5) == ["running", "running", "evicted", "running", "running"]
        cluster.catch_up()
    return cluster.storage.data


@pytest.fixture
def data(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


@pytest.fixture
def complaint(tenure, data):
    return lambda *options: json.loads(tenure("verify", "--data", data, "--json", *options, status=1).out)


def position_of(data, topic, job_id):
    rows = rows_of(Storage.locate(data))
    return next(row.position for row in rows if (row.topic, row.stream) == (f"{topic}.v1", f"job:{job_id}"))


def change(data, kind, whose, **fields):
    """Sets fields of the events of one kind and object: in `after`, in `spec`, or in the event itself."""

    def edit(topic, stored):
        event = stored["data"]
        if topic == kind and next(iter(event.values())) == whose:
            event.get("after", event.get("spec", event)).update(fields)

    rewrite(data, edit)


def test_a_sound_log_passes_with_its_caches_and_decisions(tenure, data):
    verified = json.loads(tenure("verify", "--data", data, "--decisions", "--json").out)
    assert verified["audit_position"] == verified["events"]
    assert verified["snapshots"] > 1
    assert verified["passes"] == 5


@pytest.mark.parametrize(
    ("kind", "whose", "fields", "job", "words"),
    [
        ("node.configured", "b", {"resources": {"cpu": 3000, "gpu": 1000}}, 3, "more of cpu than node b"),
        ("project.configured", "vision", {"private": {"cpu": 1000}}, 1, "past its private cpu"),
        ("project.configured", "vision", {"shared_limit": {"cpu": 5000}}, 3, "past its shared cpu"),
        ("project.configured", "vision", {"private": {"cpu": 3000}}, 3, "than the shared pool"),
        ("node.configured", "a", {"owner": "speech"}, 1, "which speech owns"),
        ("job.started", 2, {"allocations": [{"node": "a", "gpus": [1]}]}, 2, "more of GPU 1"),
        ("job.started", 2, {"allocations": [{"node": "c", "gpus": [0]}]}, 2, "which is gone"),
        ("job.submitted", 1, {"count": 2}, 1, "1 of its 2 allocations"),
    ],
)
def test_a_start_that_broke_a_promise_is_named(data, complaint, kind, whose, fields, job, words):
    change(data, kind, whose, **fields)
    found = complaint()
    assert found["position"] == position_of(data, "job.started", job)
    assert words in found["detail"]


def test_an_eviction_of_work_that_was_not_preemptible_is_named(data, complaint):
    change(data, "job.submitted", 3, preemptible=False)
    assert complaint()["position"] == position_of(data, "job.ended", 3)


def test_a_lawful_start_that_the_scheduler_would_not_make_fails_only_the_decisions(tenure, data, complaint):
    change(data, "job.started", 4, time_limit=60_000_000)
    tenure("verify", "--data", data)
    found = complaint("--decisions")
    assert found["position"] == position_of(data, "job.started", 4)
    assert "time_limit 60000000, and the pass now decides None" in found["detail"]


def test_an_eviction_that_the_scheduler_would_not_make_is_found(data, complaint):
    change(data, "job.submitted", 3, priority=50)
    found = complaint("--decisions")
    assert found["position"] == position_of(data, "job.ended", 3)
    assert "decides no such thing" in found["detail"]


def test_a_start_that_a_faulty_scheduler_left_out_is_found(tenure, tmp_path, monkeypatch):
    carry_out = scheduling.carry_out

    def forgetful(transaction, plan):
        del plan.starts[1:]
        carry_out(transaction, plan)

    with monkeypatch.context() as patch, Cluster(tmp_path) as cluster:
        patch.setattr(scheduling, "carry_out", forgetful)
        cluster.node("a", cpu=4)
        cluster.project("vision")
        cluster.post("/v1/arrays", {"job": {"project": "vision", "resources": {"cpu": 1}}, "indexes": "1-2"})
    assert (
        "goes on to job.started of job:2" in tenure("verify", "--data", tmp_path, "--decisions", status=1).err
    )


def test_passes_of_another_scheduler_version_are_counted_and_not_compared(tenure, data):
    change(data, "job.started", 4, time_limit=60_000_000)
    rewrite(data, lambda _, stored: stored["cause"].update(scheduler_version=1))
    assert "5 by version 1" in tenure("verify", "--data", data, "--decisions").out


@pytest.mark.parametrize("seed", [0, 5, 29])
def test_the_decisions_of_a_random_history_are_made_again(tmp_path, seed):
    random_log(tmp_path, seed, 120)
    assert verify(Storage.locate(tmp_path), decisions=True).passes > 10


def test_decisions_verify_beside_a_live_server_under_concurrent_load(tmp_path):
    def work(server, worker):
        for turn in range(25):
            body = {"project": "lab", "resources": {"cpu": 1 + turn % 3}, "priority": 10 * worker}
            body |= {"preemptible": True, "time_limit": 0.2, "if_busy": "queue" if turn % 4 else "refuse"}
            reply = server.send("POST", "/v1/jobs", body)
            assert reply.status in (201, 202, 409)
            if turn % 2 and reply.status != 409:
                server.release(reply.json)

    with ServerProcess(tmp_path) as server, ThreadPoolExecutor(6) as pool:
        server.node("a", cpu=8)
        server.project("lab", private={"cpu": 2})
        workers = [pool.submit(work, server, worker) for worker in range(6)]
        while not all(worker.done() for worker in workers):
            verify(server.storage, decisions=True)
        for worker in workers:
            worker.result()
        assert verify(server.storage, decisions=True).passes > 20


def test_a_noted_head_is_found_after_the_log_has_grown(tenure, data):
    noted = verify(Storage.locate(data))
    with Cluster(data) as cluster:
        cluster.project("speech")
    for head in (noted.head_hash.upper(), f"{noted.events}:{noted.head_hash}"):
        assert f"found at position {noted.events}" in tenure("verify", "--data", data, "--head", head).out
    assert "is not a head" in tenure("verify", "--data", data, "--head", "abc", status=1).err


@pytest.mark.parametrize("position", ["", "0:"])
def test_a_head_of_zeros_vouches_for_no_log(tenure, data, position):
    assert "proves nothing" in tenure("verify", "--data", data, "--head", position + "0" * 64, status=1).err


@pytest.mark.parametrize("command", ["verify", "rebuild", "replay", "export", "backup copy", "token recover"])
def test_a_command_on_the_default_log_says_that_it_ignores_the_chosen_server(
    tenure, tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("TENURE_URL", raising=False)
    assert "TENURE_URL" not in tenure(*command.split(), status=1).err
    monkeypatch.setenv("TENURE_URL", "http://127.0.0.1:1")
    assert f"log in {tmp_path}/tenure/data, whatever TENURE_URL" in tenure(*command.split(), status=1).err
    assert "TENURE_URL" not in tenure(*command.split(), "--data", "other", status=1).err


def test_a_log_that_was_cut_short_is_caught_by_its_caches_or_a_noted_head(tenure, data, complaint):
    noted, cut_at = verify(storage := Storage.locate(data)), position_of(data, "job.submitted", 5)
    execute(storage, f"DELETE FROM tenure_events WHERE position >= {cut_at}")
    assert complaint()["position"] == cut_at
    tenure("rebuild", "--data", data)
    tenure("verify", "--data", data)
    assert "cut short" in complaint("--head", noted.head_hash)["detail"]
    assert complaint("--head", f"{noted.events}:{noted.head_hash}")["position"] == cut_at


def test_a_log_that_was_rewritten_is_caught_only_by_a_noted_head(tenure, data, complaint):
    noted = verify(Storage.locate(data))
    change(data, "job.submitted", 1, user="someone else")
    tenure("verify", "--data", data)
    assert "rewritten" in complaint("--head", f"{noted.events}:{noted.head_hash}")["detail"]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("UPDATE tenure_audit_jobs SET project = 'speech'", "tenure_audit_jobs has rows that differ"),
        (f"UPDATE tenure_audit_snapshots SET state = x'{zlib.compress(b'other').hex()}'", "snapshot differs"),
        ("UPDATE tenure_audit_snapshots SET state = x'00'", "snapshot cannot be read"),
        ("UPDATE tenure_audit_cursor SET hash = x'00'", "another event"),
    ],
)
def test_a_wrong_cache_is_found_and_rebuilt(tenure, data, complaint, statement, words):
    execute(Storage.locate(data), statement, audit=True)
    assert words in complaint()["detail"]
    tenure("rebuild", "--data", data)
    assert "match the log" in tenure("verify", "--data", data).out


def test_a_torn_audit_file_is_rebuilt_and_an_absent_one_is_no_fault(tenure, data, complaint):
    (data / "audit.db").unlink()
    assert "not filled yet" in tenure("verify", "--data", data).out
    assert not (data / "audit.db").exists()
    (data / "audit.db").write_text("no database\n" * 100)
    assert "tenure rebuild" in complaint()["detail"]
    tenure("rebuild", "--data", data)
    tenure("verify", "--data", data)


def test_rebuild_waits_for_the_server_to_stop(tenure, any_cluster):
    any_cluster.node("a", cpu=1)
    any_cluster.project("vision")
    job = any_cluster.release(any_cluster.submit("vision", cpu=1))
    assert "Stop it" in tenure("rebuild", *place_of(any_cluster.storage), status=1).err
    any_cluster.stop()
    events = json.loads(tenure("rebuild", *place_of(any_cluster.storage), "--json").out)["events"]
    assert any_cluster.verify().audit_position == events == len(rows_of(any_cluster.storage))
    any_cluster.start()
    any_cluster.catch_up()
    assert any_cluster.job(job) == job
