"""Who may evict whom, who is chosen, and how the room is kept meanwhile."""

import pytest

from support.cluster import HOUR, at


@pytest.fixture(autouse=True)
def _lab(cluster):
    cluster.patch("/v1/scheduler", {"placement": "binpack"})
    cluster.project("lab", max_priority=100)


def on(node):
    return [{"attribute": "node.name", "operator": "=", "value": node}]


def low(cluster, project="lab", priority=10, **fields):
    return cluster.submit(project, priority=priority, preemptible=True, **fields)


def cause(cluster, job):
    reason = cluster.job(job)["end_reason"]
    return reason["by_job"], reason["rule"]


def test_a_job_evicts_only_preemptible_ones_at_least_ten_below_it(cluster):
    cluster.node("n1", cpu=2)
    firm, victim = cluster.submit("lab", cpu=1, priority=0), low(cluster, cpu=1, priority=41)
    assert cluster.submit("lab", cpu=1, priority=50)["state"] == "pending"
    first, second = (cluster.submit("lab", cpu=1, priority=51) for _ in range(2))
    assert cluster.states(firm, victim, first, second) == ["running", "evicted", "running", "pending"]
    assert cause(cluster, victim) == (first["id"], "job_priority")


def test_the_priority_of_queues_counts_before_that_of_jobs(cluster):
    cluster.node("n1", cpu=1)
    cluster.put("/v1/queues/high", {"priority": 1})
    victim = low(cluster, cpu=1, priority=100)
    winner = low(cluster, cpu=1, priority=0, queue="high")
    assert cause(cluster, victim) == (winner["id"], "queue_priority")
    assert cluster.states(cluster.submit("lab", cpu=1, priority=100), winner) == ["pending", "running"]


def test_private_work_is_evicted_only_by_its_own_projects_private_jobs(cluster):
    cluster.node("n1", cpu=2)
    cluster.node("n2", cpu=8)
    for name in ("lab", "other"):
        cluster.project(name, private={"cpu": 4}, max_priority=100)
    victim = low(cluster, cpu=2, constraints=on("n1"))
    for project, tier in (("other", "private"), ("other", "shared"), ("lab", "shared")):
        rival = cluster.submit(project, cpu=2, tier=tier, priority=100, constraints=on("n1"))
        assert cluster.release(rival)["state"] == "cancelled"
    own = cluster.submit("lab", cpu=2, tier="private", constraints=on("n1"))
    assert cause(cluster, victim) == (own["id"], "job_priority")


@pytest.mark.parametrize(
    "caps", [{"private": {"cpu": 4}, "shared_limit": {"cpu": 0}}, {"shared_limit": {"cpu": 4}}]
)
def test_a_job_at_its_projects_cap_evicts_exactly_one_of_its_own(cluster, caps):
    cluster.node("n1", cpu=100)
    cluster.project("lab", **caps)
    cluster.project("other")
    bystander = low(cluster, "other", cpu=1, priority=0)
    victims = [low(cluster, cpu=1) for _ in range(4)]
    assert cluster.submit("lab", cpu=1)["state"] == "running"
    assert cluster.states(bystander, *victims) == ["running"] * 4 + ["evicted"]


def test_nobody_is_evicted_for_a_job_that_would_still_not_start(cluster):
    cluster.node("n1", cpu=4)
    cluster.submit("lab", cpu=1)
    victim = low(cluster, cpu=3)
    assert cluster.states(cluster.submit("lab", cpu=4), victim) == ["pending", "running"]


@pytest.mark.parametrize(
    ("running", "wanted", "evicted"),
    [
        ([(1, 10), (1, 10), (4, 10), (1, 10), (1, 10)], 4, [2]),
        ([(4, 20), (2, 10), (2, 10)], 4, [1, 2]),
        ([(1, 10), (4, 20), (3, 30)], 4, [1]),
        ([(2, 10), (6, 10)], 1, [0]),
        ([(2, 10), (3, 10), (3, 10)], 6, [1, 2]),
    ],
)
def test_the_lowest_that_suffice_are_evicted_and_of_those_the_fewest(cluster, running, wanted, evicted):
    cluster.node("n1", cpu=8)
    jobs = [low(cluster, cpu=cpu, priority=priority) for cpu, priority in running]
    assert cluster.submit("lab", cpu=wanted)["state"] == "running"
    assert [index for index, state in enumerate(cluster.states(*jobs)) if state == "evicted"] == evicted


def test_victims_come_from_the_node_that_needs_the_fewest(cluster):
    for name, sizes in (("n1", [1, 1, 1, 1]), ("n2", [2, 2]), ("n3", [1, 1, 2])):
        cluster.node(name, cpu=4)
        for cpu in sizes:
            low(cluster, cpu=cpu)
    assert cluster.submit("lab", cpu=4)["allocations"][0]["node"] == "n2"
    assert len(cluster.items("/v1/jobs?state=evicted")) == 2


