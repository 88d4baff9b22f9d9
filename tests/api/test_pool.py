"""The shared pool, and a project's limits on its use of it."""

import pytest

from support.cluster import HOUR


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.node("cpu-02", cpu=8)
    cluster.project("vision", private={"cpu": 4})
    cluster.project("speech")
    return cluster


def size_and_use(cluster):
    pool = cluster.get("/v1/pool")
    return pool["size"]["cpu"], pool["used"].get("cpu", 0)


def test_the_pool_is_what_the_promises_leave(cluster):
    cluster.submit("vision", cpu=3)
    cluster.submit("speech", cpu=5)
    assert size_and_use(cluster) == (12, 5)


def test_only_ready_nodes_and_the_use_on_them_count(cluster):
    node = cluster.submit("speech", cpu=5)["allocations"][0]["node"]
    cluster.post(f"/v1/nodes/{node}/drain")
    assert size_and_use(cluster) == (4, 0)
    cluster.post(f"/v1/nodes/{node}/undrain")
    assert size_and_use(cluster) == (12, 5)


def test_promises_beyond_capacity_are_shown_and_leave_no_pool(cluster):
    cluster.project("vision", private={"cpu": 20})
    assert size_and_use(cluster) == (0, 0)
    assert cluster.get("/v1/pool")["overpromised"] == {"cpu": 4}


def test_overcommit_stretches_the_pool_and_each_node(cluster):
    cluster.submit("speech", cpu=12, status=422)
    cluster.patch("/v1/pool", {"overcommit": {"cpu": 1.5}})
    assert cluster.submit("speech", cpu=12)["state"] == "running"
    assert size_and_use(cluster) == (20, 12)


def test_gpus_are_never_overcommitted(cluster):
    assert "never" in cluster.patch("/v1/pool", {"overcommit": {"gpu": 2}}, status=422)["detail"]


def test_a_disabled_pool_starts_no_shared_work_and_stops_none(cluster):
    running = cluster.submit("speech", cpu=1)
    cluster.patch("/v1/pool", {"enabled": False})
    waiting = cluster.submit("speech", cpu=1)
    assert waiting["reason"]["code"] == "pool_disabled"
    assert cluster.states(running, waiting, cluster.submit("vision", cpu=1)) == [
        "running",
        "pending",
        "running",
    ]


def test_a_request_on_a_disabled_pool_keeps_waiting_when_the_pool_grows(cluster):
    cluster.patch("/v1/pool", {"enabled": False})
    job = cluster.submit("speech", cpu=4)
    cluster.node("cpu-03", cpu=8)
    assert cluster.states(job) == ["pending"]
    cluster.patch("/v1/pool", {"enabled": True})
    assert cluster.states(job) == ["running"]


def test_a_request_outlasts_a_pool_that_is_enabled_before_it_has_a_size(cluster):
    cluster.patch("/v1/pool", {"enabled": False})
    job = cluster.submit("speech", cpu=4)
    cluster.project("vision", private={"cpu": 16})
    cluster.patch("/v1/pool", {"enabled": True})
    assert cluster.states(job) == ["pending"]
    cluster.project("vision", private={"cpu": 12})
    assert cluster.states(job) == ["running"]


def test_shared_limit_caps_shared_use_and_holds_up_no_other_project(cluster):
    cluster.project("speech", shared_limit={"cpu": 3})
    cluster.submit("speech", cpu=4, status=422)
    first, second = (cluster.submit("speech", cpu=2) for _ in range(2))
    assert second["reason"]["code"] == "shared_limit"
    assert cluster.submit("vision", cpu=6)["state"] == "running"
    cluster.release(first)
    assert cluster.states(second) == ["running"]


def test_max_lifetime_supplies_the_time_limit_of_shared_work_only(cluster):
    cluster.patch("/v1/projects/vision", {"max_lifetime": "1h"})
    private, shared = (cluster.submit("vision", cpu=4) for _ in range(2))
    assert (private["time_limit"], shared["time_limit"]) == (None, HOUR)
    cluster.advance(HOUR)
    assert cluster.states(private, shared) == ["running", "expired"]


def test_a_time_limit_above_max_lifetime_is_refused_not_trimmed(cluster):
    cluster.patch("/v1/projects/vision", {"max_lifetime": "1h"})
    problem = cluster.submit("vision", cpu=1, tier="shared", time_limit="2h", status=422)
    assert "2h is above the max_lifetime of vision's shared jobs, 1h" in problem["detail"]
    jobs = [cluster.submit("vision", cpu=4, time_limit="2h") for _ in range(2)]
    assert cluster.states(*jobs) == ["running", "pending"]
