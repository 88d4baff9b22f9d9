"""Gangs, arrays, dependencies, holds, and changes to a waiting job."""

import pytest

from support.cluster import at


@pytest.fixture(autouse=True)
def four_cpus(cluster):
    cluster.node("n1", cpu=2)
    cluster.node("n2", cpu=2)
    cluster.project("vision", members=["ann", "bob"])


def array(cluster, indexes, max_running=None, *, options=None, **fields):
    job = {"project": "vision", "resources": {"cpu": 1}, **fields}
    body = {"job": job, "indexes": indexes, "max_running": max_running}
    return cluster.post("/v1/arrays", body, **options or {})


def test_a_gang_starts_and_stops_as_one(cluster):
    blocker = cluster.submit("vision", cpu=1)
    gang = cluster.submit("vision", cpu=1, count=4)
    assert (gang["state"], gang["allocations"]) == ("pending", [])
    cluster.release(blocker)
    assert sorted(one["node"] for one in cluster.job(gang)["allocations"]) == ["n1", "n1", "n2", "n2"]
    cluster.post("/v1/nodes/n2/down")
    assert cluster.states(gang) == ["failed"]
    assert not any(cluster.used("vision")["shared"].values())


def test_an_array_runs_no_more_than_its_cap_and_holds_up_nobody(cluster):
    assert array(cluster, "0-8:4, 17,3", 2, time_limit=10)["jobs"] == {"pending": 3, "running": 2}
    assert cluster.job(3)["reason"]["code"] == "array_limit"
    assert cluster.get("/v1/jobs/5/why")["estimated_start"] == at(20)
    assert cluster.submit("vision", cpu=2)["state"] == "running"
    cluster.advance(30)
    cluster.catch_up()
    jobs = cluster.items("/v1/jobs?array=1")
    assert [job["array"]["index"] for job in jobs] == [0, 3, 4, 8, 17]
    assert [job["started_at"] for job in jobs] == [at(0), at(0), at(10), at(10), at(20)]
    (listed,) = cluster.items("/v1/arrays")
    assert (listed["state"], listed["jobs"]) == ("failed", {"expired": 5})


def test_an_array_is_steered_as_one_by_its_user_alone(cluster):
    ann, bob = cluster.token("ann"), cluster.token("bob")
    for _ in range(2):
        assert array(cluster, "1-6", hold=True, options={"token": ann, "key": "once"})["id"] == 1
    cluster.post("/v1/arrays/1/cancel", token=bob, status=403)
    assert cluster.post("/v1/arrays/1/resume", token=ann)["jobs"] == {"pending": 2, "running": 4}
    cluster.post("/v1/jobs/5/hold", token=ann)
    cluster.post("/v1/jobs/6/hold")
    assert cluster.post("/v1/arrays/1/resume", token=ann, status=403)["code"] == "held_by_admin"
    assert cluster.get("/v1/arrays/1")["jobs"] == {"held": 2, "running": 4}
    assert cluster.post("/v1/arrays/1/cancel", token=ann)["state"] == "cancelled"
    assert cluster.get("/v1/arrays/1?wait=30s")["jobs"] == {"cancelled": 6}
    cluster.get("/v1/arrays/2", status=404)


def test_bad_arrays_and_dependencies_create_no_job(cluster):
    refused = {"status": 422}
    for indexes, named in ("", "indexes"), ("5-1", "empty"), ("0-9%2", "max_running"), ("0-999999", "limit"):
        assert named in array(cluster, indexes, options=refused)["detail"]
    assert "max_running" in array(cluster, "1", 0, options=refused)["detail"]
    assert "if_busy" in array(cluster, "1", if_busy="refuse", options=refused)["detail"]
    assert array(cluster, "1-2", count=5, options=refused)["code"] == "impossible"
    for after in [1], [-1], [{"array": 1}], [{}], [{"job": 1, "array": 1}], [{"job": 1, "on": "ok"}]:
        assert "after" in cluster.submit("vision", cpu=1, after=after, status=422)["detail"]
    assert cluster.items("/v1/jobs") == []