def test_a_whole_gpu_is_cleared_on_the_device_with_the_fewest_sharers(cluster):
    cluster.node("n1", gpu=2)
    jobs = [low(cluster, gpu=gpu) for gpu in (0.4, 0.4, 0.7)]
    assert cluster.submit("lab", gpu=1)["state"] == "running"
    assert cluster.states(*jobs) == ["running", "running", "evicted"]


def test_a_tie_among_victims_falls_the_same_way_after_a_restart(cluster):
    cluster.node("n1", cpu=3)
    jobs = [low(cluster, cpu=1) for _ in range(3)]
    cluster.patch(f"/v1/jobs/{jobs[0]['id']}", {"time_limit": HOUR})
    request = {"project": "lab", "resources": {"cpu": 1}}
    before = cluster.post("/v1/jobs/dry-run", request)
    cluster.restart()
    assert cluster.post("/v1/jobs/dry-run", request) == before
    assert [victim["job"] for victim in before["evictions"]] == [jobs[2]["id"]]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_job_is_safe_for_its_min_run_and_not_a_moment_longer(cluster, restarts):
    cluster.node("n1", cpu=1)
    victim, winner = low(cluster, cpu=1, min_run=100), cluster.submit("lab", cpu=1)
    if restarts:
        cluster.restart()
    cluster.advance(99)
    assert cluster.states(victim, winner) == ["running", "pending"]
    cluster.advance(50)
    assert cluster.job(winner)["started_at"] == at(100)


def test_grace_and_min_run_are_capped(cluster):
    cluster.node("n1", cpu=1)
    cluster.patch("/v1/scheduler", {"max_grace": 10, "max_min_run": 20})
    assert "max_grace" in low(cluster, cpu=1, grace=11, status=422)["detail"]
    assert "max_min_run" in low(cluster, cpu=1, min_run=21, status=422)["detail"]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_room_is_kept_through_the_grace_even_from_a_higher_job(cluster, restarts):
    cluster.node("n1", cpu=4)
    victim, winner = low(cluster, cpu=2, grace=30), cluster.submit("lab", cpu=4)
    assert (winner["reason"]["code"], cluster.job(victim)["stop_by"]) == ("evicting", at(30))
    if restarts:
        cluster.restart(down_for=5)
    latecomer = cluster.submit("lab", cpu=2, priority=100, time_limit=60)
    cluster.advance_to(29)
    assert cluster.states(victim, winner, latecomer) == ["stopping", "pending", "pending"]
    cluster.advance_to(30)
    assert cluster.states(victim, winner, latecomer) == ["evicted", "running", "pending"]


def test_a_victim_that_leaves_early_lets_the_job_start_and_is_not_requeued(cluster):
    cluster.node("n1", cpu=1)
    victim, winner = low(cluster, cpu=1, grace=30, requeue=True), cluster.submit("lab", cpu=1)
    cluster.release(victim)
    assert cluster.states(victim, winner) == ["evicted", "running"]


def test_two_jobs_share_the_room_of_one_victim(cluster):
    cluster.node("n1", cpu=6)
    spared, victim = low(cluster, cpu=2, priority=20), low(cluster, cpu=4, grace=30)
    winners = [cluster.submit("lab", cpu=2) for _ in range(2)]
    cluster.advance(30)
    assert cluster.states(spared, victim, *winners) == ["running", "evicted", "running", "running"]


def test_a_claimant_does_not_take_the_room_that_was_cleared_for_another(cluster):
    cluster.node("n1", cpu=4)
    slow = low(cluster, cpu=2, grace=600)
    low(cluster, cpu=2, priority=50, grace=10)
    first, second = cluster.submit("lab", cpu=2), cluster.submit("lab", cpu=2, priority=90)
    cluster.advance(10)
    assert cluster.states(slow, first, second) == ["stopping", "pending", "running"]
    cluster.advance_to(600)
    assert cluster.states(first) == ["running"]


def test_a_claimant_does_not_take_a_part_of_the_room_that_another_is_gathering(cluster):
    cluster.node("n1", cpu=6)
    low(cluster, cpu=2, grace=600)
    for grace in (10, 20):
        low(cluster, cpu=2, priority=50, grace=grace)
    first, second = cluster.submit("lab", cpu=2), cluster.submit("lab", cpu=4, priority=90)
    cluster.advance(20)
    assert cluster.states(first, second) == ["pending", "running"]


def test_room_that_passes_from_a_victim_to_a_claimant_is_counted_once(cluster):
    cluster.node("n1", cpu=8)
    cluster.project("lab", shared_limit={"cpu": 6})
    cluster.project("other")
    victim, winner = low(cluster, cpu=4, grace=30), cluster.submit("lab", cpu=4)
    others = [cluster.submit(project, cpu=2) for project in ("lab", "other", "other")]
    assert cluster.states(victim, winner, *others) == ["stopping", "pending", "running", "running", "pending"]
    cluster.advance(30)
    assert cluster.states(winner, others[2]) == ["running", "pending"]


