"""Nodes, their states, and their GPU devices."""

import pytest


@pytest.fixture
def cluster(cluster):
    cluster.node("gpu-01", cpu=8, gpu=2)
    cluster.project("vision")
    return cluster


def nodes_of(job):
    return [allocation["node"] for allocation in job["allocations"]]


def devices_of(job):
    return [(gpu["index"], gpu["amount"]) for allocation in job["allocations"] for gpu in allocation["gpus"]]


def test_a_job_goes_to_the_node_that_it_fits_best(cluster):
    cluster.node("large", cpu=32)
    cluster.node("small", cpu=4)
    assert [nodes_of(cluster.submit("vision", cpu=3)) for _ in range(2)] == [["small"], ["large"]]


def test_room_that_is_spread_over_nodes_does_not_hold_one_allocation(cluster):
    cluster.node("gpu-02", cpu=8, gpu=2)
    jobs = [cluster.submit("vision", cpu=5) for _ in range(3)]
    assert cluster.states(*jobs) == ["running", "running", "pending"]
    assert jobs[2]["reason"]["code"] == "nodes_full"


def test_a_gang_starts_whole_or_not_at_all(cluster):
    cluster.node("gpu-02", cpu=8, gpu=2)
    holder = cluster.submit("vision", gpu=1)
    gang = cluster.submit("vision", gpu=2, count=2)
    assert (gang["state"], gang["allocations"]) == ("pending", [])
    cluster.release(holder)
    assert sorted(nodes_of(cluster.job(gang))) == ["gpu-01", "gpu-02"]


def test_fractions_share_a_device_and_leave_the_other_whole(cluster):
    jobs = [cluster.submit("vision", gpu=gpu) for gpu in (0.5, "250m", 1, 0.25)]
    assert [devices_of(job) for job in jobs] == [[(0, 0.5)], [(0, 0.25)], [(1, 1)], [(0, 0.25)]]
    assert cluster.get("/v1/nodes/gpu-01")["gpus"] == [{"index": 0, "amount": 1}, {"index": 1, "amount": 1}]


def test_a_fraction_is_never_split_across_devices(cluster):
    jobs = [cluster.submit("vision", gpu=0.6) for _ in range(3)]
    assert cluster.states(*jobs) == ["running", "running", "pending"]


def test_a_whole_device_waits_until_one_is_empty(cluster):
    first, filler, second = (cluster.submit("vision", gpu=gpu) for gpu in (0.25, 0.75, 0.25))
    cluster.release(filler)
    whole = cluster.submit("vision", gpu=1)
    assert cluster.states(first, second, whole) == ["running", "running", "pending"]
    cluster.release(first)
    assert devices_of(cluster.job(whole)) == [(0, 1)]


def test_a_draining_node_keeps_its_work_and_takes_no_more(cluster):
    running = cluster.submit("vision", cpu=1)
    assert cluster.post("/v1/nodes/gpu-01/drain")["state"] == "draining"
    waiting = cluster.submit("vision", cpu=1)
    assert cluster.node("gpu-01", cpu=16, gpu=2)["state"] == "draining"
    assert cluster.states(running, waiting) == ["running", "pending"]
    cluster.post("/v1/nodes/gpu-01/undrain")
    assert cluster.states(waiting) == ["running"]


def test_a_node_that_goes_down_fails_its_leases_or_requeues_them(cluster):
    failing, requeued = (cluster.submit("vision", cpu=1, requeue=requeue) for requeue in (False, True))
    cluster.post("/v1/nodes/gpu-01/down")
    assert cluster.states(failing, requeued) == ["failed", "pending"]
    assert cluster.job(failing)["end_reason"] == {"code": "node_lost", "message": "Node gpu-01 went down."}
    assert cluster.used("vision")["shared"] == {}
    cluster.post("/v1/nodes/gpu-01/up")
    again = cluster.job(requeued)
    assert (again["state"], again["attempt"]) == ("running", 2)


def test_a_gang_that_loses_one_node_gives_back_the_others(cluster):
    cluster.node("gpu-02", cpu=8, gpu=2)
    gang = cluster.submit("vision", gpu=2, count=2)
    cluster.post("/v1/nodes/gpu-01/down")
    assert cluster.states(gang) == ["failed"]
    assert cluster.get("/v1/nodes/gpu-02")["used"] == {}


def test_a_request_may_wait_for_a_node_that_is_down(cluster):
    cluster.post("/v1/nodes/gpu-01/down")
    assert cluster.submit("vision", gpu=2)["state"] == "pending"
    assert "Bring it up first" in cluster.post("/v1/nodes/gpu-01/undrain", status=409)["detail"]


def test_a_busy_node_is_removed_only_by_force_and_can_join_again(cluster):
    job = cluster.submit("vision", gpu=2)
    assert cluster.delete("/v1/nodes/gpu-01", status=409)["jobs"] == [job["id"]]
    assert cluster.delete("/v1/nodes/gpu-01?force=true")["state"] == "removed"
    assert cluster.states(job) == ["failed"]
    cluster.get("/v1/nodes/gpu-01", status=404)
    cluster.submit("vision", gpu=2, status=422)
    assert cluster.node("gpu-01", gpu=4)["state"] == "ready"
    assert cluster.submit("vision", gpu=4)["state"] == "running"


def test_a_node_that_shrinks_under_its_work_keeps_it_and_takes_no_more(cluster):
    first, second = (cluster.submit("vision", gpu=1) for _ in range(2))
    cluster.node("gpu-01", cpu=8, gpu=1)
    cluster.release(first)
    cluster.restart()
    third = cluster.submit("vision", gpu=1)
    assert cluster.states(second, third) == ["running", "pending"]
    cluster.release(second)
    assert devices_of(cluster.job(third)) == [(0, 1)]
