"""An instance's life, through the real server and the real SDKs against fake clouds."""

import json
import os
import subprocess

import pytest

from support.renting_cluster import RentingCluster
from support.server_process import eventually

both = pytest.mark.parametrize("cloud", ["ec2", "openstack"], indirect=True)
on_ec2 = pytest.mark.parametrize("cloud", ["ec2"], indirect=True)
on_nova = pytest.mark.parametrize("cloud", ["openstack"], indirect=True)

PAST_VISIBILITY = 301


@pytest.fixture
def site(tmp_path, cloud, caplog):
    with RentingCluster(tmp_path / "data", cloud) as site:
        yield site
    site.verify()
    assert not [one for one in caplog.get_records("call") if one.name.startswith("tenure") and one.exc_info]


def running_job(site, **fields):
    job = site.submit("lab", cpu=2, **fields)
    site.tend()
    site.boot(site.machine(max(site.instances())))
    assert site.states(job) == ["running"]
    return job


def topics(site):
    return [
        event["type"].removeprefix("instance.") for event in site.events() if "instance." in event["type"]
    ]


@both
def test_an_instance_is_rented_used_given_back_and_paid_for(site, cloud):
    site.patch("/v1/providers/rented", {"monthly_budget": 10})
    job = site.submit("lab", cpu=2)
    assert (site.instances(), cloud.running()) == ({1: "requested"}, set())
    site.tend()
    assert (site.instances(), cloud.running()) == ({1: "booting"}, {site.machine(1)})
    why = site.get(f"/v1/jobs/{job['id']}/why")
    assert (why["reasons"][0]["code"], why["estimated_start"]) == ("cloud_booting", None)
    site.tend(after=40)
    agent = site.boot(site.machine(1))
    assert site.job(job)["allocations"][0]["node"] == "rented@1"
    assert (site.get("/v1/pool")["size"], site.used("lab")["shared"]) == ({}, {"cpu": 2})
    then = site.position()
    site.release(job)
    site.tend(after=60)
    assert (site.instances(), cloud.running(), site.items("/v1/nodes")) == ({}, set(), [])
    assert (site.provider()["spent_this_month"], site.provider()["budget_left"]) == (0.1, 9.9)
    assert topics(site) == [
        "requested",
        "launching",
        "booting",
        "ready",
        "used",
        "idled",
        "terminating",
        "gone",
    ]
    assert site.get(f"/v1/instances/1?at={then}")["jobs"] == [job["id"]]
    agent.report(status=401)
    assert agent.token not in json.dumps(site.events())
    site.restart()
    assert site.provider()["spent_this_month"] == 0.1


@on_nova
def test_a_launch_token_admits_one_agent_to_one_node(site):
    site.submit("lab", cpu=2, count=2)
    site.tend()
    agent = site.boot(site.machine(1))
    agent.join({"cpu": 2})
    for name, agent_id, code in [
        ("rented@1", "second", "token_used"),
        ("rented@2", "first", "not_your_node"),
    ]:
        agent.name, agent.agent_id = name, agent_id
        assert agent.join({"cpu": 2}, status=403)["code"] == code
    agent.name = "own"
    agent.join({"cpu": 2}, status=403)


@on_nova
def test_the_user_data_runs_the_setup_and_then_an_agent(site, cloud, tmp_path):
    awkward = "note=it's $HOME; `x` {y}"
    settings = {"setup": "cd $HOME\necho ${HOME} > set-up", "join_url": "https://tenure.example.org"}
    site.patch("/v1/providers/rented", settings | {"agent_arguments": ["--attribute", awkward]})
    site.submit("lab", cpu=1)
    site.tend()
    stand_in = tmp_path / "tenure"
    stand_in.write_text(
        '#!/bin/sh\nprintf "%s\\n" "$TENURE_URL" "$TENURE_TOKEN" "$@" > draft; mv draft called\n'
    )
    stand_in.chmod(0o700)
    script = cloud.user_data(site.machine(1)).replace("/var/log", str(tmp_path))
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.defpath}"}
    subprocess.run(["sh", "-c", script], env=environment, check=True)
    eventually((tmp_path / "called").exists)
    url, token, *arguments = (tmp_path / "called").read_text().splitlines()
    assert (url, arguments) == (settings["join_url"], ["agent", "--name", "rented@1", "--attribute", awkward])
    assert site.get("/v1/me", token=token)["user"] == "rented@1"
    assert (tmp_path / "set-up").exists()