def test_a_job_whose_kept_room_is_drained_looks_again(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=1)
    first, second = low(cluster, cpu=1, grace=30), low(cluster, cpu=1, priority=20)
    winner = cluster.submit("lab", cpu=1)
    assert cluster.states(first, second) == ["stopping", "running"]
    cluster.post("/v1/nodes/n1/drain")
    assert cluster.job(winner)["allocations"][0]["node"] == "n2"


def test_a_spoilt_claim_is_given_up_even_if_its_victim_runs_again_elsewhere(cluster):
    cluster.node("n1", cpu=4)
    quick, _ = low(cluster, cpu=1, requeue=True), low(cluster, cpu=3, grace=30)
    winner = cluster.submit("lab", cpu=4)
    cluster.node("small", cpu=2)
    cluster.node("large", cpu=4)
    cluster.node("n1", cpu=3)
    assert cluster.states(quick) == ["running"]
    cluster.advance(30)
    assert [allocation["node"] for allocation in cluster.job(winner)["allocations"]] == ["large"]


def test_a_job_whose_claim_is_spoilt_keeps_its_place_ahead_of_lower_ones(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=2)
    low(cluster, cpu=2, grace=30, constraints=on("n2"))
    winner = cluster.submit("lab", cpu=2, count=2)
    cluster.node("n3", cpu=2)
    low(cluster, cpu=2, constraints=on("n3"), priority=30)
    lower = cluster.submit("lab", cpu=2, priority=20, constraints=on("n1"))
    cluster.post("/v1/nodes/n2/drain")
    assert cluster.states(winner, lower) == ["running", "pending"]


def test_a_gang_does_not_start_in_kept_room_that_no_longer_meets_its_rule(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=1, attributes={"rack": "a"})
    low(cluster, cpu=1, count=2, grace=30)
    gang = cluster.submit(
        "lab", cpu=1, count=2, constraints=[{"attribute": "rack", "operator": "same_property"}]
    )
    for name in ("n3", "n2"):
        cluster.node(name, cpu=1, attributes={"rack": "b"})
    cluster.advance(30)
    assert sorted(allocation["node"] for allocation in cluster.job(gang)["allocations"]) == ["n2", "n3"]


def test_a_long_grace_elsewhere_does_not_shield_a_victim_before_a_reservation(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=1)
    victim = low(cluster, cpu=1, time_limit=HOUR, constraints=on("n1"))
    bystander = low(cluster, cpu=1, grace=HOUR, constraints=on("n2"))
    booking = {"nodes": ["n1"], "start": at(HOUR), "duration": HOUR, "projects": ["lab"]}
    cluster.put("/v1/reservations/course", booking)
    winner = cluster.submit("lab", cpu=1, time_limit=60, constraints=on("n1"))
    assert cluster.states(victim, bystander, winner) == ["evicted", "running", "running"]


def test_cancelling_a_victim_calls_off_its_requeue(cluster):
    cluster.node("n1", cpu=1)
    victim, winner = low(cluster, cpu=1, grace=30, requeue=True), cluster.submit("lab", cpu=1)
    cluster.advance(10)
    assert cluster.post(f"/v1/jobs/{victim['id']}/cancel")["stop_by"] == at(30)
    cluster.advance(20)
    assert cluster.states(victim, winner) == ["cancelled", "running"]


def test_cancelling_the_claimant_frees_the_kept_room_and_the_victim_comes_back(cluster):
    cluster.node("n1", cpu=2)
    victim, winner = low(cluster, cpu=1, grace=30, requeue=True), cluster.submit("lab", cpu=2)
    small = cluster.submit("lab", cpu=1, priority=10)
    cluster.release(winner)
    assert cluster.states(victim, small) == ["stopping", "running"]
    cluster.advance(30)
    assert (cluster.job(victim)["state"], cluster.job(victim)["attempt"]) == ("running", 2)


def test_a_victim_is_requeued_in_its_old_place_and_remembers_who_evicted_it(cluster):
    cluster.node("n1", cpu=1)
    victim, younger = (low(cluster, cpu=1, requeue=True) for _ in range(2))
    cluster.advance(5)
    winner = cluster.submit("lab", cpu=1)
    cluster.release(winner)
    assert cluster.states(victim, younger) == ["running", "pending"]
    cluster.release(victim)
    cluster.catch_up()
    cluster.restart()
    (attempt,) = cluster.job(victim)["earlier_attempts"]
    assert (attempt["state"], attempt["ended_at"]) == ("evicted", at(5))
    assert (attempt["end_reason"]["by_job"], attempt["end_reason"]["rule"]) == (winner["id"], "job_priority")
