"""Queues: their settings, their orders, and the scheduler's own switch."""

import pytest

from support.cluster import HOUR, at


@pytest.fixture(autouse=True)
def eight_cpus(cluster):
    cluster.node("n1", cpu=8, attributes={"rack": "a"})
    cluster.project("vision")


def in_rack(rack):
    return [{"attribute": "rack", "operator": "=", "value": rack}]


def started(cluster):
    return [event["data"]["job_id"] for event in cluster.events("job.started")]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("fifo", [1, 2, 3, 4]),
        ("fair-share", [1, 2, 3, 4]),
        ("largest-first", [3, 1, 4, 2]),
        ("smallest-first", [2, 1, 4, 3]),
        ("longest-first", [2, 3, 1, 4]),
        ("shortest-first", [4, 1, 3, 2]),
        ("wfp", [4, 3, 1, 2]),
    ],
)
def test_each_order_ranks_jobs_and_breaks_ties_by_submission(cluster, order, expected):
    cluster.put("/v1/queues/default", {"order": order, "state": "paused"})
    for cpu, time_limit in ((1, 200), (0.5, None), (4, 300), (1, 100)):
        cluster.submit("vision", cpu=cpu, time_limit=time_limit)
    cluster.advance(60)
    cluster.patch("/v1/queues/default", {"state": "running"})
    assert started(cluster) == expected


def test_queues_of_different_orders_still_make_one_total_order(cluster):
    cluster.patch("/v1/scheduler", {"enabled": False})
    cluster.put("/v1/queues/big", {"order": "largest-first"})
    for cpu, queue in ((1, "big"), (2, "default"), (4, "big")):
        cluster.submit("vision", cpu=cpu, queue=queue)
    cluster.patch("/v1/scheduler", {"enabled": True})
    assert started(cluster) == [2, 3, 1]


def test_urgency_goes_before_quota_then_queue_priority_then_job_priority(cluster):
    cluster.project("owner", private={"cpu": 1})
    cluster.put("/v1/queues/high", {"priority": 5})
    cluster.put("/v1/queues/now", {"urgent": True, "priority": -5})
    cluster.patch("/v1/scheduler", {"enabled": False})
    cluster.submit("vision", cpu=1, priority=10)
    cluster.submit("vision", cpu=1, priority=50)
    cluster.submit("vision", cpu=1, priority=0, queue="high")
    cluster.submit("owner", cpu=1, priority=0)
    assert cluster.submit("vision", cpu=1, priority=0, queue="now")["reason"]["code"] == "scheduler_disabled"
    cluster.patch("/v1/scheduler", {"enabled": True})
    assert started(cluster) == [5, 4, 3, 2, 1]


def test_a_paused_queue_takes_jobs_and_a_closed_one_starts_those_that_it_has(cluster):
    cluster.put("/v1/queues/batch", {"state": "paused"})
    job = cluster.submit("vision", cpu=8, queue="batch")
    assert job["reason"]["code"] == "queue_paused"
    cluster.release(passing := cluster.submit("vision", cpu=1))
    assert passing["state"] == "running"
    assert cluster.patch("/v1/queues/batch", {"state": "closed"})["jobs"] == {"running": 1}
    assert cluster.submit("vision", cpu=1, queue="batch", status=409)["code"] == "queue_closed"


def test_a_queue_admits_only_its_projects_and_keeps_to_its_nodes(cluster):
    cluster.node("n2", cpu=16, attributes={"rack": "b"})
    cluster.project("speech")
    assert cluster.put("/v1/queues/b", {"projects": ["speech"], "constraints": in_rack("b")})["nodes"] == 1
    assert cluster.submit("vision", cpu=1, queue="b", status=403)["code"] == "queue_not_allowed"
    assert cluster.submit("speech", cpu=1, queue="b")["allocations"][0]["node"] == "n2"
    assert cluster.submit("speech", cpu=8, count=3, queue="b", status=422)["code"] == "impossible"
    assert cluster.delete("/v1/projects/speech", status=409)["code"] == "project_in_use"


def test_a_queue_supplies_a_time_limit_and_refuses_a_longer_one(cluster):
    cluster.put("/v1/queues/default", {"max_time_limit": "2h"})
    assert cluster.submit("vision", cpu=1)["stop_by"] == at(2 * HOUR)
    cluster.patch("/v1/queues/default", {"default_time_limit": "1h"})
    assert cluster.submit("vision", cpu=1)["stop_by"] == at(HOUR)
    assert "Ask for 2h or less" in cluster.submit("vision", cpu=1, time_limit="3h", status=422)["detail"]
    waiting = cluster.submit("vision", cpu=8, time_limit="2h")
    cluster.patch(f"/v1/jobs/{waiting['id']}", {"time_limit": "3h"}, status=422)


def test_size_limits_bound_the_total_of_a_gang(cluster):
    cluster.put("/v1/queues/default", {"min_size": {"cpu": 2}, "max_size": {"cpu": 4, "instances": 2}})
    for cpu, count, expected in ((1, 1, ("cpu", 2, 1)), (3, 2, ("cpu", 4, 6)), (1, 3, ("instances", 2, 3))):
        refusal = cluster.submit("vision", cpu=cpu, count=count, status=422)
        assert (refusal["resource"], refusal["limit"], refusal["asked"]) == expected
    assert cluster.submit("vision", cpu=2, count=2)["state"] == "running"


