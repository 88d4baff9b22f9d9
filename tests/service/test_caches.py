"""Snapshots and audit tables are caches: whatever happens to them, they come back from the log."""

import threading

import pytest

from support.cluster import Cluster
from support.server_process import eventually
from support.tampering import execute, overwrite
from tenure.projections.audit_tables import AUDIT_VERSION, RECEIPTS
from tenure.service import recovery, store
from tenure.service.recovery import is_torn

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


def tear(storage, table, offset, data):
    query = f"SELECT rootpage FROM sqlite_master WHERE name = 'tenure_audit_{table}'"
    ((page,),) = execute(storage, query, audit=True)
    overwrite(storage.audit_files()[0], (page - 1) * PAGE_BYTES + offset, data)


# The second makes a page say that it has no rows, which SQLite reads without complaint.
@pytest.mark.parametrize(
    ("offset", "data"), [(0, b"\xff" * PAGE_BYTES), (3, bytes(2))], ids=["junk", "empty"]
)
@pytest.mark.parametrize("table", ["snapshots", "receipts", "jobs", "labels", "events"])
def test_an_audit_file_with_one_torn_page_gives_no_wrong_answer_and_comes_back(tmp_path, table, offset, data):
    paths = ("/v1/jobs/2", "/v1/jobs?label=run", "/v1/jobs/2/story")
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected, bodies = fill(cluster), [cluster.get(path) for path in paths]
    tear(cluster.storage, table, offset, data)

    def is_mended():
        replies = [cluster.send("GET", path) for path in paths]
        for reply, body in zip(replies, bodies, strict=True):
            assert reply.status == 503 or reply.json == body
        return all(reply.status == 200 for reply in replies)

    with cluster:
        cluster.submit("vision", cpu=1, key="request-0", labels={"run": "a"})
        eventually(is_mended)
        assert answers(cluster) == expected
    assert execute(cluster.storage, "PRAGMA quick_check", audit=True) == [("ok",)]


def test_a_cursor_whose_index_names_no_row_does_not_stop_a_start(tmp_path):
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected = fill(cluster)
    query = "SELECT rootpage FROM sqlite_master WHERE type = 'index' AND tbl_name = 'tenure_audit_cursor'"
    ((page,),) = execute(cluster.storage, query, audit=True)
    # Its one entry ends the page. The byte before the version stands for the row's id: 9 for 1, 8 for 0.
    overwrite(cluster.storage.audit_files()[0], page * PAGE_BYTES - len(AUDIT_VERSION) - 1, b"\x08")
    with cluster:
        assert answers(cluster) == expected


def test_a_write_after_a_restart_does_not_wait_for_history_to_be_checked(tmp_path, monkeypatch):
    with Cluster(tmp_path, snapshot_every=5) as cluster:
        expected = fill(cluster)
    may_check, checked = threading.Event(), []

    def slow_but_for_receipts(audit, *tables):
        if RECEIPTS not in tables:
            may_check.wait(30)
            checked.append(tables)
        return is_torn(audit, *tables)

    for module in (recovery, store):
        monkeypatch.setattr(module, "is_torn", slow_but_for_receipts)
    with cluster:
        assert cluster.submit("vision", cpu=1)["id"] == 5
        assert not checked
        may_check.set()
        assert cluster.job(expected[0]) == expected[0]
        assert checked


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
