"""A real server that rents real agents from the `local` driver."""

import signal
import sys
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import psutil
import pytest

from support import dying_server
from support.calls import ADMIN_TOKEN
from support.commands import ended, output_of, printed_pids
from support.server_process import eventually
from support.site import Site
from tenure.api.client import Client
from tenure.api.cluster_file import read_cluster_file
from tenure.service.cloud.local_processes import MARK

EXAMPLE = Path(__file__).parents[2] / "examples" / "cloud.yaml"


def processes_of(site):
    """Agents and supervisors, by the mark that they inherit or the folder that they work in."""
    return [
        process
        for process in psutil.process_iter(["environ", "cmdline", "cwd"])
        if str(site.storage.data / "providers")
        in f"{(process.info['environ'] or {}).get(MARK)} {process.info['cmdline']} {process.info['cwd']}"
    ]


def agent_starts(site):
    """For each machine, how often an agent has joined from it."""
    logs = site.storage.data.glob("providers/here/*/agent.log")
    return [log.read_text().count("has joined") for log in logs]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.command[:1] = [sys.executable, "-P", dying_server.__file__, tmp_path]
    try:
        with site, Client(site.url, ADMIN_TOKEN) as client:
            client.apply(read_cluster_file(EXAMPLE))
            site.patch("/v1/providers/here", {"idle_timeout": 0})
            yield site
    finally:
        for process in processes_of(site):
            with suppress(psutil.NoSuchProcess):
                for doomed in (*process.children(recursive=True), process):
                    doomed.kill()
    site.verify()


def test_a_burst_of_jobs_grows_the_cluster_from_zero_and_it_shrinks_to_zero(site, tmp_path):
    site.patch("/v1/providers/here", {"max_instances": 2})
    gate = tmp_path / "gate"
    jobs = [site.shell(f"echo {n}; until [ -e {gate} ]; do sleep 0.05; done") for n in range(6)]
    eventually(lambda: site.states(*jobs) == ["running"] * 4 + ["pending"] * 2)
    assert [node["name"] for node in site.items("/v1/nodes")] == ["here@1", "here@2"]
    gate.touch()
    assert [ended(site, job)["state"] for job in jobs] == ["completed"] * 6
    assert [int(output_of(site, job)) for job in jobs] == list(range(6))
    eventually(lambda: not site.items("/v1/instances"))
    assert (site.items("/v1/nodes"), processes_of(site), agent_starts(site)) == ([], [], [1, 1])
    assert site.get("/v1/providers/here")["spent_this_month"] > 0


def test_a_machine_whose_agent_dies_is_ended_with_its_jobs(site):
    job = site.shell("echo $$; exec sleep 600", requeue=False)
    sleeper = psutil.Process(*printed_pids(site, job))
    (agent,) = (process for process in processes_of(site) if "--run-as-self" in process.info["cmdline"])
    agent.kill()
    # A new server lists its machines at once.
    site.stop()
    site.start()
    assert ended(site, job)["end_reason"]["code"] == "node_lost"
    eventually(lambda: not site.items("/v1/instances"))
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE
    assert processes_of(site) == []


def test_a_server_killed_at_each_step_of_a_launch_leaves_one_instance_for_each_request(site, tmp_path):
    site.patch("/v1/providers/here", {"max_instances": None})
    for number, step in enumerate(dying_server.STEPS, start=1):
        (tmp_path / step).touch()
        # The reply may die with the server.
        with suppress(OSError, HTTPException):
            site.submit("lab", cpu=2)
        assert site.process.wait(60) == -signal.SIGKILL
        site.kill()
        (tmp_path / step).unlink()
        site.start()
        assert site.get(f"/v1/jobs/{number}?wait=45s")["state"] == "running"
        eventually(lambda number=number: agent_starts(site) == [1] * number)
        assert len(processes_of(site)) == len(site.events("instance.requested")) == number
    for number in range(1, len(dying_server.STEPS) + 1):
        site.release(number)
    eventually(lambda: not site.items("/v1/instances"))
    assert (processes_of(site), site.events("provider.stray_found")) == ([], [])
