"""A request with an Idempotency-Key takes effect once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cluster import DAY, Cluster


def prepared(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision", members=["ada"])
    return cluster


@pytest.fixture
def cluster(cluster):
    return prepared(cluster)


def test_a_repeat_returns_the_job_as_it_is_now_wherever_its_receipt_lives(tmp_path, db):
    with Cluster(tmp_path, db, snapshot_every=1) as cluster:
        job = prepared(cluster).submit("vision", cpu=1, key="first")
        assert cluster.submit("vision", cpu=1, key="first") == job
        released = cluster.release(job)
        for step in (cluster.restart, cluster.catch_up, cluster.restart):
            step()
            assert cluster.submit("vision", cpu=1, key="first") == released
            assert (
                cluster.submit("vision", cpu=2, key="first", status=422)["code"] == "idempotency_key_reused"
            )
        assert cluster.inspect(lambda state: (state.receipts, state.jobs)) == ({}, {})
        assert len(cluster.events("job.submitted")) == 1


def test_racing_repeats_make_one_job(cluster):
    with ThreadPoolExecutor(16) as threads:
        jobs = threads.map(lambda _: cluster.submit("vision", cpu=1, key="first"), range(16))
        assert {job["id"] for job in jobs} == {1}


def test_a_repeat_may_order_its_fields_and_wait_differently(cluster):
    job = cluster.post("/v1/jobs", {"project": "vision", "resources": {"cpu": 1}}, key="first")
    assert (
        cluster.post("/v1/jobs?wait=1s", {"resources": {"cpu": 1}, "project": "vision"}, key="first") == job
    )


def test_a_key_is_tied_to_its_route(cluster):
    first, second = (cluster.submit("vision", cpu=1) for _ in range(2))
    cluster.release(first, key="first")
    assert "'first'" in cluster.release(second, key="first", status=422)["detail"]
    assert cluster.states(second) == ["running"]


def test_each_user_has_keys_of_their_own(cluster):
    cluster.submit("vision", cpu=1, key="first")
    job = cluster.submit("vision", cpu=1, key="first", token=cluster.token("ada"))
    assert job["id"] == 2
    assert cluster.submit("vision", cpu=1, key="first", token=cluster.token("ada")) == job


def test_a_key_is_good_for_a_day(cluster):
    ids = []
    for seconds in (0, DAY - 1, 1, 1):
        cluster.advance(seconds)
        ids.append(cluster.submit("vision", cpu=1, key="first")["id"])
        cluster.catch_up()
    assert ids == [1, 1, 2, 2]


def test_a_late_repeat_does_not_undo_a_later_change(cluster):
    cluster.put("/v1/projects/vision", {"share": 2}, key="first")
    cluster.put("/v1/projects/vision", {"share": 3})
    assert cluster.put("/v1/projects/vision", {"share": 2}, key="first")["share"] == 3


def test_a_refused_request_does_not_use_up_its_key(cluster):
    holder = cluster.submit("vision", cpu=8)
    cluster.submit("vision", cpu=1, if_busy="refuse", key="first", status=409)
    cluster.release(holder)
    job = cluster.submit("vision", cpu=1, if_busy="refuse", key="first")
    assert job["state"] == "running"
    assert cluster.submit("vision", cpu=1, if_busy="refuse", key="first") == job


def test_a_repeat_does_not_show_a_token_again(cluster):
    first, second = (cluster.post("/v1/tokens", {"user": "ada", "role": "member"}, key="k") for _ in range(2))
    assert first["token"]
    assert second == first | {"token": None}