def test_a_limit_on_running_jobs_holds_back_only_that_user_in_that_queue(cluster):
    cluster.put("/v1/queues/batch", {"max_running_per_user": 1})
    first, second = (cluster.submit("vision", cpu=1, user="ann", queue="batch") for _ in range(2))
    assert second["reason"]["code"] == "user_limit"
    assert cluster.submit("vision", cpu=1, user="bob", queue="batch")["state"] == "running"
    assert cluster.submit("vision", cpu=1, user="ann")["state"] == "running"
    cluster.release(first)
    assert cluster.states(second) == ["running"]


def test_no_ordinary_job_starts_where_a_waiting_urgent_one_could(cluster):
    cluster.node("n2", cpu=1, attributes={"rack": "b"})
    cluster.put("/v1/queues/now", {"urgent": True})
    cluster.submit("vision", cpu=4, time_limit=100)
    urgent = cluster.submit("vision", cpu=8, time_limit=50, queue="now")
    short = cluster.submit("vision", cpu=2, time_limit=10)
    assert short["reason"]["code"] == "urgent_job_waiting"
    assert cluster.submit("vision", cpu=1)["allocations"][0]["node"] == "n2"
    cluster.advance(150)
    assert [cluster.job(job)["started_at"] for job in (urgent, short)] == [at(100), at(150)]


def test_an_urgent_job_that_can_never_fit_stalls_nobody(cluster):
    cluster.put("/v1/queues/now", {"urgent": True})
    assert cluster.submit("vision", cpu=9, queue="now", status=422)["code"] == "impossible"
    cluster.submit("vision", cpu=1)
    urgent = cluster.submit("vision", cpu=8, queue="now")
    cluster.node("n1", cpu=4)
    assert cluster.job(urgent)["reason"]["code"] == "impossible"
    assert cluster.submit("vision", cpu=1)["state"] == "running"


def test_a_queue_is_removed_only_when_it_is_empty_and_not_the_default(cluster):
    defaults = {"default_resources": {"cpu": 2}, "default_resources_per_gpu": {"memory": "1GiB"}}
    queue = cluster.put("/v1/queues/batch", defaults)
    assert (queue["default_resources"], queue["default_resources_per_gpu"]) == ({"cpu": 2}, {"memory": 2**30})
    position = cluster.position()
    assert cluster.put("/v1/queues/batch", queue) == queue
    assert cluster.position() == position
    job = cluster.submit("vision", cpu=1, queue="batch")
    cluster.delete("/v1/queues/batch", status=409)
    cluster.delete("/v1/queues/default", status=409)
    cluster.release(job)
    cluster.delete("/v1/queues/batch")
    assert [queue["name"] for queue in cluster.items("/v1/queues")] == ["default"]
    cluster.submit("vision", cpu=1, queue="batch", status=422)


def test_bad_settings_are_refused_by_name_and_change_nothing(cluster):
    cluster.node("n2", gpu=1, attributes={"gpu.model": "A100"})
    position = cluster.position()
    for path, body, named in [
        ("queues/q", {"order": "random"}, "order"),
        ("queues/q", {"priority": 10**7}, "priority"),
        ("queues/q", {"projects": ["vison"]}, "vision"),
        ("queues/q", {"default_time_limit": "2h", "max_time_limit": "1h"}, "default_time_limit"),
        ("queues/q", {"min_size": {"cpu": 2}, "max_size": {"cpu": 1}}, "min_size.cpu"),
        ("queues/q", {"max_size": {"cpus": 1}}, "cpus"),
        ("queues/q", {"max_size": {"gpu:A100": 1}}, "gpu:A100"),
        ("queues/q", {"default_resources": {"gpu": 1}}, "gpu"),
        ("queues/q", {"default_resources": {"gpu:A100": 1}}, "gpu:A100"),
        ("queues/q", {"max_running_per_user": 0}, "max_running_per_user"),
        ("queues/q", {"constraints": [{"attribute": "", "operator": "distinct_hosts"}]}, "constraints[0]"),
        ("scheduler", {"backfill": "eager"}, "backfill"),
        ("scheduler", {"backfill_depth": 0}, "backfill_depth"),
        ("scheduler", {"half_life": 0}, "half_life"),
        ("scheduler", {"reservation_margin": -1}, "reservation_margin"),
    ]:
        assert named in cluster.put(f"/v1/{path}", body, status=422)["detail"]
    assert "max_grace" in cluster.submit("vision", cpu=1, grace="2h", status=422)["detail"]
    assert "max_min_run" in cluster.submit("vision", cpu=1, min_run="2h", status=422)["detail"]
    assert cluster.position() == position


@pytest.mark.parametrize("role", ["member", "auditor"])
def test_only_an_admin_changes_queues_reservations_and_the_scheduler(cluster, role):
    booking = {"count": 1, "start": at(100), "duration": 10, "repeat": {"every": 100}}
    cluster.put("/v1/reservations/r", booking)
    token = cluster.token("ann", role)
    for method, path, body in [
        ("PUT", "queues/q", {}),
        ("DELETE", "queues/default", None),
        ("PATCH", "scheduler", {"enabled": False}),
        ("PUT", "reservations/other", booking),
        ("POST", "reservations/r/defer", None),
        ("POST", "reservations/r/release", None),
        ("DELETE", "reservations/r", None),
    ]:
        cluster.call(method, f"/v1/{path}", body, token=token, status=403)
    for path in ("queues", "scheduler", "shares", "arrays", "reservations", "reservations/r/occurrences"):
        cluster.get(f"/v1/{path}", token=token)