@both
def test_a_machine_whose_reply_was_lost_is_adopted_by_its_tag_after_a_restart(site, cloud):
    cloud.inject("launch", "lost_reply")
    site.submit("lab", cpu=2)
    site.tend()
    assert site.instances() == {1: "requested"}
    site.restart()
    site.tend()
    assert (site.instances(), cloud.running(), cloud.calls["launch"]) == (
        {1: "booting"},
        {site.machine(1)},
        1,
    )


@both
def test_a_machine_that_is_slow_to_show_is_not_launched_twice_and_its_agent_may_join(site, cloud):
    cloud.hide_new_machines()
    cloud.inject("launch", "lost_reply")
    job = site.submit("lab", cpu=2)
    site.tend()
    site.tend(after=100)
    (machine,) = cloud.running()
    site.boot(machine)
    site.tend(after=PAST_VISIBILITY)
    cloud.reveal()
    site.tend(after=5)
    assert (site.states(job), site.machine(1), cloud.calls["launch"]) == (["running"], machine, 1)


@both
def test_a_launch_that_made_nothing_is_repeated_once_a_listing_proves_it(site, cloud):
    cloud.inject("launch", "server_error")
    site.submit("lab", cpu=2)
    site.tend()
    site.restart()
    site.tend(after=60)
    assert cloud.calls["launch"] == 1
    site.tend(after=PAST_VISIBILITY)
    site.boot(site.machine(1))
    assert (site.instances(), len(cloud.running())) == ({1: "ready"}, 1)


@on_nova
def test_a_second_machine_for_one_request_is_ended(site, cloud):
    cloud.hide_new_machines()
    cloud.inject("launch", "lost_reply")
    site.submit("lab", cpu=2)
    site.tend()
    site.tend(after=PAST_VISIBILITY)
    assert len(cloud.running()) == 2
    cloud.reveal()
    site.tend(after=5)
    assert cloud.running() == {site.machine(1)}


@on_ec2
def test_a_machine_that_is_ended_before_it_shows_is_not_forgotten(site, cloud):
    cloud.hide_new_machines()
    site.release(running_job(site))
    site.tend(after=60)
    assert (site.instances(), len(cloud.running())) == ({1: "terminating"}, 1)
    cloud.reveal()
    site.tend(after=10)
    assert (site.instances(), cloud.running()) == ({}, set())


@both
def test_a_failed_delete_stays_terminating_and_is_retried(site, cloud):
    site.release(running_job(site))
    cloud.inject("terminate", "server_error", "refused")
    for seconds in (60, PAST_VISIBILITY):
        site.tend(after=seconds)
        assert (site.instances(), len(cloud.running())) == ({1: "terminating"}, 1)
    site.tend(after=10)
    assert (site.instances(), cloud.running()) == ({}, set())


@on_nova
def test_an_empty_or_broken_listing_launches_nothing_and_ends_nothing(site, cloud):
    job = running_job(site)
    site.submit("lab", cpu=2)
    site.tend()
    cloud.hidden |= cloud.running()
    site.tend(after=PAST_VISIBILITY)
    cloud.inject("list", "server_error", "lost_reply")
    for _ in range(3):
        site.tend(after=10)
    assert (site.instances(), cloud.calls["launch"], cloud.calls["terminate"]) == (
        {1: "ready", 2: "booting"},
        2,
        0,
    )
    assert site.states(job) == ["running"]


@on_ec2
def test_throttling_is_met_with_ever_longer_pauses(site, cloud):
    cloud.inject("launch", *["throttled"] * 3)
    site.submit("lab", cpu=2)
    calls = []
    for _ in range(8):
        site.tend(after=1)
        calls.append(cloud.calls["launch"])
    assert (calls, site.instances(), len(cloud.running())) == ([1, 2, 2, 3, 3, 3, 3, 4], {1: "booting"}, 1)


@both
def test_a_type_at_capacity_costs_nothing_and_the_next_is_tried(site, cloud):
    cloud.inject("launch", "at_capacity")
    site.submit("lab", cpu=2)
    for _ in range(3):
        site.tend(after=5)
    (instance,) = site.items("/v1/instances")
    assert (instance["type"], cloud.running()) == ("dearer", {instance["external_id"]})
    assert site.provider()["spent_this_month"] == instance["cost"]
    assert [(one["fault"], one["type"]) for one in site.provider()["setbacks"]] == [("at_capacity", "small")]


