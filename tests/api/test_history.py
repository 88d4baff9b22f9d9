"""Events, reads of the past, and pages."""

import pytest

from support.cluster import Cluster, at

VIEWS = ("/v1/projects", "/v1/nodes", "/v1/pool", "/v1/jobs", "/v1/tokens")


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=64)
    cluster.project("vision", members=["ada"])
    return cluster


def test_the_past_reads_as_it_did_then_by_position_and_by_time(tmp_path, db):
    with Cluster(tmp_path, db, snapshot_every=4) as cluster:
        moments = []
        for step in (
            lambda: cluster.node("gpu-01", cpu=4, gpu=2, attributes={"gpu.model": "A100"}),
            lambda: cluster.project("vision", private={"gpu:A100": 1}),
            lambda: cluster.submit("vision", gpu=0.5),
            lambda: cluster.submit("vision", cpu=4, time_limit=5),
            lambda: cluster.release(1),
            lambda: cluster.token("ada"),
            lambda: cluster.submit("vision", gpu=1),
            lambda: cluster.delete("/v1/nodes/gpu-01?force=true"),
            lambda: cluster.delete("/v1/projects/vision"),
        ):
            step()
            moments.append((cluster.position(), at(cluster.now + 1), [cluster.get(path) for path in VIEWS]))
            cluster.advance(10)
        cluster.restart()
        for position, time, views in reversed(moments):
            assert [cluster.get(f"{path}?at={position}") for path in VIEWS] == views
            assert [cluster.get(f"{path}?at={time}") for path in VIEWS] == views
        # A position may also fall inside a commit.
        for position in range(cluster.position()):
            assert cluster.get(f"/v1/status?at={position}")["position"] == position
            for path in VIEWS:
                cluster.get(f"{path}?at={position}")


def test_a_job_is_not_found_before_it_was_submitted(cluster):
    before = cluster.position()
    cluster.release(cluster.submit("vision", cpu=1))
    cluster.catch_up()
    cluster.get(f"/v1/jobs/1?at={before}", status=404)
    assert cluster.get(f"/v1/jobs/1?at={before + 1}")["state"] == "pending"


@pytest.mark.parametrize("offset", ["%2B01:00", "+01:00"])
def test_a_time_may_have_an_offset(cluster, offset):
    cluster.advance(10)
    cluster.project("speech")
    assert cluster.get(f"/v1/status?at=2027-03-01T01:00:05{offset}")["projects"] == 1


def test_a_change_of_settings_says_who_why_and_what_was_there_before(cluster):
    before = cluster.position()
    cluster.advance(5)
    cluster.patch("/v1/projects/vision?reason=grant+42", {"private": {"cpu": "1500m"}})
    (event,) = cluster.events(after=before)
    assert (event["position"], event["time"], event["type"]) == (before + 1, at(5), "project.configured")
    assert event["actor"] == {"kind": "user", "user": "admin", "token_id": 1}
    assert (event["cause"]["request"], event["reason"]) == ("PATCH /v1/projects/vision", "grant 42")
    assert (event["data"]["before"]["private"], event["data"]["after"]["private"]) == ({}, {"cpu": 1.5})
    assert event["hash"] == cluster.verify().head_hash


def test_a_start_names_the_pass_that_decided_it(cluster):
    cluster.submit("vision", cpu=1)
    submitted, started, charged = cluster.events("job.submitted", "job.started", "project.charged")
    assert (started["actor"]["kind"], started["cause"]["position"]) == ("scheduler", submitted["position"])
    assert charged["position"] == started["position"] + 1


def test_putting_back_what_was_read_changes_nothing(cluster):
    cluster.project("vision", private={"cpu": -1, "memory": "1.5G"}, share=0.5, max_lifetime="90m")
    before = cluster.position()
    for path in ("/v1/projects/vision", "/v1/nodes/cpu-01", "/v1/pool"):
        cluster.put(path, cluster.get(path))
    assert cluster.position() == before


def test_text_comes_back_as_it_was_given(any_cluster):
    labels = {"_type_": "decimal", "_data_": "x", "'; --": "%s \\ \n 日本 🙂"}
    any_cluster.node("cpu-01", cpu=1)
    any_cluster.project("vision")
    job = any_cluster.submit("vision", cpu=1, labels=labels)
    any_cluster.release(job)
    any_cluster.catch_up()
    any_cluster.restart()
    assert [found["labels"] for found in any_cluster.items("/v1/jobs?label=%27%3B%20--")] == [labels]


def test_pages_hold_each_item_once(cluster):
    for number in range(6):
        cluster.node(f"node-{number}", cpu=1)
        cluster.project(f"project-{number}")
        cluster.token(f"user-{number}")
        job = cluster.submit("vision", cpu=1)
        if number % 2:
            cluster.release(job)
        if number == 3:
            cluster.catch_up()
    lists = [
        f"/v1/{kind}?order={order}&" for kind in ("tokens", "events", "jobs") for order in ("asc", "desc")
    ]
    for path in ("/v1/projects?", "/v1/nodes?", "/v1/jobs?state=finished&", *lists):
        pages = [cluster.get(f"{path}limit=2")]
        while pages[-1]["next"] is not None:
            pages.append(cluster.get(f"{path}limit=2&after={pages[-1]['next']}"))
        assert len(pages) > 1
        assert pages[-1]["items"]
        assert [item for page in pages for item in page["items"]] == cluster.get(f"{path}limit=1000")["items"]


def test_filters_find_live_and_stored_jobs_alike(cluster):
    cluster.project("speech")
    for release in (cluster.release, cluster.job):
        release(cluster.submit("vision", cpu=1, user="ada", labels={"run": "a"}))
        release(cluster.submit("speech", cpu=1, labels={"run": "b", "final": ""}))
    cluster.catch_up()
    for query, ids in {
        "project=speech": [2, 4],
        "user=ada": [1, 3],
        "label=run=a": [1, 3],
        "label=final&label=run": [2, 4],
        "state=running": [3, 4],
        "state=completed,failed&project=vision": [1],
    }.items():
        assert [job["id"] for job in cluster.items(f"/v1/jobs?{query}")] == ids, query
