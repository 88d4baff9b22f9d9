"""Servers, agents and supervisors that die, and agents that are dismissed."""

import json
import signal

import pytest

from support.agent_process import AgentProcess, is_alive
from support.commands import cancel, end_of, ended, output_of, printed_pids
from support.server_process import eventually

SLEEPER = "echo $$; exec sleep 600"


def test_jobs_outlive_the_server_and_their_results_arrive_later(site, gate):
    ending, lasting = (
        site.shell(f"echo $$; {gate.wait}; echo late; exit 3", on="a"),
        site.shell(SLEEPER, on="b"),
    )
    [ending_pid], [lasting_pid] = printed_pids(site, ending), printed_pids(site, lasting)
    site.kill()
    gate.open()
    eventually(lambda: not is_alive(ending_pid) and "keeps trying" in site.a.said())
    site.start()
    assert end_of(ended(site, ending)) == ("failed", "exit_code", 3)
    assert output_of(site, ending) == f"{ending_pid}\nlate\n".encode()
    assert (site.states(lasting), is_alive(lasting_pid)) == (["running"], True)
    cancel(site, lasting)
    assert (ended(site, lasting)["attempt"], is_alive(lasting_pid)) == (1, False)


@pytest.mark.parametrize(("how", "status"), [("stop", 0), ("kill", None)])
def test_a_restarted_agent_adopts_its_jobs_and_learns_their_exits(site, gate, tmp_path, how, status):
    ending = site.shell(f"echo once >> {tmp_path}/ran; echo $$; {gate.wait}; echo unseen; exit 4", on="a")
    lasting = site.shell(f"echo once >> {tmp_path}/ran; {SLEEPER}", on="a")
    [ending_pid], [lasting_pid] = printed_pids(site, ending), printed_pids(site, lasting)
    assert getattr(site.a, how)() == status
    gate.open()
    never_started = cancel(site, site.shell(f"echo wrongly >> {tmp_path}/ran", on="a"))
    eventually(lambda: not is_alive(ending_pid))
    site.a.start()
    assert end_of(ended(site, ending)) == ("failed", "exit_code", 4)
    assert output_of(site, ending) == f"{ending_pid}\nunseen\n".encode()
    assert end_of(ended(site, never_started)) == ("cancelled", "cancelled", None)
    assert is_alive(lasting_pid)
    cancel(site, lasting)
    assert end_of(ended(site, lasting)) == ("cancelled", "cancelled", 143)
    assert (tmp_path / "ran").read_text() == "once\nonce\n"


def test_a_silent_node_loses_its_jobs_and_kills_them_before_it_starts_others(site):
    requeued = site.shell(f"[ $TENURE_ATTEMPT = 2 ] && exit; trap '' TERM; {SLEEPER}", on="a", grace="10m")
    failing = site.shell(SLEEPER, on="a", requeue=False)
    pids = printed_pids(site, requeued) + printed_pids(site, failing)
    site.a.kill()
    site.patch("/v1/scheduler", {"node_timeout": 1})
    site.await_node("a", "down")
    site.put("/v1/scheduler", {})
    assert (site.states(requeued), end_of(site.job(failing))) == (["pending"], ("failed", "node_lost", None))
    # The operator does not wait for the agent, so new work is ordered while the stale work still runs.
    site.post("/v1/nodes/a/up")
    assert (site.states(requeued), all(map(is_alive, pids))) == (["running"], True)
    (slow_to_die := site.a.supervisor_of(requeued)).suspend()
    site.a.start()
    try:
        eventually(lambda: f"{failing['id']}.1.0" not in site.a.records())
        assert (site.a.records(), site.states(requeued)) == ([f"{requeued['id']}.1.0"], ["running"])
    finally:
        slow_to_die.resume()
    assert (ended(site, requeued)["state"], site.job(requeued)["attempt"]) == ("completed", 2)
    assert not any(map(is_alive, pids))


