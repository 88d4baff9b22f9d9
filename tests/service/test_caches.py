"""Snapshots and audit tables are caches: whatever happens to them, they come back from the log."""

import pytest

from support.cluster import Cluster
from support.server_process import eventually
from support.tampering import execute, overwrite

PAGE_BYTES = 4096


def fill(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision", private={"cpu": 4})
    for number in range(4):
        job = cluster.submit("vision", cpu=1, key=f"request-{number}", labels={"run": "a"})
        if number % 2:
            cluster.release(job)
        cluster.catch_up()
    return answers(cluster)


def answers(cluster):
    """One of each thing that rests on a cache."""
    return (
        cluster.submit("vision", cpu=1, key="request-1", labels={"run": "a"}),
        cluster.items("/v1/jobs?label=run"),
        cluster.get("/v1/projects/vision"),
        cluster.get("/v1/nodes?at=10"),
    )


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM tenure_audit_snapshots",
        "UPDATE tenure_audit_snapshots SET state = hash",
        "UPDATE tenure_audit_snapshots SET hash = state",
        "UPDATE tenure_audit_cursor SET version = 'another'",
        "DROP TABLE tenure_audit_receipts",
    ],
)
def test_changed_tables_change_no_answer(tmp_path, db, statement):
    with Cluster(tmp_path, db, snapshot_every=5) as cluster:
        expected = fill(cluster)
    assert execute(cluster.storage, "SELECT position FROM tenure_audit_snapshots", audit=True)
    execute(cluster.storage, statement, audit=True)
    with cluster:
        assert answers(cluster) == expected


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_text("junk" * 999)])
def test_a_lost_audit_file_comes_back(tmp_path, damage):
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected = fill(cluster)
    damage(cluster.storage.audit_files()[0])
    with cluster:
        assert answers(cluster) == expected
    assert execute(cluster.storage, "SELECT position FROM tenure_audit_snapshots", audit=True)


@pytest.mark.parametrize("table", ["snapshots", "receipts", "jobs"])
def test_an_audit_file_with_one_torn_page_comes_back(tmp_path, table):
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected = fill(cluster)
    query = f"SELECT rootpage FROM sqlite_master WHERE name = 'tenure_audit_{table}'"
    ((page,),) = execute(cluster.storage, query, audit=True)
    overwrite(cluster.storage.audit_files()[0], (page - 1) * PAGE_BYTES, b"\xff" * PAGE_BYTES)
    with cluster:
        assert answers(cluster) == expected


def test_the_audit_file_of_another_log_is_not_believed(tmp_path):
    with Cluster(tmp_path / "other", snapshot_every=5) as other:
        fill(other)
    with Cluster(tmp_path / "ours") as cluster:
        for number in range(30):
            cluster.project(f"project-{number}")
    other.storage.audit_files()[0].replace(cluster.storage.audit_files()[0])
    with cluster:
        assert cluster.items("/v1/jobs") == cluster.items("/v1/nodes") == []


def test_a_table_that_is_dropped_under_a_running_server_doubles_no_request(tmp_path, db):
    with Cluster(tmp_path, db, snapshot_every=5) as cluster:
        expected = fill(cluster)
        execute(cluster.storage, "DROP TABLE tenure_audit_receipts", audit=True)
        cluster.submit("vision", cpu=1, key="request-1", labels={"run": "a"}, status=503)
        eventually(lambda: cluster.send("GET", "/readyz").status == 200)
        cluster.catch_up()
        assert answers(cluster) == expected


def test_an_audit_file_that_is_deleted_under_a_running_server_comes_back(cluster):
    expected = fill(cluster)
    for file in cluster.storage.audit_files():
        file.unlink()
    cluster.stop_reader()
    cluster.project("speech")
    eventually(lambda: cluster.send("GET", "/v1/jobs").status == 200)
    assert answers(cluster)[:2] == expected[:2]


def test_a_restart_reads_only_the_tail_after_the_last_snapshot(tmp_path):
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected = fill(cluster)
    execute(cluster.storage, "DELETE FROM tenure_events WHERE position = 4")
    with cluster:
        assert cluster.get("/v1/projects/vision") == expected[2]


def test_finished_jobs_leave_memory_by_themselves_and_their_ids_are_not_reused(tmp_path):
    with Cluster(tmp_path, snapshot_every=1) as cluster:
        cluster.node("cpu-01", cpu=1)
        cluster.project("vision")
        released = cluster.release(cluster.submit("vision", cpu=1))
        eventually(lambda: cluster.inspect(lambda state: not state.jobs))
        cluster.restart()
        assert cluster.job(released) == released
        assert cluster.submit("vision", cpu=1)["id"] == 2
