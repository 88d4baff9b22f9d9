"""A job that makes the scheduler raise is set aside and reported, and the rest go on."""

import pytest

from tenure.scheduler.demand import Demand
from tenure.scheduler.fitting import Fitting
from tenure.scheduler.passes import Pass
from tenure.scheduler.rooms import Rooms


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision", members=["ada"])
    return cluster


def break_when(monkeypatch, owner, method, condition):
    sound = getattr(owner, method)

    def broken(self, *arguments, **options):
        if condition(self, *arguments):
            raise ZeroDivisionError("a secret of another project")
        return sound(self, *arguments, **options)

    monkeypatch.setattr(owner, method, broken)


def states(cluster):
    return [job["state"] for job in sorted(cluster.items("/v1/jobs"), key=lambda job: job["id"])]


def reported(caplog):
    messages = [record.getMessage() for record in caplog.records if record.exc_info]
    caplog.clear()
    return messages


def test_the_job_is_held_with_its_reason_until_an_admin_resumes_it(cluster, monkeypatch, caplog):
    ada = cluster.token("ada", "member")
    with monkeypatch.context() as bug:
        break_when(bug, Fitting, "fit", lambda _, job, terms: job.spec.name == "bad")
        assert cluster.submit("vision", cpu=1, name="bad", token=ada)["state"] == "held"
        assert cluster.submit("vision", cpu=1)["state"] == "running"
        cluster.restart()
        (reason,) = cluster.get("/v1/jobs/1/why")["reasons"]
        assert (reason["code"], reason["fault"]) == ("set_aside", "ZeroDivisionError")
        assert "secret" not in reason["message"]
        (event,) = [event for event in cluster.events() if event["type"] == "job.held"]
        assert (event["actor"]["kind"], event["data"]["fault"]) == ("system", "ZeroDivisionError")
        assert cluster.post("/v1/jobs/1/resume", token=ada, status=403)["code"] == "held_by_admin"
        assert cluster.post("/v1/jobs/1/resume")["state"] == "held"
    assert cluster.post("/v1/jobs/1/resume")["state"] == "running"
    assert reported(caplog) == ["A pass failed. Set aside: job 1."] * 2


def test_only_the_culprits_are_picked_from_a_line_of_like_jobs(cluster, monkeypatch, caplog):
    cluster.patch("/v1/scheduler", {"enabled": False})
    for name in ("good", "bad", "good", "bad", "good"):
        cluster.submit("vision", cpu=1, name=name)
    break_when(monkeypatch, Fitting, "fit", lambda _, job, terms: job.spec.name == "bad")
    cluster.patch("/v1/scheduler", {"enabled": True})
    assert states(cluster) == ["running", "held", "running", "held", "running"]
    assert len(reported(caplog)) == 2


def test_an_array_whose_shape_cannot_be_read_is_set_aside_at_once(cluster, monkeypatch, caplog):
    cluster.patch("/v1/scheduler", {"enabled": False})
    cluster.post("/v1/arrays", {"job": {"project": "vision", "resources": {"cpu": 3}}, "indexes": "1-40"})
    cluster.submit("vision", cpu=1)
    break_when(monkeypatch, Demand, "__init__", lambda _, state, spec: spec.array)
    cluster.patch("/v1/scheduler", {"enabled": True})
    assert states(cluster) == ["held"] * 40 + ["running"]
    assert cluster.get("/v1/jobs/40/why")["reasons"][0]["code"] == "set_aside"
    assert reported(caplog) == ["A pass failed. Set aside: job 1 and 39 like it."]


def test_a_plan_that_would_pass_a_quota_is_not_stored(cluster, monkeypatch, caplog):
    cluster.project("speech", private={"cpu": 2})
    cluster.submit("speech", cpu=2, tier="private")
    monkeypatch.setattr(Rooms, "first_short", lambda *_: None)
    assert cluster.submit("speech", cpu=2, tier="private")["state"] == "held"
    assert cluster.submit("vision", cpu=1)["state"] == "running"
    assert cluster.used("speech")["private"]["cpu"] == 2
    assert reported(caplog) == ["A pass failed. Set aside: job 2."]


def test_a_fault_that_no_waiting_job_causes_holds_nobody_and_lets_commands_in(cluster, monkeypatch, caplog):
    cluster.submit("vision", cpu=8)
    cluster.submit("vision", cpu=1)
    break_when(monkeypatch, Pass, "run", lambda run: run.plan.state.nodes.get("odd"))
    cluster.node("odd", cpu=1)
    cluster.post("/v1/jobs/1/release")
    cluster.delete("/v1/nodes/odd")
    assert states(cluster) == ["completed", "running"]
    assert set(reported(caplog)) == {"A pass failed, and no waiting job is the cause. Nothing can start."}
