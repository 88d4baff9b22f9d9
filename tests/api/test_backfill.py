"""Who may pass a blocked job, and what `why` says to those who may not."""

import pytest

from support.cluster import DAY, at

MODES = ["none", "easy", "conservative"]


@pytest.fixture(autouse=True)
def four_cpus(cluster):
    cluster.node("n1", cpu=4, attributes={"rack": "a"})
    cluster.project("vision")


def backfill(cluster, mode):
    cluster.patch("/v1/scheduler", {"backfill": mode})


def leases(cluster, *shapes, project="vision", resource="cpu", **fields):
    return [
        cluster.submit(project, **{resource: amount}, time_limit=time_limit, **fields)
        for amount, time_limit in shapes
    ]


def assert_starts(cluster, jobs, seconds):
    cluster.advance(DAY)
    assert [cluster.job(job)["started_at"] for job in jobs] == [at(second) for second in seconds]


def why(cluster, job):
    return cluster.get(f"/v1/jobs/{job['id']}/why")


@pytest.mark.parametrize(("mode", "short"), [("none", 200), ("easy", 2), ("conservative", 2)])
def test_a_short_job_fills_the_hole_and_a_long_one_waits_behind_the_big(cluster, mode, short):
    backfill(cluster, mode)
    jobs = []
    for shape in (2, 100), (4, 100), (2, 50), (2, 200):
        jobs += leases(cluster, shape)
        cluster.advance(1)
    assert_starts(cluster, jobs, [0, 100, short, 200])


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ({"backfill": "easy"}, [0, 100, 500, 0]),
        ({"backfill": "conservative"}, [0, 100, 200, 300]),
        ({"backfill": "conservative", "backfill_depth": 1}, [0, 100, 500, 0]),
    ],
)
def test_easy_protects_one_blocked_job_and_conservative_all_to_its_depth(cluster, settings, starts):
    cluster.patch("/v1/scheduler", settings)
    assert_starts(cluster, leases(cluster, (3, 100), (2, 100), (4, 100), (1, 500)), starts)


@pytest.mark.parametrize("mode", MODES[1:])
@pytest.mark.parametrize("scarce", ["gpu", "pool", "shared_limit", "private"])
def test_a_promise_is_kept_in_whatever_is_scarce(cluster, mode, scarce):
    backfill(cluster, mode)
    cluster.node("n1", cpu=64, gpu=4)
    if scarce == "pool":
        cluster.project("owner", private={"cpu": 60})
    elif scarce != "gpu":
        cluster.project("vision", **{scarce: {"cpu": 4}})
    fields = {
        "resource": "gpu" if scarce == "gpu" else "cpu",
        "tier": scarce if scarce == "private" else "auto",
    }
    jobs = leases(cluster, (2, 100), (4, 100), (2, 101), (2, 100), **fields)
    assert_starts(cluster, jobs, [0, 100, 200, 0])


@pytest.mark.parametrize("mode", MODES)
def test_a_job_that_waits_on_its_own_limit_holds_up_no_other_project(cluster, mode):
    backfill(cluster, mode)
    cluster.project("capped", shared_limit={"cpu": 2})
    leases(cluster, (1, 100), (2, 100), project="capped")
    assert leases(cluster, (3, 500))[0]["state"] == "running"


def test_grace_counts_towards_the_end_of_a_job(cluster):
    jobs = leases(cluster, (2, 100), (4, 100)) + leases(cluster, (2, 90), grace=11)
    assert_starts(cluster, jobs, [0, 100, 200])


def test_under_easy_a_promise_is_a_time_and_not_named_nodes(cluster):
    cluster.node("n2", cpu=4, attributes={"rack": "b"})
    jobs = leases(cluster, (3, 100), (3, 100), (4, 100))
    for rack in "ab":
        jobs += leases(cluster, (1, 500), constraints=[{"attribute": "rack", "operator": "=", "value": rack}])
    assert_starts(cluster, jobs, [0, 0, 100, 0, 200])


