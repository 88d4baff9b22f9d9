"""Heavy users yield."""

import pytest

from support.cluster import DAY, HOUR, Cluster


def set_up(cluster):
    cluster.node("n1", cpu=64, gpu=4)
    cluster.project("speech")
    cluster.project("vision")


def order_of_starts(cluster, *accounts):
    """Submits a job for each project and user, and lets one pass start them all."""
    position = cluster.position()
    cluster.patch("/v1/scheduler", {"enabled": False})
    jobs = {cluster.submit(project, cpu=1, user=user)["id"]: user for project, user in accounts}
    cluster.patch("/v1/scheduler", {"enabled": True})
    return [jobs[event["data"]["job_id"]] for event in cluster.events("job.started", after=position)]


def test_one_pass_over_an_empty_cluster_interleaves_projects(cluster):
    set_up(cluster)
    assert order_of_starts(cluster, *[("vision", "ann")] * 3, *[("speech", "bob")] * 3) == ["ann", "bob"] * 3


def test_the_project_and_then_the_user_with_least_of_the_dominant_resource_goes_first(cluster):
    set_up(cluster)
    cluster.submit("vision", cpu=1, gpu=2, time_limit=DAY, user="ann")
    cluster.submit("speech", cpu=16, time_limit=DAY, user="cat")
    cluster.advance(DAY)
    speech, vision = cluster.items("/v1/shares")
    assert [(one["rank"], one["entitled"], one["received"]) for one in (speech, vision)] == [
        (1, 0.5, 0.3333),
        (2, 0.5, 0.6667),
    ]
    accounts = ("vision", "ann"), ("vision", "bob"), ("speech", "cat")
    assert order_of_starts(cluster, *accounts) == ["cat", "bob", "ann"]
    assert [user["user"] for user in cluster.get("/v1/shares/vision")["users"]] == ["bob", "ann"]
    cluster.project("vision", share=3)
    assert cluster.get("/v1/shares/vision")["rank"] == 1
    cluster.get("/v1/shares/nobody", status=404)


def test_private_use_is_free_and_a_paused_queue_is_charged_like_any_other(cluster):
    set_up(cluster)
    cluster.project("owner", private={"cpu": 1})
    cluster.put("/v1/queues/batch", {})
    for project, queue in ("owner", "default"), ("speech", "default"), ("vision", "batch"):
        cluster.submit(project, cpu=1, time_limit=180, queue=queue)
    cluster.advance(60)
    cluster.patch("/v1/queues/batch", {"state": "paused"})
    cluster.advance(120)
    seconds = [share["decayed_use"].get("cpu", 0) * HOUR for share in cluster.items("/v1/shares")]
    assert seconds == pytest.approx([0, 180, 180], abs=0.05)


@pytest.mark.parametrize("snapshot_every", [3, 10_000])
def test_use_halves_with_each_half_life_across_restarts(tmp_path, snapshot_every):
    with Cluster(tmp_path, snapshot_every=snapshot_every) as cluster:

        def hours(query=""):
            return cluster.get(f"/v1/shares/vision{query}")["decayed_use"]["cpu"]

        set_up(cluster)
        cluster.submit("vision", cpu=8, time_limit=HOUR)
        cluster.advance(HOUR / 2)
        cluster.catch_up()
        cluster.restart()
        cluster.advance(HOUR / 2)
        at_the_end, position = hours(), cluster.position()
        assert at_the_end == pytest.approx(8, rel=0.003)
        cluster.advance(7 * DAY)
        cluster.patch("/v1/scheduler", {"half_life": "1d"})
        cluster.catch_up()
        cluster.restart(down_for=2 * DAY)
        assert hours() == pytest.approx(at_the_end / 8, abs=1e-5)
        assert hours(f"?at={position}") == at_the_end
