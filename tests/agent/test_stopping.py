"""How a job's whole tree of processes is ended."""

import pytest

from support.agent_process import is_alive
from support.commands import cancel, end_of, ended, output_of, printed_pids
from support.server_process import eventually


def daemon(pid_file, first=""):
    """It leaves the job's session, environment and streams, and its parent ends."""
    body = f"{first} echo $$ > {pid_file}; exec sleep 600"
    started = f"until [ -s {pid_file} ]; do sleep 0.01; done; cat {pid_file}"
    return f"(setsid env -i sh -c '{body}' > /dev/null 2>&1 &); {started}"


def test_a_cancelled_job_holds_its_room_while_it_cleans_up(site, gate):
    job = site.shell(f"trap 'echo saving; {gate.wait}; exit 0' TERM; echo $$; while :; do sleep 0.02; done")
    printed_pids(site, job)
    cancel(site, job)
    eventually(lambda: b"saving" in output_of(site, job))
    node = f"/v1/nodes/{job['allocations'][0]['node']}"
    assert (site.states(job), site.get(node)["jobs"]) == (["stopping"], [job["id"]])
    gate.open()
    assert end_of(ended(site, job)) == ("cancelled", "cancelled", 0)
    assert (site.get(node)["jobs"], output_of(site, job).count(b"saving")) == ([], 1)


def test_a_job_that_ignores_sigterm_is_killed_after_its_grace(site):
    job = site.shell("trap '' TERM; sleep 600 & echo $$ $!; wait", grace=0.2)
    pids = printed_pids(site, job, 2)
    cancel(site, job)
    assert end_of(ended(site, job)) == ("cancelled", "cancelled", 137)
    assert not any(map(is_alive, pids))


def test_a_suspended_job_is_woken_to_hear_sigterm(site):
    job = site.shell("echo $$; kill -STOP $$", grace="10m")
    printed_pids(site, job)
    cancel(site, job)
    assert end_of(ended(site, job)) == ("cancelled", "cancelled", 143)


def test_a_cancel_reaches_a_daemon(site, tmp_path):
    job = site.shell(f"{daemon(tmp_path / 'pid')}; sleep 600", grace="10m")
    [pid] = printed_pids(site, job)
    cancel(site, job)
    assert (ended(site, job)["state"], is_alive(pid)) == ("cancelled", False)


@pytest.mark.parametrize(("first", "grace"), [("", "10m"), ('trap "" TERM;', 0.2)], ids=["meek", "stubborn"])
def test_a_daemon_does_not_outlive_a_command_that_ends_by_itself(site, tmp_path, first, grace):
    job = site.run("sh", "-c", daemon(tmp_path / "pid", first), grace=grace)
    assert end_of(job) == ("completed", "exited", 0)
    assert not is_alive(int(output_of(site, job)))


def test_a_time_limit_ends_a_job(site):
    assert end_of(site.run("sleep", "600", time_limit=0.3))[:2] == ("expired", "time_limit")


def test_a_changed_time_limit_reaches_the_supervisor(site):
    job = site.shell("echo $$; exec sleep 600", time_limit="1h")
    printed_pids(site, job)
    # A limit that has already passed is refused, so this finds the first that has not.
    path, limits = f"/v1/jobs/{job['id']}", (0.5, 1, 2, 4, 8, 16, 32)
    assert any(site.send("PATCH", path, {"time_limit": limit}).status == 200 for limit in limits)
    assert end_of(ended(site, job)) == ("expired", "time_limit", 143)


def test_an_evicted_job_is_gone_before_its_successor_starts_and_then_runs_again(site, tmp_path):
    script = f"[ $TENURE_ATTEMPT = 2 ] && exit; echo $$ | tee {tmp_path}/pid; trap '' TERM; exec sleep 600"
    low = site.shell(script, on="a", cpu=4, preemptible=True, priority=0, min_run=0, grace=0.2)
    printed_pids(site, low)
    high = site.run("sh", "-c", f"[ ! -e /proc/$(cat {tmp_path}/pid) ]", on="a", cpu=4)
    low = ended(site, low)
    assert (high["state"], low["state"]) == ("completed", "completed")
    assert [attempt["state"] for attempt in low["earlier_attempts"]] == ["evicted"]
