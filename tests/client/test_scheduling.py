"""Arrays, queues and reservations from Python, and what a holder sees of preemption."""

import queue
from datetime import UTC, datetime, timedelta

import pytest

from tenure.api.client import (
    ArrayBody,
    JobBody,
    LeaseLost,
    NotGranted,
    QueueBody,
    RepeatBody,
    ReservationBody,
)

PATIENCE_SECONDS = 20


@pytest.fixture
def borrow(client):
    client.projects.patch("vision", {"lend": True})
    return lambda **terms: client.lease("vision", gpu=8, tier="shared", preemptible=True, **terms)


def reclaim(client):
    return client.jobs.submit(JobBody(project="vision", resources={"gpu": 4}))


def test_an_evicted_lease_is_lost_for_good(client, borrow):
    lease = borrow()
    reclaim(client)
    assert lease.lost.wait(PATIENCE_SECONDS)
    assert lease.job.end_reason.rule == "reclaim"
    with pytest.raises(NotGranted, match="evicted"):
        lease.reacquire()


def test_the_holder_is_told_when_its_grace_begins_and_may_leave_early(client, borrow):
    told = queue.Queue()
    lease = borrow(grace="10m", ttl=None, on_lost=told.put)
    owner = reclaim(client)
    assert told.get(timeout=PATIENCE_SECONDS).code == "stopping"
    assert lease.job.stop_by > datetime.now(UTC) + timedelta(minutes=9)
    assert client.jobs.get(owner.id).reason.code == "evicting"
    assert lease.release().state == "evicted"
    assert client.jobs.get(owner.id).state == "running"


def test_a_requeued_lease_is_renewed_through_its_grace_and_wait_and_is_granted_again(client, borrow):
    with borrow(requeue=True, grace=2, ttl=1.5) as lease:
        owner = reclaim(client)
        assert lease.lost.wait(PATIENCE_SECONDS)
        assert client.jobs.wait(owner.id, until="started", timeout=PATIENCE_SECONDS).state == "running"
        with pytest.raises(NotGranted, match="in time"):
            lease.reacquire(timeout=2)
        client.jobs.release(owner.id)
        lease.reacquire(timeout=PATIENCE_SECONDS)
        assert (lease.job.attempt, len(lease.gpus), lease.lost.is_set()) == (2, 8, False)
    assert lease.job.state == "completed"


def test_a_lease_that_was_granted_again_unnoticed_still_counts_as_lost(client, borrow):
    lease = borrow(requeue=True)
    client.jobs.release(reclaim(client).id)
    with pytest.raises(LeaseLost, match="requeued: Evicted for job 2"), lease:
        pass
    assert list(client.jobs.list(state="live")) == []


def test_an_array_is_awaited_as_one(client):
    job = JobBody(project="vision", resources={"cpu": 1}, time_limit=0.1)
    array = client.arrays.submit(ArrayBody(job=job, indexes="3,17,20", max_running=1))
    assert client.arrays.wait(array.id, timeout=PATIENCE_SECONDS).jobs == {"expired": 3}
    assert [job.array.index for job in client.jobs.list(array=array.id)] == [3, 17, 20]
    assert [one.id for one in client.arrays.list(project="vision")] == [array.id]


def test_a_lease_joins_a_queue_and_is_extended(client):
    client.queues.put("fast", QueueBody(default_time_limit="1h"))
    with client.lease("vision", cpu=1, queue="fast") as lease:
        assert [job.id for job in client.jobs.list(queue="fast")] == [lease.id]
        assert client.jobs.change(lease.id, {"time_limit": timedelta(hours=2)}).time_limit == 7200


def test_a_drain_with_no_time_left_takes_the_lease(client):
    lease = client.lease("vision", cpu=1)
    assert client.nodes.drain(lease.node, deadline=timedelta(0)).jobs == []
    with pytest.raises(LeaseLost, match="deadline of its drain"), lease:
        pass


def test_occurrences_are_read_across_pages(client):
    start = datetime.now(UTC) + timedelta(days=1)
    body = ReservationBody(count=1, start=start.isoformat(), duration="1m", repeat=RepeatBody(every="1h"))
    client.reservations.put("hourly", body)
    starts = [one.start for one in client.reservations.occurrences("hourly", limit=1002)]
    assert starts == [start + timedelta(hours=hours) for hours in range(1002)]
