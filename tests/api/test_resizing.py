"""Changing a running job where it is, and changing a node under it."""

import pytest

from support.cluster import at


@pytest.fixture(autouse=True)
def _lab(cluster):
    cluster.patch("/v1/scheduler", {"placement": "binpack"})
    cluster.project("lab")


def change(cluster, job, status=None, time_limit=None, **resources):
    patch = {"resources": resources} | ({"time_limit": time_limit} if time_limit else {})
    return cluster.patch(f"/v1/jobs/{job['id']}", patch, status=status)


def obstacle(cluster, job, **changes):
    """The code of the reason for a refusal, which must have changed nothing."""
    position = cluster.position()
    (reason,) = change(cluster, job, 409, **changes)["reasons"]
    assert cluster.position() == position
    return reason["code"]


def devices_of(job):
    return [(gpu["index"], gpu["amount"]) for gpu in job["allocations"][0]["gpus"]]


def test_a_lease_grows_in_place_with_its_own_allocation_counted_once(cluster):
    cluster.node("n1", cpu=4)
    cluster.project("lab", private={"cpu": 4})
    job = change(cluster, cluster.submit("lab", cpu=3), cpu=4)
    assert (job["attempt"], job["allocations"][0]["resources"]) == (1, {"cpu": 4})
    assert cluster.used("lab")["private"]["cpu"] == 4
    cluster.release(job)
    assert cluster.used("lab")["private"].get("cpu", 0) == 0


def test_shrinking_is_allowed_over_quota_and_frees_the_room(cluster):
    cluster.node("n1", cpu=4)
    cluster.project("other")
    job, waiting = cluster.submit("lab", cpu=4), cluster.submit("other", cpu=1)
    cluster.project("lab", shared_limit={"cpu": 1})
    change(cluster, job, cpu=3)
    assert cluster.states(waiting) == ["running"]


def test_a_lease_keeps_its_devices_as_it_changes_size(cluster):
    cluster.node("n1", gpu=3)
    _, job = cluster.submit("lab", gpu=0.6), cluster.submit("lab", gpu=0.5)
    assert devices_of(change(cluster, job, gpu=2)) == [(1, 1), (2, 1)]
    assert obstacle(cluster, job, gpu=3) == "nodes_full"
    assert devices_of(change(cluster, job, gpu=0.25)) == [(1, 0.25)]


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"private": {"cpu": 3}}, "private_quota"), ({"shared_limit": {"cpu": 3}}, "shared_limit")],
)
def test_growth_keeps_within_the_quota(cluster, settings, code):
    cluster.node("n1", cpu=8)
    cluster.project("lab", **settings)
    job, _ = (cluster.submit("lab", cpu=1) for _ in range(2))
    assert obstacle(cluster, job, cpu=3) == code
    assert change(cluster, job, 422, cpu=4)["code"] == "impossible"


def test_growth_keeps_to_its_node_and_out_of_other_guarantees(cluster):
    cluster.node("n1", cpu=4)
    job, _ = cluster.submit("lab", cpu=1), cluster.submit("lab", cpu=2)
    cluster.node("n2", cpu=4)
    assert obstacle(cluster, job, cpu=3) == "nodes_full"
    cluster.project("other", private={"cpu": 5})
    assert obstacle(cluster, job, cpu=2) == "pool_full"


@pytest.mark.parametrize("backfill", ["easy", "conservative"])
def test_growing_and_extending_keep_a_promise(cluster, backfill):
    cluster.patch("/v1/scheduler", {"backfill": backfill})
    cluster.node("n1", cpu=4)
    cluster.submit("lab", cpu=1, time_limit=100)
    short, long = cluster.submit("lab", cpu=1, time_limit=50), cluster.submit("lab", cpu=1, time_limit=500)
    waiting = cluster.submit("lab", cpu=3, time_limit=100)
    assert obstacle(cluster, short, time_limit=101) == "behind"
    assert obstacle(cluster, long, cpu=2) == "behind"
    assert change(cluster, short, cpu=2, time_limit=100)["stop_by"] == at(100)
    assert change(cluster, long, time_limit=900)["stop_by"] == at(900)
    cluster.advance(100)
    assert cluster.states(short, waiting) == ["expired", "running"]


def test_growth_leaves_the_room_that_is_kept_for_a_claimant(cluster):
    cluster.node("n1", cpu=4)
    job = cluster.submit("lab", cpu=1)
    cluster.submit("lab", cpu=2, priority=0, preemptible=True, grace=30)
    winner = cluster.submit("lab", cpu=3)
    change(cluster, job, 409, cpu=2)
    cluster.advance(30)
    assert cluster.states(winner) == ["running"]


