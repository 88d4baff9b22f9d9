"""Agents joining, falling silent and coming back."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import end_of
from support.scripted_agent import ScriptedAgent
from support.server_process import eventually


@pytest.fixture
def agent(cluster):
    cluster.project("lab")
    return ScriptedAgent(cluster, "a")


def run(cluster, agent, **fields):
    job = cluster.submit("lab", **{"cpu": 1, "command": ["train"], **fields})
    agent.start_all()
    return job


def state_of(cluster, name="a"):
    return cluster.get(f"/v1/nodes/{name}")["state"]


def try_to_join(cluster, name, token, agent_id="other"):
    body = {"agent_id": agent_id, "resources": {"cpu": 1}}
    reply = cluster.send("POST", f"/v1/nodes/{name}/join", body, token=token)
    return reply.json.get("code", "joined")


def test_commands_wait_for_a_node_with_an_agent(cluster):
    cluster.project("lab")
    cluster.node("bare", cpu=8)
    job = cluster.submit("lab", cpu=1, command=["train"])
    assert (job["state"], job["reason"]["code"]) == ("pending", "no_agent")
    assert ScriptedAgent(cluster, "a").ordered() == [(job["id"], 1, 0)]


def test_a_token_speaks_only_for_its_node(cluster, agent):
    other = ScriptedAgent(cluster, "b")
    job = run(cluster, agent, constraints=[{"attribute": "node.name", "operator": "=", "value": "a"}])
    assert other.launch(job, status=409)["code"] == "not_granted"
    other.report({(job["id"], 1, 0): {"exit_code": 1}})
    agent.token = other.token
    refusals = [
        agent.join({"cpu": 1}, 403),
        agent.report(status=403),
        agent.work(status=403),
        agent.launch(job, 403),
    ]
    assert {refusal["code"] for refusal in refusals} == {"not_your_node"}
    assert cluster.states(job) == ["running"]


def test_a_token_with_no_node_is_bound_to_the_first_that_it_joins_and_takes_over_none(cluster, agent):
    token = cluster.token("fleet", "node")
    cluster.token("spare", "node", node="promised")
    cluster.advance(3600)
    outcomes = [try_to_join(cluster, name, token) for name in ("a", "promised", "b", "c", "b")]
    assert outcomes == ["not_your_node", "not_your_node", "joined", "not_your_node", "joined"]
    cluster.restart()
    assert try_to_join(cluster, "c", token) == "not_your_node"


@pytest.mark.parametrize("role", ["member", "auditor", "admin"])
def test_only_a_node_token_joins(cluster, role):
    assert try_to_join(cluster, "a", cluster.token("a", role)) == "forbidden"


def test_a_node_token_submits_nothing(cluster, agent):
    cluster.submit("lab", cpu=1, token=agent.token, status=403)


def test_the_operators_settings_win_and_the_rest_follows_the_agent(cluster, agent):
    agent.join({"cpu": 4, "memory": "8GiB"}, attributes={"rack": "r1", "os": "old"}, address="found")
    changes = {"resources": {"cpu": 2}, "attributes": {"rack": "r9"}, "address": "chosen", "owner": "lab"}
    cluster.patch("/v1/nodes/a", changes)
    for _ in range(2):
        joined = agent.join(
            {"cpu": 8, "memory": "16GiB"}, attributes={"rack": "r1", "os": "new"}, address="found"
        )
        node = cluster.get("/v1/nodes/a")
        assert (node["resources"], node["attributes"]) == (
            {"cpu": 2, "memory": 16 << 30},
            {"rack": "r9", "os": "new"},
        )
        assert (node["address"], node["owner"]) == ("chosen", "lab")
        assert joined["warnings"] == ["The operator has set this node to 2 CPUs, not 8 CPUs."]


def test_what_an_agent_no_longer_finds_is_no_longer_offered(cluster, agent):
    agent.join({"cpu": 4, "gpu": 2}, attributes={"gpu.model": "T4"})
    agent.join({"cpu": 4})
    node = cluster.get("/v1/nodes/a")
    assert (node["resources"], node["attributes"]) == ({"cpu": 4}, {})


def test_heartbeats_and_joining_again_are_not_events(cluster, agent):
    job = run(cluster, agent)
    position = cluster.position()
    for _ in range(5):
        cluster.advance(59)
        agent.report()
    agent.join({"cpu": 4})
    assert (cluster.position(), cluster.states(job)) == (position, ["running"])


def test_a_silent_node_goes_down_and_returns_only_once_its_stale_work_is_gone(cluster, agent):
    requeued, failed = run(cluster, agent), run(cluster, agent, requeue=False)
    cluster.advance(59)
    assert state_of(cluster) == "ready"
    cluster.advance(1)
    assert (state_of(cluster), cluster.states(requeued)) == ("down", ["pending"])
    assert end_of(cluster.job(failed)) == ("failed", "node_lost", None)
    agent.exit(failed, 0)
    assert (state_of(cluster), agent.ordered(), cluster.states(failed)) == ("down", [], ["failed"])
    agent.exit(requeued, 137, stopped="asked")
    assert (state_of(cluster), agent.ordered()) == ("ready", [(requeued["id"], 2, 0)])


@pytest.mark.parametrize(
    ("verb", "is_first", "state"),
    [("drain", True, "draining"), ("down", True, "down"), ("down", False, "down")],
)
def test_a_returning_agent_does_not_undo_what_the_operator_did(cluster, agent, verb, is_first, state):
    cluster.advance(0 if is_first else 60)
    cluster.post(f"/v1/nodes/a/{verb}")
    cluster.advance(60)
    agent.report()
    assert state_of(cluster) == state


def test_a_restarted_server_grants_a_fresh_time_out(cluster, agent):
    job = run(cluster, agent)
    cluster.restart(down_for=3600)
    cluster.advance(59)
    assert (state_of(cluster), cluster.states(job)) == ("ready", ["running"])
    cluster.advance(1)
    assert state_of(cluster) == "down"


def test_a_shorter_time_out_counts_from_the_change(cluster, agent):
    cluster.advance(14)
    cluster.patch("/v1/scheduler", {"node_timeout": 8})
    cluster.advance(7)
    assert state_of(cluster) == "ready"
    cluster.advance(1)
    assert state_of(cluster) == "down"


def test_a_new_agent_takes_over_only_from_a_quiet_one_whose_commands_are_then_lost(cluster, agent):
    job, lease = run(cluster, agent), cluster.submit("lab", cpu=1)
    assert try_to_join(cluster, "a", agent.token) == "agent_running"
    cluster.advance(30)
    successor = ScriptedAgent(cluster, "a", token=agent.token, agent_id="second")
    assert (successor.ordered(), cluster.states(lease)) == ([(job["id"], 2, 0)], ["running"])
    assert agent.report(status=409)["code"] == "agent_replaced"


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda cluster, _: cluster.submit("lab", cpu=1, command=["train"]), 200),
        (lambda cluster, _: cluster.post("/v1/jobs/1/cancel"), 200),
        (lambda cluster, _: cluster.patch("/v1/jobs/1", {"time_limit": 99}), 200),
        (lambda cluster, _: cluster.patch("/v1/scheduler", {"node_timeout": 8}), 200),
        (lambda cluster, _: cluster.post("/v1/nodes/a/down"), 200),
        (lambda cluster, _: cluster.delete("/v1/nodes/a?force=true"), 404),
        (lambda cluster, token_id: cluster.delete(f"/v1/tokens/{token_id}"), 401),
    ],
    ids=["start", "cancel", "limit", "pace", "down", "removal", "revocation"],
)
def test_a_long_poll_ends_when_the_agent_has_something_to_learn(cluster, agent, change, status):
    run(cluster, agent)
    before, token_id = agent.work(), cluster.items("/v1/tokens")[-1]["id"]
    with ThreadPoolExecutor(1) as thread:
        poll = thread.submit(agent.work, f"&after={before['revision']}&wait=1h", status)
        eventually(lambda: "work:a" in cluster.runtime.watchers)
        change(cluster, token_id)
        assert poll.result().get("revision") != before["revision"]
