"""The life of a command, as its agents tell it."""

import pytest

from support.cluster import at
from support.commands import cancel, end_of
from support.scripted_agent import ScriptedAgent


@pytest.fixture
def agent(cluster):
    cluster.project("lab")
    cluster.patch("/v1/scheduler", {"node_timeout": "1d"})
    return ScriptedAgent(cluster, "a")


@pytest.fixture
def other(cluster, agent):
    return ScriptedAgent(cluster, "b")


def run(cluster, *agents, **fields):
    """Each member fills a node."""
    job = cluster.submit("lab", **{"cpu": 4, "command": ["train"], **fields})
    for agent in agents:
        agent.start_all()
    return job


def stop_of(agent):
    [order] = agent.work()["orders"]
    return order["is_stopping"], order["stop_in"], order["grace"]


def test_an_exit_frees_the_room_and_saying_it_again_changes_nothing(cluster, agent):
    job, following = run(cluster, agent), run(cluster)
    agent.exit(job, 0)
    position = cluster.position()
    agent.report({(job["id"], 1, 0): {"exit_code": 9}})
    assert (end_of(cluster.job(job)), cluster.position()) == (("completed", "exited", 0), position)
    assert agent.ordered() == [(following["id"], 1, 0)]


def test_a_command_holds_its_room_past_its_grace_until_its_processes_are_gone(cluster, agent):
    job, following = run(cluster, agent, grace=30), run(cluster)
    cancel(cluster, job)
    cluster.advance(10)
    assert stop_of(agent) == (True, 0, 20)
    cluster.advance(600)
    assert (stop_of(agent), cluster.states(job, following)) == ((True, 0, 0), ["stopping", "pending"])
    agent.exit(job, 137, stopped="asked")
    assert (end_of(cluster.job(job)), cluster.states(following)) == (
        ("cancelled", "cancelled", 137),
        ["running"],
    )


def test_orders_count_down_to_the_time_limit_and_follow_an_extension(cluster, agent):
    job = run(cluster, agent, time_limit=100, grace=30)
    cluster.advance(40)
    assert stop_of(agent) == (False, 60, 30)
    cluster.patch(f"/v1/jobs/{job['id']}", {"time_limit": 200})
    assert stop_of(agent) == (False, 160, 30)
    cluster.advance(160)
    assert stop_of(agent) == (True, 0, 30)


@pytest.mark.parametrize(
    ("exit", "end"),
    [
        ({"exit_code": 0}, ("completed", "exited", 0)),
        ({"exit_code": 2}, ("failed", "exit_code", 2)),
        ({"exit_code": 0, "stopped": "time_limit"}, ("expired", "time_limit", 0)),
    ],
)
def test_a_result_that_arrives_after_the_deadline_says_what_really_happened(cluster, agent, exit, end):
    job = run(cluster, agent, time_limit=100)
    cluster.restart(down_for=1000)
    agent.exit(job, **exit)
    assert end_of(cluster.job(job)) == end


def test_a_supervisor_whose_clock_is_ahead_still_ends_the_job_as_expired(cluster, agent):
    job = run(cluster, agent, time_limit=100, retries=1)
    agent.exit(job, 143, stopped="time_limit")
    assert end_of(cluster.job(job)) == ("expired", "time_limit", 143)


def test_retries_count_failures_and_not_lost_nodes(cluster, agent):
    job = run(cluster, retries=2)
    for exit in ({"exit_code": 1}, {"exit_code": None, "fault": "lost"}, {"exit_code": 2}, {"exit_code": 3}):
        agent.start_all()
        agent.exit(job, **exit)
    job = cluster.job(job)
    assert (end_of(job), job["attempt"]) == (("failed", "exit_code", 3), 4)
    assert [attempt["exit_code"] for attempt in job["earlier_attempts"]] == [1, None, 2]


def test_the_exit_of_an_earlier_attempt_does_not_end_a_later_one(cluster, agent):
    job = run(cluster, agent, retries=1)
    agent.exit(job, 1)
    agent.report({(job["id"], 1, 0): {"exit_code": 1}})
    assert agent.ordered() == [(job["id"], 2, 0)]


def test_a_member_is_lost_if_the_agent_forgets_it_but_not_if_it_has_yet_to_start(cluster, agent):
    job = run(cluster, requeue=False)
    agent.report()
    assert cluster.states(job) == ["running"]
    agent.start_all()
    agent.running = []
    agent.report()
    assert end_of(cluster.job(job)) == ("failed", "node_lost", None)