def test_an_extension_stops_at_the_edges_of_a_reservation(cluster):
    cluster.node("n1", cpu=4)
    cluster.put(
        "/v1/reservations/r", {"nodes": ["n1"], "start": at(100), "duration": 100, "projects": ["lab"]}
    )
    outsider = cluster.submit("lab", cpu=1, time_limit=50, grace=10)
    assert obstacle(cluster, outsider, time_limit=91) == "reserved"
    change(cluster, outsider, time_limit=90)
    cluster.advance(100)
    insider = cluster.submit("lab", cpu=1, time_limit=50, reservation="r")
    assert change(cluster, insider, 422, time_limit=101)["code"] == "longer_than_reservation"
    assert change(cluster, insider, cpu=4, time_limit=100)["stop_by"] == at(200)


def test_an_extension_counts_from_the_start_and_outlives_a_restart(cluster):
    cluster.node("n1", cpu=1)
    cluster.project("lab", max_lifetime=300)
    job = cluster.submit("lab", cpu=1, time_limit=100)
    cluster.advance(60)
    assert "has passed" in change(cluster, job, 422, time_limit=60)["detail"]
    assert "max_lifetime" in change(cluster, job, 422, time_limit=301)["detail"]
    change(cluster, job, time_limit=200)
    cluster.restart()
    cluster.advance(1000)
    assert cluster.job(job)["ended_at"] == at(200)


def test_a_lease_can_shrink_after_its_gpus_are_given_a_model(cluster):
    cluster.node("n1", gpu=4)
    job = cluster.submit("lab", gpu=4)
    cluster.node("n1", gpu=4, attributes={"gpu.model": "A100"})
    cluster.project("lab", shared_limit={"gpu:A100": 1})
    change(cluster, job, gpu=2)
    assert cluster.used("lab")["shared"]["gpu"] == 2


def test_a_lease_cannot_grow_into_gpus_that_its_quota_does_not_cover(cluster):
    cluster.node("n1", cpu=2, gpu=4, attributes={"gpu.model": "T4"})
    cluster.project("lab", private={"cpu": 2, "gpu:T4": 4})
    with_gpu, without = cluster.submit("lab", cpu=1, gpu=1), cluster.submit("lab", cpu=1)
    cluster.node("n2", cpu=2, gpu=4, attributes={"gpu.model": "T4"})
    cluster.node("n1", cpu=2, gpu=4, attributes={"gpu.model": "A100"})
    assert obstacle(cluster, with_gpu, gpu=2) == "node_state"
    assert obstacle(cluster, without, gpu=1) == "private_quota"
    cluster.node("n1", cpu=2, gpu=4)
    assert obstacle(cluster, without, gpu=1) == "private_quota"


def test_a_drain_stops_what_is_left_at_its_deadline(cluster):
    cluster.node("n1", cpu=4)
    plain, polite = cluster.submit("lab", cpu=1), cluster.submit("lab", cpu=1, grace=10, requeue=True)
    cluster.post("/v1/nodes/n1/drain?deadline=60s")
    cluster.node("n2", cpu=4)
    cluster.restart()
    cluster.advance(59)
    assert cluster.states(plain, polite) == ["running", "running"]
    cluster.advance(1)
    assert cluster.states(plain, polite) == ["evicted", "stopping"]
    assert cluster.job(plain)["end_reason"]["code"] == "drained"
    cluster.advance(10)
    assert cluster.job(polite)["allocations"][0]["node"] == "n2"
    assert cluster.get("/v1/nodes/n1")["state"] == "draining"


def test_undraining_calls_off_the_deadline_and_lets_work_in(cluster):
    cluster.node("n1", cpu=2)
    running = cluster.submit("lab", cpu=1)
    cluster.post("/v1/nodes/n1/drain?deadline=60s")
    waiting = cluster.submit("lab", cpu=1)
    assert waiting["state"] == "pending"
    cluster.post("/v1/nodes/n1/undrain")
    cluster.advance(120)
    assert cluster.states(running, waiting) == ["running", "running"]


def test_a_node_that_shrinks_or_changes_under_work_loses_no_allocation(cluster):
    cluster.node("n1", cpu=4, gpu=4, attributes={"gpu.model": "T4"})
    first, second = (cluster.submit("lab", cpu=2, resources={"gpu:T4": 2}) for _ in range(2))
    cluster.node("n1", cpu=2, gpu=2, attributes={"gpu.model": "A100"})
    cluster.restart()
    assert cluster.job(second)["allocations"] == second["allocations"]
    waiting = cluster.submit("lab", cpu=1, gpu=1)
    cluster.release(first)
    assert cluster.states(second, waiting) == ["running", "pending"]
    cluster.release(second)
    assert cluster.used("lab")["shared"] == {"cpu": 1, "gpu": 1, "gpu:A100": 1}