def test_a_killed_supervisor_has_its_processes_ended_and_its_job_lost(site):
    script = "(setsid sh -c 'echo $$; exec sleep 600' &); (env -i sh -c 'echo $$; exec sleep 600' &)"
    job, bystander = site.shell(f"{script}; {SLEEPER}", on="a", requeue=False), site.shell(SLEEPER, on="a")
    pids, [other_pid] = printed_pids(site, job, 3), printed_pids(site, bystander)
    site.a.supervisor_of(job).kill()
    assert end_of(ended(site, job)) == ("failed", "node_lost", None)
    assert (any(map(is_alive, pids)), is_alive(other_pid)) == (False, True)


def test_a_supervisor_that_is_told_to_stop_gives_its_job_back(site):
    job = site.shell(f"[ $TENURE_ATTEMPT = 2 ] && exit; {SLEEPER}", on="a")
    printed_pids(site, job)
    site.a.supervisor_of(job).terminate()
    job = ended(site, job)
    assert (job["state"], job["earlier_attempts"][0]["end_reason"]["code"]) == ("completed", "node_lost")


def test_a_job_whose_record_is_gone_is_lost_rather_than_started_again(site, gate, tmp_path):
    job = site.shell(f"echo once >> {tmp_path}/ran; echo $$; {gate.wait}", on="a", requeue=False)
    printed_pids(site, job)
    site.a.stop()
    gate.open()
    eventually(lambda: not site.a.supervisors())
    (site.a.data / "members" / f"{job['id']}.1.0").rename(tmp_path / "record")
    site.a.start()
    assert end_of(ended(site, job)) == ("failed", "node_lost", None)
    assert (tmp_path / "ran").read_text() == "once\n"


def test_the_records_of_another_cluster_are_not_taken_for_its_own_jobs(site):
    job = site.shell(SLEEPER, on="a", requeue=False)
    [pid] = printed_pids(site, job)
    site.a.stop()
    identity = site.a.data / "agent.json"
    identity.write_text(json.dumps(json.loads(identity.read_text()) | {"cluster_id": "another"}))
    site.a.start()
    assert (is_alive(pid), end_of(ended(site, job))) == (False, ("failed", "node_lost", None))
    assert "belong to another cluster" in site.a.said()


def test_a_mistyped_token_does_not_cost_the_jobs(site):
    job = site.shell(SLEEPER, on="a")
    [pid] = printed_pids(site, job)
    site.a.stop()
    assert "does not know that token" in AgentProcess(site, site.a.data.parent, "a", token="slip").refusal()
    assert "holds jobs of node a" in AgentProcess(site, site.a.data.parent, "z", token="slip").refusal()
    assert is_alive(pid)


def test_two_agents_share_neither_a_folder_nor_a_name(site, tmp_path):
    assert "Another agent is using" in AgentProcess(site, site.b.data.parent, "other").refusal()
    assert "Another agent is running as node b" in AgentProcess(site, tmp_path, "b").refusal()


@pytest.mark.parametrize(("how", "words"), [("removed", "no node 'c'"), ("revoked", "revoked")])
def test_a_dismissed_agent_says_so_ends_its_jobs_and_exits(site, third_agent, how, words):
    issued = site.post("/v1/tokens", {"user": "c", "role": "node"})
    agent = third_agent("--run-as-self", token=issued["token"])
    agent.start()
    [pid] = printed_pids(site, site.shell(SLEEPER, on="c", requeue=False))
    site.delete("/v1/nodes/c?force=true" if how == "removed" else f"/v1/tokens/{issued['id']}")
    assert (agent.wait(), is_alive(pid), agent.records()) == (4, False, [])
    assert words in agent.said()


def test_an_agent_that_was_replaced_while_it_was_frozen_ends_its_jobs_and_exits(site, third_agent):
    old, new = third_agent("--run-as-self"), third_agent("--run-as-self", folder="new")
    old.start()
    [pid] = printed_pids(site, site.shell(SLEEPER, on="c", requeue=False))
    old.process.send_signal(signal.SIGSTOP)
    site.patch("/v1/scheduler", {"node_timeout": 1})
    site.await_node("c", "down")
    new.start()
    old.process.send_signal(signal.SIGCONT)
    assert (old.wait(), is_alive(pid)) == (4, False)
    assert "has another agent" in old.said()
