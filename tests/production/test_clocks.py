"""A clock that jumps, and a server that stands still. The fixture verifies each log."""

import random

import pytest

from support.cluster import DAY, HOUR, MINUTE
from support.scripted_agent import ScriptedAgent
from tenure.service.clock_watch import ClockWatch


class Watched:
    """Puts a cluster's clock under watch, as `tenure serve` does the real one."""

    def __init__(self, cluster):
        self._cluster, self._unfelt = cluster, 0
        self._watch = ClockWatch(lambda: cluster.now, lambda: cluster.now - self._unfelt)
        self.attach()

    def attach(self):
        self._cluster.runtime.writer.was_interrupted = self._watch.was_interrupted

    def run(self, seconds):
        for _ in range(seconds):
            self._cluster.advance(1)
            self._watch.tick()

    def jump(self, seconds):
        def set_clock(_):
            self._unfelt += seconds
            self._cluster.jump(seconds)

        self._cluster.inspect(set_clock)
        self._cluster.advance(0)

    def freeze(self, seconds):
        self._cluster.inspect(lambda _: self._cluster.jump(seconds))
        self._cluster.advance(0)

    def stall(self, seconds):
        def wait_for_the_database(_):
            for _ in range(seconds):
                self._cluster.jump(1)
                self._watch.tick()
            self._watch.note_commit(seconds)

        self._cluster.inspect(wait_for_the_database)
        self._cluster.advance(0)


@pytest.fixture
def clock(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision")
    return Watched(cluster)


@pytest.mark.parametrize("interruption", [Watched.jump, Watched.freeze, Watched.stall])
def test_leases_and_agents_get_one_fresh_time_out(cluster, clock, interruption):
    ScriptedAgent(cluster, "cpu-02")
    lease = cluster.submit("vision", cpu=8, ttl="1m")

    def states():
        return cluster.job(lease)["state"], cluster.get("/v1/nodes/cpu-02")["state"]

    clock.run(30)
    interruption(clock, HOUR)
    clock.run(MINUTE - 1)
    assert states() == ("running", "ready")
    clock.run(1)
    assert states() == ("expired", "down")


def test_a_time_limit_goes_by_the_clock_even_when_it_jumps(cluster, clock):
    job = cluster.submit("vision", cpu=1, time_limit="1h")
    clock.jump(2 * HOUR)
    assert cluster.states(job) == ["expired"]
    assert cluster.used("vision")["shared"] == {}


def test_time_stands_still_until_a_clock_that_went_back_is_level(cluster, clock, caplog):
    job = cluster.submit("vision", cpu=1, time_limit="10s")
    clock.jump(-MINUTE)
    assert cluster.submit("vision", cpu=1)["submitted_at"] == job["submitted_at"]
    clock.run(MINUTE + 9)
    assert cluster.states(job) == ["running"]
    clock.run(1)
    assert cluster.states(job) == ["expired"]
    assert "The clock jumped back by 1m." in caplog.messages


def test_jumps_either_way_leave_the_log_in_order_and_the_accounts_even(cluster, clock):
    chance, jobs = random.Random(1), []
    for _ in range(40):
        limits = {"time_limit": chance.choice([None, 60, DAY]), "ttl": chance.choice([None, 30])}
        jobs.append(cluster.submit("vision", cpu=chance.randint(1, 5), **limits))
        clock.jump(chance.choice([-1, 1]) * chance.choice([1, MINUTE, HOUR, 400 * DAY]))
        if chance.random() < 0.1:
            cluster.restart()
            clock.attach()
    for job in jobs:
        cluster.send("POST", f"/v1/jobs/{job['id']}/cancel")
    times = [event["time"] for event in cluster.events()]
    assert times == sorted(times)
    assert len(cluster.events("project.charged")) == len(cluster.events("project.refunded")) > 0
    assert all(hours >= 0 for hours in cluster.get("/v1/usage")["hours"].values())