def test_a_gang_is_told_its_ranks_devices_and_leader(cluster, agent):
    agent.join({"cpu": 8, "gpu": 4}, address="a.lab.example")
    launch = agent.launch(run(cluster, count=2, gpu=2))
    assert (launch["nodes"], launch["leader_address"]) == (["a", "a"], "a.lab.example")
    assert launch["places"] == [{"rank": 0, "gpus": [0, 1]}, {"rank": 1, "gpus": [2, 3]}]


def test_a_gang_completes_when_its_last_member_does(cluster, agent, other):
    job = run(cluster, agent, other, count=2)
    agent.exit(job, 0)
    assert (cluster.states(job), agent.ordered(), stop_of(other)[0]) == (["running"], [], False)
    other.exit(job, 0)
    assert cluster.states(job) == ["completed"]


def test_a_failed_member_stops_its_gang_which_is_retried_whole(cluster, agent, other):
    job = run(cluster, agent, other, count=2, retries=1)
    other.exit(job, 5)
    assert (cluster.states(job), stop_of(agent)[0]) == (["stopping"], True)
    agent.exit(job, 143, stopped="asked")
    assert sorted(agent.ordered() + other.ordered()) == [(job["id"], 2, 0), (job["id"], 2, 1)]
    assert cluster.job(job)["earlier_attempts"][0]["exit_code"] == 5


def test_a_gang_that_loses_a_node_waits_for_its_other_members(cluster, agent, other):
    job = run(cluster, agent, other, count=2)
    cluster.post("/v1/nodes/b/down")
    assert (cluster.states(job), stop_of(agent)[0]) == (["stopping"], True)
    agent.exit(job, 143, stopped="asked")
    assert (cluster.states(job), cluster.used("lab")["shared"]) == (["pending"], {})


def test_an_evicted_command_makes_room_only_once_it_is_gone_and_is_requeued(cluster, agent):
    low = run(cluster, agent, preemptible=True, priority=0, min_run=0, grace=30)
    high = run(cluster)
    cluster.advance(100)
    assert cluster.states(low, high) == ["stopping", "pending"]
    agent.exit(low, 0, stopped="asked")
    assert cluster.states(low, high) == ["pending", "running"]
    assert cluster.job(low)["earlier_attempts"][0]["end_reason"]["by_job"] == high["id"]


def test_a_command_that_finished_before_its_eviction_reached_it_is_not_run_again(cluster, agent):
    low, high = run(cluster, agent, preemptible=True, priority=0, min_run=0), run(cluster)
    agent.exit(low, 0)
    assert cluster.states(low, high) == ["completed", "running"]


def test_a_cancel_during_an_eviction_calls_off_the_requeue(cluster, agent):
    low, _ = run(cluster, agent, preemptible=True, priority=0, min_run=0), run(cluster)
    cancel(cluster, low)
    agent.exit(low, 143, stopped="asked")
    assert cluster.states(low) == ["cancelled"]


def test_a_reservations_job_waits_for_a_command_that_overstays_into_it(cluster, agent):
    job = run(cluster, agent, time_limit=60, grace=30)
    booking = {"nodes": ["a"], "start": at(cluster.now + 100), "duration": 3600, "projects": ["lab"]}
    cluster.put("/v1/reservations/course", booking)
    booked = run(cluster, reservation="course", time_limit=60)
    cluster.advance(200)
    assert cluster.states(job, booked) == ["stopping", "pending"]
    agent.exit(job, 137, stopped="time_limit")
    assert cluster.states(job, booked) == ["expired", "running"]


def test_the_deadline_of_a_drain_moves_a_command_to_another_node(cluster, agent):
    job, other = run(cluster, agent, grace=30), ScriptedAgent(cluster, "b")
    cluster.post("/v1/nodes/a/drain?deadline=100s")
    cluster.advance(99)
    assert stop_of(agent)[0] is False
    cluster.advance(1)
    assert (stop_of(agent), other.ordered()) == ((True, 0, 30), [])
    agent.exit(job, 143, stopped="asked")
    assert other.ordered() == [(job["id"], 2, 0)]


@pytest.mark.parametrize("exit", [{"exit_code": 256}, {"fault": "other"}, {"fault": "lost", "message": "\0"}])
def test_a_bad_exit_is_refused_and_ends_nothing(cluster, agent, exit):
    job = run(cluster, agent)
    agent.report({(job["id"], 1, 0): exit}, status=422)
    assert cluster.states(job) == ["running"]