@pytest.mark.parametrize("mode", MODES)
def test_queues_on_separate_nodes_have_promises_of_their_own(cluster, mode):
    backfill(cluster, mode)
    cluster.node("n2", cpu=4, attributes={"rack": "b"})
    jobs = []
    for rack in "ab":
        in_rack = [{"attribute": "rack", "operator": "=", "value": rack}]
        cluster.put(f"/v1/queues/{rack}", {"constraints": in_rack})
        jobs += leases(cluster, (2, 100), (4, 100), (2, 500), queue=rack)
    assert_starts(cluster, jobs, [0, 100, 200] * 2)


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_job_that_waits_for_work_with_no_limit_holds_back_only_such_work(cluster, mode):
    backfill(cluster, mode)
    endless, big, small, *limited = leases(cluster, (1, None), (4, 100), (1, None), (2, 50), (3, 50), (1, 60))
    assert "With a time limit it could go first" in small["reason"]["message"]
    assert [why(cluster, job)["estimated_start"] for job in (big, small)] == [None, None]
    assert_starts(cluster, limited, [0, 50, 100])
    cluster.release(endless)
    assert cluster.states(big, small) == ["running", "pending"]


@pytest.mark.parametrize("mode", MODES)
def test_a_job_that_needs_a_node_that_is_down_blocks_nobody(cluster, mode):
    backfill(cluster, mode)
    cluster.node("n2", cpu=4)
    cluster.post("/v1/nodes/n2/down")
    assert cluster.submit("vision", cpu=4, count=2)["state"] == "pending"
    assert cluster.submit("vision", cpu=1)["state"] == "running"


def test_why_gives_each_obstacle_with_its_numbers_and_an_estimate(cluster):
    cluster.project("vision", private={"cpu": 2})
    holder, _, _, last = leases(cluster, (2, 100), (2, 300), (2, 50), (2, 50), user="ann")
    cluster.advance(30)
    answer = why(cluster, last)
    quota, nodes, pool = answer["reasons"]
    assert (quota["code"], quota["limit"], quota["used"], quota["asked"]) == ("private_quota", 2, 2, 2)
    assert quota["holders"] == [{"job": holder["id"], "project": "vision", "user": "ann", "amount": 2}]
    assert (pool["code"], pool["limit"], pool["used"], nodes["code"]) == ("pool_full", 2, 2, "nodes_full")
    assert (answer["waited"], answer["jobs_ahead"], answer["estimated_start"]) == (30, 1, at(150))
    assert why(cluster, holder)["reasons"] == []


def test_why_names_the_job_whose_promise_is_in_the_way(cluster):
    _, big, long = leases(cluster, (2, 100), (4, 100), (2, 200))
    (reason,) = why(cluster, long)["reasons"]
    assert (reason["code"], reason["job"], reason["promised_start"]) == ("behind", big["id"], at(100))
    assert cluster.items("/v1/jobs?state=pending")[1]["reason"]["message"] == reason["message"]


@pytest.mark.parametrize("mode", ["none", "conservative"])
def test_estimates_come_true_when_every_job_runs_to_its_limit(cluster, mode):
    backfill(cluster, mode)
    jobs = leases(cluster, (3, 100), (4, 100), (1, 50), (2, 70), (3, 30), (1, 10), (1, 500))
    waiting = [job for job in jobs if job["state"] == "pending"]
    estimates = [why(cluster, job)["estimated_start"] for job in waiting]
    cluster.advance(DAY)
    assert estimates == [cluster.job(job)["started_at"] for job in waiting]


def test_an_estimate_allows_for_an_urgent_job_that_may_not_be_passed(cluster):
    cluster.put("/v1/queues/now", {"urgent": True})
    leases(cluster, (2, 100))
    leases(cluster, (4, 50), queue="now")
    assert why(cluster, *leases(cluster, (1, 10)))["estimated_start"] == at(150)


def test_a_start_beyond_the_calendar_has_no_estimate(cluster):
    job = {"project": "vision", "resources": {"cpu": 4}, "time_limit": "3650d"}
    cluster.post("/v1/arrays", {"job": job, "indexes": "1-850"})
    assert why(cluster, {"id": 850})["estimated_start"] is None


def test_a_changed_reason_is_noted_at_most_once_a_minute_and_an_idle_cluster_writes_nothing(cluster):
    leases(cluster, (4, None), (4, None))
    for _ in range(5):
        for state in ("paused", "running"):
            cluster.advance(20)
            cluster.patch("/v1/queues/default", {"state": state})
    notes = [(event["time"], event["data"]["code"]) for event in cluster.events("job.wait_noted")]
    assert notes == [
        (at(0), "pool_full"),
        (at(60), "queue_paused"),
        (at(120), "pool_full"),
        (at(180), "queue_paused"),
    ]
    position = cluster.position()
    cluster.advance(30 * DAY)
    why(cluster, {"id": 2})
    assert cluster.position() == position
