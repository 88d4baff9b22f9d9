"""Stories and differences."""

import pytest

from support.cluster import HOUR, MINUTE, at


@pytest.fixture(autouse=True)
def _lab(cluster):
    cluster.node("n1", cpu=2, memory="8GiB")
    cluster.project("lab", max_priority=100)


def told(cluster, path):
    return [line["text"] for line in cluster.get(f"/v1/{path}")["lines"]]


def test_a_job_tells_what_it_waited_for_and_who_evicted_it(cluster):
    cluster.patch("/v1/queues/default", {"state": "paused"})
    low = cluster.submit("lab", cpu=2, priority=10, preemptible=True, requeue=True, user="ada")
    cluster.advance(5 * MINUTE)
    cluster.post("/v1/jobs/1/hold?reason=bad+input")
    cluster.patch("/v1/queues/default", {"state": "running"})
    cluster.advance(2 * MINUTE)
    cluster.post("/v1/jobs/1/resume")
    cluster.advance(HOUR)
    cluster.submit("lab", cpu=2, priority=90, time_limit="10m", user="alan")
    cluster.advance(HOUR)
    cluster.release(low)
    cluster.catch_up()
    cluster.restart()
    story = cluster.get("/v1/jobs/1/story")
    assert story["summary"] == (
        "Job 1 (lab, ada; 2 CPUs) ended as completed. It waited 17m: 10m for room in the shared pool, "
        "5m for its queue to be resumed, 2m on hold. It ran for 1h50m in 2 attempts. "
        "It was evicted by job 2 (lab, alan)."
    )
    waits = [(wait["attempt"], wait["code"], wait["seconds"]) for wait in story["waits"]]
    assert waits == [(1, "queue_paused", 300), (1, "held", 120), (2, "pool_full", 600)]
    lines = {line["type"]: line for line in story["lines"]}
    assert (lines["job.held"]["by"], lines["job.held"]["reason"]) == (
        "admin, with POST /v1/jobs/1/hold",
        "bad input",
    )
    assert lines["job.requeued"]["by"] == "the scheduler, in a scheduling pass"
    assert "Evicted for job 2" in lines["job.requeued"]["text"]
    assert "This is attempt 2. It had waited 10m" in lines["job.started"]["text"]
    assert any(text.startswith("Job 1 (lab, ada) was requeued.") for text in told(cluster, "jobs/2/story"))
    then = cluster.get(f"/v1/jobs/1/story?at={at(3 * MINUTE)}")["summary"]
    assert then.endswith("is pending. It waited 3m for its queue to be resumed.")
    cluster.get(f"/v1/jobs/2/story?at={at(0)}", status=404)


def test_nodes_projects_and_reservations_keep_their_stories_once_removed(cluster):
    booking = {"nodes": ["n1"], "start": at(60), "duration": "1h", "projects": ["lab"]}
    cluster.put("/v1/reservations/course", booking)
    cluster.submit("lab", cpu=1, reservation="course", time_limit="1m")
    cluster.advance(2 * HOUR)
    cluster.patch("/v1/projects/lab", {"private": {"memory": "1GiB"}, "max_lifetime": "2h"})
    cluster.post("/v1/nodes/n1/drain")
    for path in ("reservations/course", "nodes/n1", "projects/lab"):
        cluster.delete(f"/v1/{path}")
    started = "Job 1 (lab, admin) started on n1 in the reserved tier."
    node, project = told(cluster, "nodes/n1/story"), told(cluster, "projects/lab/story")
    assert node[0] == "Node n1 was added with resources.cpu 2; resources.memory 8GiB."
    assert {started, "Node n1 began to drain.", "Node n1 was removed."} < set(node)
    assert project[0] == "Project lab was created with max_priority 100."
    assert (
        "Project lab was changed: private.memory from none to 1GiB; max_lifetime from none to 2h." in project
    )
    assert {started, "Reservation course gave its nodes back after 1h."} < set(
        told(cluster, "reservations/course/story")
    )
    latest = cluster.get("/v1/nodes/n1/story?limit=2")
    assert told(cluster, f"nodes/n1/story?before={latest['earlier']}") == node[:-2]
    assert cluster.get("/v1/nodes/n2/story", status=404)["code"] == "node_not_found"


def test_a_diff_has_settings_use_and_jobs(cluster):
    ending, _ = cluster.submit("lab", cpu=1), cluster.submit("lab", memory="1GiB")
    first = cluster.position()
    cluster.release(ending)
    cluster.release(cluster.submit("lab", cpu=1))
    cluster.submit("lab", cpu=2)
    cluster.project("speech")
    cluster.post("/v1/nodes/n1/drain")
    second = cluster.position()
    cluster.project("later")
    diff = cluster.get(f"/v1/diff?since={first}&until={second}")
    changes = {(one["kind"], one["name"]): one for one in diff["changes"]}
    assert changes.keys() == {("node", "n1"), ("pool", ""), ("project", "lab"), ("project", "speech")}
    node = changes["node", "n1"]
    assert [(node[side]["state"], node[side]["used"]["cpu"]) for side in ("before", "after")] == [
        ("ready", 1),
        ("draining", 2),
    ]
    jobs = [
        (job["id"], job["before"] and job["before"]["state"], job["after"]["state"]) for job in diff["jobs"]
    ]
    assert (jobs, diff["jobs_passed"]) == ([(1, "running", "completed"), (4, None, "running")], 1)
    same = cluster.get(f"/v1/diff?since={first}&until={first}")
    assert same["changes"] == same["jobs"] == []
    assert "Swap" in cluster.get(f"/v1/diff?since={second}&until={first}", status=422)["detail"]
