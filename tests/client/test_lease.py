"""Leases, against a real server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from tenure.api.client import Invalid, JobBody, LeaseLost, NotGranted

PATIENCE_SECONDS = 20


def states(client):
    return [job.state for job in client.jobs.list()]


def test_a_lease_is_held_inside_its_block_and_released_after(client):
    with client.lease(project="vision", gpu=2, memory="1GiB", time_limit=timedelta(hours=1)) as lease:
        assert (lease.node, lease.gpus) == ("gpu-01", [0, 1])
        assert (lease.job.time_limit, lease.job.ttl) == (3600, 60)
        assert client.projects.get("vision").used.private["gpu"] == 2
    assert states(client) == ["completed"]
    assert not lease.lost.is_set()


def test_an_error_in_the_block_releases_and_is_raised(client):
    with pytest.raises(ZeroDivisionError), client.lease("vision", gpu=1):
        raise ZeroDivisionError
    assert states(client) == ["completed"]


def test_a_lease_outlives_its_ttl_while_it_is_held(client):
    with client.lease("vision", gpu=1, ttl=1) as lease:
        unrenewed = client.jobs.submit(JobBody(project="vision", resources={"gpu": 1}, ttl=1.3))
        assert client.jobs.wait(unrenewed.id, timeout=PATIENCE_SECONDS).state == "expired"
        assert client.jobs.get(lease.id).state == "running"


def test_a_waiting_request_is_renewed_and_granted_when_room_comes(client):
    body = JobBody(project="vision", resources={"gpu": 4}, ttl=1)
    for _ in range(2):
        client.jobs.submit(JobBody(project="vision", resources={"gpu": 4}, time_limit=1.3))
    waits = []
    assert client.jobs.acquire(body, timeout=PATIENCE_SECONDS, on_waiting=waits.append).state == "running"
    assert [job.state for job in waits] == ["pending"]


def test_a_wait_that_runs_out_leaves_nothing_behind(client):
    client.pool.patch({"enabled": False})
    with pytest.raises(NotGranted) as refusal:
        client.lease("vision", gpu=1, tier="shared", timeout="50ms")
    assert refusal.value.code == "timed_out"
    assert states(client) == ["cancelled"]


def test_without_waiting_a_busy_cluster_makes_no_job(client):
    client.pool.patch({"enabled": False})
    with pytest.raises(NotGranted):
        client.lease("vision", gpu=1, tier="shared", wait=False)
    assert states(client) == []


def test_what_can_never_be_granted_is_not_waited_for(client):
    with pytest.raises(Invalid, match="64"):
        client.lease("vision", gpu=64)


@pytest.mark.parametrize("call", ["submit", "wait"])
def test_an_interrupt_withdraws_the_request(client, monkeypatch, call):
    client.pool.patch({"enabled": False})

    def interrupted(*arguments, **options):
        monkeypatch.delattr(client.jobs, call)
        if call == "submit":
            client.jobs.submit(*arguments, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(client.jobs, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        client.lease("vision", gpu=1, tier="shared")
    assert states(client) == ["cancelled"]


def test_the_holder_is_told_of_a_loss_at_once_and_again_on_leaving(client):
    told = threading.Event()
    lease = client.lease("vision", gpu=1, on_lost=lambda loss: told.set())
    client.jobs.cancel(lease.id)
    assert told.wait(PATIENCE_SECONDS)
    assert lease.lost.is_set()
    with pytest.raises(LeaseLost, match="cancelled"):
        lease.check()
    with pytest.raises(LeaseLost), lease:
        pass


def test_threads_share_one_client(client):
    def hold(number):
        with client.lease("vision", gpu=2, name=str(number)) as lease:
            return lease.job.name

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(hold, range(24))) == [str(number) for number in range(24)]
    assert states(client) == ["completed"] * 24