@both
def test_a_gang_that_meets_the_quota_gives_all_back_and_waits(site, cloud):
    cloud.inject("launch", None, "at_quota")
    job = site.submit("lab", cpu=2, count=3)
    for _ in range(3):
        site.tend(after=5)
    assert (cloud.running(), cloud.calls["launch"]) == (set(), 2)
    assert "is at its quota" in site.get(f"/v1/jobs/{job['id']}/why")["reasons"][0]["message"]


@on_nova
def test_bad_credentials_are_shown_to_the_job_that_waits(site, cloud):
    cloud.password = "changed"
    job = site.submit("lab", cpu=2)
    site.tend()
    site.tend(after=1)
    assert site.instances() == {}
    assert "requires authentication" in site.get(f"/v1/jobs/{job['id']}/why")["reasons"][0]["message"]


@on_ec2
def test_a_job_on_a_lost_spot_instance_is_requeued_and_rents_another(site, cloud):
    site.patch("/v1/providers/rented", {"types": {"small": {"spot": True}}})
    job = running_job(site, preemptible=True, requeue=True)
    assert cloud.last_launch["InstanceMarketOptions.MarketType"] == "spot"
    cloud.reclaim(site.machine(1))
    site.tend(after=60)
    site.boot(site.machine(2))
    assert (site.instances(), site.job(job)["attempt"]) == ({2: "ready"}, 2)
    assert "was taken back by its cloud" in json.dumps(site.events("job.requeued"))


@both
def test_strays_are_ended_and_foreign_machines_are_never_touched(site, cloud):
    ours = site.tags("rented@7")
    foreign = {cloud.add_machine(tags) for tags in ({"team": "x"}, ours | {"tenure:cluster": "theirs"})}
    foreign.add(cloud.add_machine(ours | {"tenure:provider": "another"}))
    stray = cloud.add_machine(ours)
    site.tend()
    site.tend(after=60)
    assert cloud.running() == foreign
    assert [event["data"]["external_id"] for event in site.events("provider.stray_found")] == [stray]


@on_nova
def test_an_instance_that_never_joins_or_falls_silent_is_ended(site, cloud):
    job = site.submit("lab", cpu=2)
    site.tend()
    site.tend(after=599)
    site.tend(after=1)
    site.patch("/v1/scheduler", {"node_timeout": "1m"})
    site.boot(site.machine(2))
    site.tend(after=60)
    site.tend(after=PAST_VISIBILITY)
    assert [event["data"]["code"] for event in site.events("instance.terminating")] == [
        "boot_timeout",
        "node_down",
    ]
    assert (site.states(job), site.instances(), cloud.running()) == (["failed"], {}, set())


@on_nova
def test_a_held_instance_takes_no_work_and_outlives_its_idle_time_and_a_crash(site, cloud):
    site.release(running_job(site))
    site.post("/v1/instances/1/hold")
    job = site.submit("lab", cpu=2, if_busy="refuse", status=409)
    assert job["reasons"][0]["code"] == "cloud_booting"
    cloud.crash(site.machine(1))
    site.tend(after=3600)
    assert (site.instances(), len(cloud.running())) == ({1: "ready"}, 1)
    site.post("/v1/instances/1/resume")
    site.tend(after=5)
    assert (site.instances(), cloud.running()) == ({}, set())


@on_nova
def test_a_drained_instance_goes_once_it_is_empty_and_a_terminated_one_at_once(site, cloud):
    drained, lost = running_job(site), running_job(site)
    assert site.post("/v1/instances/1/drain")["state"] == "draining"
    site.post("/v1/instances/2/terminate")
    assert site.states(drained, lost) == ["running", "failed"]
    site.release(drained)
    site.tend()
    assert cloud.running() == set()


@on_ec2
def test_a_provider_cannot_be_removed_or_moved_away_from_its_machines(site):
    site.submit("lab", cpu=2)
    assert site.delete("/v1/providers/rented", status=409)["code"] == "provider_in_use"
    site.patch("/v1/providers/rented", {"options": {"region": "eu-west-1"}}, status=409)
    site.patch("/v1/providers/rented", {"options": {"key": "ops"}})


@on_nova
def test_a_job_that_may_overflow_gets_no_estimate_that_ignores_the_cloud(site):
    site.node("own", cpu=2)
    site.submit("lab", cpu=2, time_limit="10h")
    why = f"/v1/jobs/{site.submit('lab', cpu=2)['id']}/why"
    assert site.get(why)["estimated_start"] is None
    site.patch("/v1/providers/rented", {"enabled": False})
    assert site.get(why)["estimated_start"] == "2027-03-01T10:00:00Z"
    assert site.instances() == {}
