"""What a request would do, and how its nodes were narrowed down."""

import random

import pytest

from support.cluster import at

A100 = {"attribute": "gpu.model", "operator": "=", "value": "A100"}


@pytest.fixture(autouse=True)
def _lab(cluster):
    cluster.patch("/v1/scheduler", {"placement": "binpack"})
    cluster.project("lab")


def dry_run(cluster, resources, project="lab", **fields):
    position = cluster.position()
    answer = cluster.post("/v1/jobs/dry-run", {"project": project, "resources": resources, **fields})
    assert cluster.position() == position
    return answer


@pytest.fixture
def mixed(cluster):
    for name, model, gpu in (("t1", "T4", 4), ("t2", "T4", 4), ("a1", "A100", 1), ("a2", "A100", 8)):
        cluster.node(name, cpu=8, gpu=gpu, attributes={"gpu.model": model})
    cluster.node("a3", cpu=8, gpu=4, attributes={"gpu.model": "A100"})
    return cluster


def test_a_dry_run_shows_the_place_and_the_candidates_best_first(mixed):
    answer = dry_run(mixed, {"gpu": 2}, constraints=[A100])
    assert (answer["outcome"], answer["allocations"][0]["node"]) == ("start", "a3")
    funnel = answer["funnel"]
    assert (funnel["nodes"], funnel["with_room"]) == (5, 2)
    assert funnel["removed"] == {"fail gpu.model = A100": 2, "lack 2 GPUs": 1}
    best, next_best = funnel["candidates"]
    assert (best["node"], next_best["node"]) == ("a3", "a2")
    assert best["score"] > next_best["score"]
    assert mixed.submit("lab", gpu=1)["id"] == 1


def test_a_dry_run_says_why_a_job_could_never_start(mixed):
    answer = dry_run(mixed, {"gpu": 16}, constraints=[A100])
    assert (answer["outcome"], answer["reasons"][0]["code"]) == ("refused", "impossible")
    assert "2 fail gpu.model = A100, 3 lack 16 GPUs" in answer["reasons"][0]["message"]


def test_a_dry_run_says_how_long_a_job_would_wait(cluster):
    cluster.node("n1", cpu=1)
    cluster.submit("lab", cpu=1, time_limit=100)
    answer = dry_run(cluster, {"cpu": 1})
    assert (answer["outcome"], answer["estimated_start"]) == ("wait", at(100))
    assert dry_run(cluster, {"cpu": 1}, if_busy="refuse")["outcome"] == "refused"


@pytest.mark.parametrize("grace", [0, 30])
def test_a_dry_run_names_the_victims_and_the_limit_that_would_apply(cluster, grace):
    cluster.node("n1", cpu=1)
    cluster.project("lab", max_lifetime=500)
    victim = cluster.submit("lab", cpu=1, priority=0, preemptible=True, grace=grace)
    answer = dry_run(cluster, {"cpu": 1})
    assert (answer["outcome"], answer["estimated_start"], answer["time_limit"]) == ("evict", at(grace), 500)
    assert [(one["job"], one["rule"]) for one in answer["evictions"]] == [(victim["id"], "job_priority")]
    assert cluster.states(victim) == ["running"]


def test_a_dry_run_foretells_what_submitting_then_does(mixed):
    pick, outcomes = random.Random(1).choice, set()
    mixed.project("lender", private={"cpu": 16, "gpu:A100": 8}, lend=True)
    for _ in range(50):
        project, resources = pick(["lab", "lab", "lender"]), {"cpu": pick([1, 4]), "gpu": pick([0, 0.5, 2])}
        fields = {
            "count": pick([1, 1, 3]),
            "priority": pick([10, 30, 50]),
            "preemptible": pick([True, True, False]),
            "grace": pick([0, 0, 10]),
            "time_limit": pick([60, 300]),
        }
        answer, position = dry_run(mixed, resources, project, **fields), mixed.position()
        job = mixed.submit(project, resources=resources, **fields)
        outcomes.add(answer["outcome"])
        stops = mixed.events("job.stopping", "job.ended", after=position)
        victims = [stop["data"]["job_id"] for stop in stops if stop["data"]["outcome"]["by_job"] == job["id"]]
        assert victims == [victim["job"] for victim in answer["evictions"]]
        assert answer["outcome"] != "wait" or job["state"] == "pending"
        mixed.advance(10)
        if answer["outcome"] != "wait":
            job = mixed.job(job)
            assert (job["tier"], job["allocations"]) == (answer["tier"], answer["allocations"])
            assert job["started_at"] == answer["estimated_start"]
    assert outcomes == {"start", "evict", "wait"}


def test_why_counts_the_nodes_that_each_test_removed(mixed):
    mixed.post("/v1/nodes/a2/drain")
    mixed.submit("lab", gpu=3, constraints=[A100])
    not_a1 = {"attribute": "node.name", "operator": "!=", "value": "a1"}
    job = mixed.submit("lab", gpu=2, constraints=[A100, not_a1])
    why = mixed.get(f"/v1/jobs/{job['id']}/why")
    removed = {"fail gpu.model = A100": 2, "fail node.name != a1": 1, "are draining": 1, "lack 2 GPUs": 1}
    assert why["funnel"] == {"nodes": 5, "removed": removed, "with_room": 0, "candidates": []}
    assert why["reasons"][-1]["message"] == (
        "5 nodes in all: 2 fail gpu.model = A100, 1 fails node.name != a1, 1 is draining, 1 lacks 2 GPUs."
    )


def test_the_event_of_a_start_keeps_a_short_funnel(mixed):
    mixed.submit("lab", gpu=2, constraints=[A100])
    (started,) = mixed.events("job.started")
    removed = {"fail gpu.model = A100": 2}
    assert started["data"]["funnel"] == {
        "nodes": 5,
        "with_room": 2,
        "placement": "binpack",
        "removed": removed,
    }


def test_a_job_that_would_be_held_would_wait(cluster):
    cluster.node("node-1", cpu=4)
    cluster.project("vision")
    answer = cluster.post("/v1/jobs/dry-run", {"project": "vision", "resources": {"cpu": 1}, "hold": True})
    assert (answer["outcome"], answer["reasons"][0]["code"], answer["estimated_start"]) == (
        "wait",
        "held",
        None,
    )


def test_why_says_that_the_idle_pool_is_beyond_the_shared_limit(cluster):
    cluster.node("node-1", cpu=32)
    cluster.project("vision", private={"cpu": 8}, shared_limit={"cpu": 4})
    cluster.submit("vision", cpu=8)
    cluster.submit("vision", cpu=8)
    codes = [reason["code"] for reason in cluster.get("/v1/jobs/2/why")["reasons"]]
    assert codes == ["private_quota", "shared_limit"]


def test_the_earliest_start_that_a_refusal_names_can_be_booked(cluster):
    cluster.node("node-1", cpu=4)
    cluster.project("vision")
    cluster.submit("vision", cpu=1, time_limit=100.5)
    booking = {"nodes": ["node-1"], "start": at(10), "duration": 60}
    refusal = cluster.put("/v1/reservations/work", booking, status=409)
    assert at(101) in refusal["detail"]
    cluster.put("/v1/reservations/work", booking | {"start": refusal["earliest_start"]})
