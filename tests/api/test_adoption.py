"""Taking in work that already runs."""

import pytest

from support.cluster import HOUR, at


@pytest.fixture
def cluster(cluster):
    cluster.node("gpu-01", cpu=16, gpu=4, attributes={"gpu.model": "A100"})
    cluster.project("vision", private={"cpu": 4})
    return cluster


def adopt(cluster, *, status=None, **fields):
    body = {"project": "vision", "resources": {"cpu": 2}, "nodes": ["gpu-01"], "external_id": "vm-1"}
    return cluster.post("/v1/adoptions", body | fields, status=status)


def test_adopted_work_runs_and_its_release_refunds_it(cluster):
    job = adopt(cluster)
    assert (job["state"], cluster.used("vision")["private"]) == ("running", {"cpu": 2})
    assert cluster.release(job)["state"] == "completed"
    assert cluster.used("vision")["private"] == {}


def test_adopted_work_whose_node_fails_is_refunded_once(cluster):
    job = adopt(cluster)
    cluster.post("/v1/nodes/gpu-01/down")
    assert cluster.release(job)["state"] == "failed"
    assert cluster.used("vision")["private"] == {}


def test_the_same_work_is_not_adopted_twice_even_after_a_restart(cluster):
    job = adopt(cluster)
    cluster.restart()
    assert adopt(cluster, status=409)["job"] == job["id"]
    assert cluster.used("vision")["private"] == {"cpu": 2}
    cluster.release(job)
    assert adopt(cluster)["id"] == job["id"] + 1


def test_adopted_work_is_charged_past_the_quota(cluster):
    adopt(cluster, resources={"cpu": 8})
    project = cluster.get("/v1/projects/vision")
    assert (project["over_quota"], project["used"]["private"]) == (True, {"cpu": 8})
    assert cluster.submit("vision", cpu=1, tier="private")["state"] == "pending"
    assert cluster.get("/v1/pool")["size"]["cpu"] == 8


def test_the_devices_that_adopted_work_holds_are_given_to_nobody_else(cluster):
    adopt(cluster, resources={"gpu": 2}, gpus=[0, 2])
    adopt(cluster, resources={"gpu": 1}, gpus=[2], external_id="vm-2", status=409)
    (allocation,) = cluster.submit("vision", gpu=2)["allocations"]
    assert [gpu["index"] for gpu in allocation["gpus"]] == [1, 3]


def test_the_time_limit_counts_from_when_the_work_began(cluster):
    job = adopt(cluster, started_at=at(-HOUR), time_limit="90m")
    overdue = adopt(cluster, started_at=at(-HOUR), time_limit="1m", external_id="vm-2")
    cluster.advance(HOUR)
    assert [cluster.job(one)["ended_at"] for one in (job, overdue)] == [at(HOUR / 2), at(0)]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"nodes": ["gpu-01", "gpu-1"]}, 422, "Did you mean 'gpu-01'?"),
        ({"nodes": []}, 422, "number of nodes"),
        ({"nodes": ["gpu-01"] * 9}, 409, "no room for 2 CPUs"),
        ({"tier": "unknown"}, 422, "tier"),
        ({"started_at": at(60)}, 422, "in the future"),
        ({"resources": {"gpu": 2}, "gpus": [1, 1]}, 422, "2 different devices"),
        ({"resources": {"gpu": 1}, "gpus": [4]}, 422, "does not have"),
        ({"resources": {"gpu:V100": 1}}, 422, "V100"),
    ],
)
def test_a_faulty_adoption_charges_nothing(cluster, fields, status, cause):
    before = cluster.position()
    assert cause in adopt(cluster, status=status, **fields)["detail"]
    assert cluster.position() == before
