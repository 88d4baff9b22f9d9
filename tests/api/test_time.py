"""Time limits, grace, ttl, and replies that wait."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cluster import DAY, at
from support.server_process import eventually


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=4)
    cluster.project("vision", private={"cpu": 4})
    return cluster


def ending(job):
    return job["state"], job["end_reason"]["code"], job["ended_at"]


def block(cluster, threads, **fields):
    """Submits a request that must wait, and returns its id and its future reply."""
    reply = threads.submit(cluster.submit, "vision", wait="50s", **fields)
    (job,) = eventually(lambda: cluster.items("/v1/jobs?state=pending"))
    assert not reply.done()
    return job["id"], reply


def test_a_lease_expires_at_its_limit_and_the_next_starts_then(cluster):
    first, second = (cluster.submit("vision", cpu=4, time_limit="100s") for _ in range(2))
    assert first["stop_by"] == at(100)
    cluster.advance(99.999)
    assert cluster.states(first, second) == ["running", "pending"]
    cluster.advance_to(1000)
    assert ending(cluster.job(first)) == ("expired", "time_limit", at(100))
    assert ending(cluster.job(second)) == ("expired", "time_limit", at(200))


def test_a_job_still_holds_its_resources_through_its_grace(cluster):
    first = cluster.submit("vision", cpu=4, time_limit=100, grace=30)
    second = cluster.submit("vision", cpu=1)
    cluster.advance(129)
    assert cluster.states(first, second) == ["stopping", "pending"]
    assert cluster.used("vision")["private"] == {"cpu": 4}
    cluster.advance(1)
    assert ending(cluster.job(first)) == ("expired", "time_limit", at(130))
    assert cluster.states(second) == ["running"]


def test_a_second_cancel_does_not_lengthen_the_grace(cluster):
    job = cluster.submit("vision", cpu=1, grace=30)
    for _ in range(2):
        stopping = cluster.post(f"/v1/jobs/{job['id']}/cancel")
        assert (stopping["state"], stopping["stop_by"]) == ("stopping", at(30))
        cluster.advance(20)
    assert ending(cluster.job(job)) == ("cancelled", "cancelled", at(30))


def test_a_release_cuts_the_grace_short(cluster):
    job = cluster.submit("vision", cpu=1, time_limit=10, grace=30)
    cluster.advance(15)
    assert ending(cluster.release(job)) == ("expired", "time_limit", at(15))


def test_grace_is_thirty_seconds_for_a_command_and_none_for_a_lease(cluster):
    assert cluster.submit("vision", cpu=1)["grace"] == 0
    assert cluster.submit("vision", cpu=1, command=["true"])["grace"] == 30


def test_a_release_completes_a_running_lease_and_is_safe_to_repeat(cluster):
    job = cluster.submit("vision", cpu=1)
    released, position = cluster.release(job), cluster.position()
    assert released["state"] == "completed"
    cluster.catch_up()
    assert cluster.release(job) == released
    assert cluster.position() == position


def test_a_lease_lives_while_it_is_renewed_and_renewals_are_not_events(cluster):
    job, position = cluster.submit("vision", cpu=1, ttl=60), cluster.position()
    for _ in range(3):
        cluster.advance(59)
        assert cluster.renew(job)["state"] == "running"
    assert cluster.position() == position
    cluster.advance(DAY)
    assert ending(cluster.job(job)) == ("expired", "ttl", at(3 * 59 + 60))
    assert cluster.renew(job, status=409)["code"] == "job_finished"


def test_a_waiting_lease_expires_too(cluster):
    cluster.submit("vision", cpu=4)
    job = cluster.submit("vision", cpu=1, ttl=60)
    cluster.advance(60)
    assert ending(cluster.job(job)) == ("expired", "ttl", at(60))


def test_a_renewal_does_not_extend_the_time_limit(cluster):
    job = cluster.submit("vision", cpu=1, ttl=60, time_limit=70)
    cluster.advance(50)
    cluster.renew(job)
    cluster.advance(50)
    assert ending(cluster.job(job)) == ("expired", "time_limit", at(70))


def test_a_restart_grants_a_fresh_ttl(cluster):
    job = cluster.submit("vision", cpu=1, ttl=60)
    cluster.restart(down_for=1000)
    cluster.advance(DAY)
    assert ending(cluster.job(job)) == ("expired", "ttl", at(1060))


def test_limits_that_fell_due_while_the_server_was_down_are_met_before_it_serves(cluster):
    overdue = cluster.submit("vision", cpu=2, time_limit=60, grace=30)
    in_grace = cluster.submit("vision", cpu=1, time_limit=90, grace=30)
    later = cluster.submit("vision", cpu=1, time_limit=200)
    waiting = cluster.submit("vision", cpu=2)
    cluster.restart(down_for=100)
    assert cluster.states(overdue, in_grace, later, waiting) == ["expired", "stopping", "running", "running"]
    assert cluster.job(in_grace)["stop_by"] == at(120)


def test_event_time_does_not_follow_a_clock_that_is_set_back(cluster):
    cluster.advance(100)
    cluster.submit("vision", cpu=1)
    cluster.restart(down_for=-50)
    assert cluster.submit("vision", cpu=1)["started_at"] == at(100)


def test_an_idle_cluster_writes_no_events(cluster):
    cluster.submit("vision", cpu=1)
    position = cluster.position()
    cluster.advance(30 * DAY)
    assert cluster.position() == position


def test_a_request_that_may_wait_is_granted_at_once_if_there_is_room(cluster):
    assert cluster.submit("vision", cpu=1, tier="private", wait="50s")["state"] == "running"


def test_a_waiting_request_is_answered_when_room_is_released(cluster):
    holder = cluster.submit("vision", cpu=4)
    with ThreadPoolExecutor() as threads:
        _, reply = block(cluster, threads, cpu=1)
        cluster.release(holder)
        assert reply.result()["state"] == "running"


def test_releasing_a_waiting_request_cancels_it_cleanly(cluster):
    cluster.project("vision")
    cluster.submit("vision", cpu=4)
    with ThreadPoolExecutor() as threads:
        job_id, reply = block(cluster, threads, cpu=1)
        assert cluster.release(job_id)["state"] == reply.result()["state"] == "cancelled"
    assert cluster.used("vision")["shared"] == {"cpu": 4}


def test_a_request_that_waits_on_a_disabled_pool_is_answered_when_it_is_enabled(cluster):
    cluster.project("vision")
    cluster.patch("/v1/pool", {"enabled": False})
    with ThreadPoolExecutor() as threads:
        _, reply = block(cluster, threads, cpu=1)
        cluster.patch("/v1/pool", {"overcommit": {"cpu": 2}})
        cluster.patch("/v1/pool", {"enabled": True})
        assert reply.result()["state"] == "running"


def test_a_request_is_returned_pending_when_its_wait_is_over_or_the_server_stops(cluster):
    cluster.submit("vision", cpu=4)
    with ThreadPoolExecutor() as threads:
        job_id, reply = block(cluster, threads, cpu=1)
        cluster.restart()
        assert reply.result()["state"] == "pending"
    assert cluster.get(f"/v1/jobs/{job_id}?wait=20ms")["state"] == "pending"


def test_a_reader_can_wait_for_the_end(cluster):
    job = cluster.submit("vision", cpu=1, time_limit=60)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(cluster.get, f"/v1/jobs/{job['id']}?wait=50s&until=finished")
        assert cluster.states(job) == ["running"]
        cluster.advance(60)
        assert reply.result()["state"] == "expired"
