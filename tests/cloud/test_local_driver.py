import os
import signal
import subprocess
import sys

import pytest

from support.fake_cloud import TOKEN, a_launch, failure
from support.fake_local import IDLE_AGENT, eventually
from tenure.service.cloud.driver import Account, Fault, Phase
from tenure.service.cloud.local import LocalDriver

pytestmark = pytest.mark.parametrize("cloud", ["local"], indirect=True)

# Two detached supervisors, each with a job that ignores SIGTERM. One inherits the environment. The other,
# like a real one, only works in the agent's folder.
BUSY_AGENT = """
import os, subprocess, sys
job = "trap '' TERM; (sleep 600 &); echo >> jobs; exec sleep 600"
job = f"cd {os.getcwd()}; {job}"
os.makedirs(member := sys.argv[-1] + "/members/1")
supervisor = [sys.executable, "-S", "-c", f"import subprocess; subprocess.run({job!r}, shell=True, env={{}})"]
subprocess.Popen(supervisor, start_new_session=True)
subprocess.Popen(supervisor, cwd=member, start_new_session=True, env={})
"""

# Kills itself just before its nth operation on a file or a process.
DOOMED_SERVER = """
import itertools, os, sys
from pathlib import Path
from tenure.service.cloud.driver import Account, Launch
from tenure.service.cloud.local import LocalDriver

def die_at(last):
    steps = itertools.count()
    def hook(event, _):
        is_step = event.startswith(("open", "os.mkdir", "os.rename", "fcntl.", "subprocess.", "_thread."))
        if is_step and next(steps) == last:
            os.kill(os.getpid(), 9)
    sys.addaudithook(hook)

driver = LocalDriver(Account("ours", "rented", {}, Path(sys.argv[1])), sys.argv[2:])
for step in range(100):
    if os.fork() == 0:
        die_at(step)
        driver.launch(Launch(f"rented@{step}", f"token-{step}", "small", False, None, "", [], {}))
        os._exit(0)
    if os.wait()[1] == 0:
        sys.exit(print(step + 1))
"""


def running(program, cloud):
    return LocalDriver(Account("ours", "rented", {}, cloud.folder), program)


def written(path, lines=1):
    return eventually(lambda: path.exists() and (text := path.read_text()).count("\n") >= lines and text)


def test_the_agent_gets_a_folder_and_its_token_and_none_of_the_servers_secrets(cloud, driver, monkeypatch):
    monkeypatch.setenv("TENURE_ADMIN_TOKEN", "the admin's")
    folder = cloud.folder / driver.launch(a_launch(cloud))
    environment = written(folder / "environment")
    assert f"TENURE_TOKEN={TOKEN}\n" in environment
    assert "the admin's" not in environment
    assert written(folder / "starts") == f"--name rented@1 --data {folder / 'data'}\n"
    assert [path.name for path in folder.iterdir() if TOKEN in path.read_text()] == ["environment"]


def test_killing_the_server_at_any_step_of_a_launch_leaves_one_agent_once_it_is_repeated(cloud, driver):
    count = int(subprocess.check_output([sys.executable, "-c", DOOMED_SERVER, cloud.folder, *IDLE_AGENT]))
    assert count > 6
    assert {machine.external_id for machine in driver.machines()} == cloud.running()
    ids = {driver.launch(a_launch(cloud, step)) for step in range(count)}
    for external_id in ids:
        written(cloud.folder / external_id / "environment")
        assert written(cloud.folder / external_id / "starts").count("\n") == 1
    assert cloud.running() == ids
    assert [machine.phase for machine in driver.machines()] == [Phase.ALIVE] * count


def test_supervisors_and_jobs_that_outlive_the_agent_are_ended_and_a_bystander_is_not(cloud):
    driver = running([sys.executable, "-S", "-c", BUSY_AGENT], cloud)
    external_id = driver.launch(a_launch(cloud))
    written(cloud.folder / external_id / "jobs", lines=2)
    eventually(lambda: driver.machines()[0].phase is Phase.FAILED)
    assert len(cloud.processes()) >= 5
    reader = [sys.executable, "-S", "-c", "input()", cloud.folder / external_id / "data"]
    with subprocess.Popen(reader, stdin=subprocess.PIPE) as bystander:
        driver.terminate(external_id)
        bystander.communicate(b"\n")
    assert bystander.returncode == 0
    assert (cloud.running(), driver.machines()[0].phase) == (set(), Phase.GONE)


def test_an_ending_that_was_cut_short_is_finished(cloud, driver, monkeypatch):
    external_id = driver.launch(a_launch(cloud))
    written(cloud.folder / external_id / "environment")
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt):
            driver.terminate(external_id)
    assert cloud.running() == {external_id}
    assert (driver.machines()[0].phase, cloud.running()) == (Phase.GONE, set())


def test_an_ended_machine_is_not_started_again_and_is_forgotten_in_time(cloud, driver):
    external_id = driver.launch(a_launch(cloud))
    driver.terminate(external_id)
    assert (driver.launch(a_launch(cloud)), cloud.running()) == (external_id, set())
    os.utime(cloud.folder / external_id / "gone", (0, 0))
    driver.machines()
    assert (driver.machines(), list(cloud.folder.iterdir())) == ([], [])


def test_an_agent_that_cannot_start_fails_and_points_to_its_log(cloud):
    driver = running([str(cloud.folder / "absent")], cloud)
    log = cloud.folder / driver.launch(a_launch(cloud)) / "agent.log"
    eventually(lambda: driver.machines()[0].phase is Phase.FAILED)
    assert str(log) in driver.machines()[0].message
    assert "absent" in log.read_text()


def test_a_folder_that_cannot_be_made_is_a_refusal(cloud, driver):
    cloud.folder.write_text("a file")
    assert failure(driver.launch, a_launch(cloud)).fault is Fault.REFUSED