@pytest.mark.parametrize("kind", ["job", "array"])
@pytest.mark.parametrize(
    ("verb", "expected"),
    [("release", ["running", "cancelled", "running"]), ("cancel", ["cancelled", "running", "running"])],
)
def test_a_dependency_is_met_or_lost_alike_before_and_after_submission(cluster, kind, verb, expected):
    def dependents():
        conditions = ("success", "failure", "any")
        return [cluster.submit("vision", cpu=0.5, after=[{kind: 1, "on": on}]) for on in conditions]

    array(cluster, "1-2")
    early = dependents()
    assert {job["reason"]["code"] for job in early} == {"dependency"}
    cluster.post(f"/v1/{kind}s/1/{verb}")
    cluster.catch_up()
    late = dependents()
    assert cluster.states(*early) == cluster.states(*late) == expected
    reason = cluster.job(early[expected.index("cancelled")])["end_reason"]
    assert reason["code"] == "dependency_failed"
    assert f"{kind} 1" in reason["message"]


def test_one_failure_loses_an_arrays_success_at_once_and_is_remembered_to_its_end(cluster):
    array(cluster, "1-2")
    jobs = [cluster.submit("vision", cpu=1, after=[{"array": 1, "on": on}]) for on in ("success", "failure")]
    cluster.post("/v1/jobs/1/cancel")
    assert cluster.states(*jobs) == ["cancelled", "pending"]
    cluster.catch_up()
    cluster.restart()
    cluster.release(2)
    assert cluster.states(*jobs) == ["cancelled", "running"]


def test_a_lost_dependency_cancels_the_whole_chain(cluster):
    first = cluster.submit("vision", cpu=1)
    other = cluster.submit("vision", cpu=1)
    second = cluster.submit("vision", cpu=1, after=[first["id"], other["id"]], hold=True)
    third = array(cluster, "1-3", after=[second["id"]])
    cleanup = cluster.submit("vision", cpu=1, after=[{"array": third["id"], "on": "any"}])
    cluster.release(other)
    cluster.post(f"/v1/jobs/{first['id']}/cancel")
    assert cluster.get(f"/v1/arrays/{third['id']}")["jobs"] == {"cancelled": 3}
    assert cluster.states(second, cleanup) == ["cancelled", "running"]


def test_a_held_or_dependent_job_takes_no_promise_and_keeps_its_place(cluster):
    cluster.patch("/v1/scheduler", {"backfill": "none"})
    first = cluster.submit("vision", cpu=2)
    held = cluster.submit("vision", cpu=2, count=2)
    cluster.submit("vision", cpu=2, count=2, after=[held["id"]])
    assert cluster.post(f"/v1/jobs/{held['id']}/hold")["reason"]["code"] == "held"
    passing, later = (cluster.submit("vision", cpu=2) for _ in range(2))
    cluster.post(f"/v1/jobs/{passing['id']}/hold", status=409)
    cluster.post(f"/v1/jobs/{held['id']}/resume")
    cluster.release(first)
    cluster.release(passing)
    assert cluster.states(held, later) == ["running", "pending"]


def test_a_changed_limit_or_priority_takes_effect_at_once(cluster):
    cluster.submit("vision", cpu=2, time_limit=100)
    cluster.submit("vision", cpu=2, count=2, time_limit=100, priority=40)
    shortened, raised = (cluster.submit("vision", cpu=1, time_limit=500, priority=40) for _ in range(2))
    assert cluster.states(shortened, raised) == ["pending", "pending"]
    assert cluster.patch(f"/v1/jobs/{shortened['id']}", {"time_limit": 100})["state"] == "running"
    assert "max_priority" in cluster.patch(f"/v1/jobs/{raised['id']}", {"priority": 51}, status=422)["detail"]
    assert cluster.patch(f"/v1/jobs/{raised['id']}", {"priority": 50})["state"] == "running"
