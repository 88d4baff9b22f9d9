"""Whatever happens, the past reads as it did then, and usage is the plain sum of what was seen held."""

from collections import Counter
from datetime import timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.stateful import invariant, run_state_machine_as_test

from support.cluster import HOUR, START, at
from support.cluster_machine import ClusterMachine
from tenure.api.kinds import KINDS
from tenure.domain.times import SECOND

VIEWS = [f"/v1/{name}" for name in ("jobs", "shares", "status", *(kind.section for kind in KINDS))]
# Histories begin ten minutes before a day ends there.
ZONE = "Asia/Kathmandu"
BEGINNING = 18 * HOUR + 5 * 60
USAGE = f"/v1/usage?by=project,queue,tier,node,model,day&zone={ZONE}"
PRICES = {"private": {"cpu": 1}, "shared": {"cpu": 2, "gpu": 3}, "reserved": {"cpu": 5}}
RATE_START = BEGINNING + 30
# Every duration that the machine uses is a multiple of this.
TICK = 10


class HistoryMachine(ClusterMachine):
    """Before each stretch of time with no deadline in it, the live state says who holds what."""

    def __init__(self, seen):
        super().__init__(seen)
        self.moments, self.hours, self.costs = {}, Counter(), Counter()
        self.cluster.jump(BEGINNING)
        self.cluster.put("/v1/rates/only", {"start": at(RATE_START), **PRICES})
        self._advance, self._restart = self.cluster.advance, self.cluster.restart
        self.cluster.advance, self.cluster.restart = self.advance, self.restart_after

    def advance(self, seconds):
        self._advance(0)
        while seconds:
            wake_at = self.cluster.inspect(lambda _: self.cluster.runtime.writer.wake_at())
            due = seconds if wake_at is None else wake_at / SECOND - START.timestamp() - self.cluster.now
            step = min(seconds, max(TICK, int(due) // TICK * TICK))
            self.count_held(step)
            self._advance(step)
            seconds -= step

    def restart_after(self, down_for):
        self.count_held(down_for)
        self._restart(down_for=down_for)

    def count_held(self, seconds):
        def holdings(state):
            return [
                (job.spec, job.run.tier.value, one.node, state.nodes[one.node].attribute("gpu.model"))
                for job in state.jobs.values()
                if job.held
                for one in job.run.allocations
            ]

        times = range(int(self.cluster.now), int(self.cluster.now) + seconds, TICK)
        ticks = Counter((day_of(time), time >= RATE_START) for time in times)
        for spec, tier, node, model in self.cluster.inspect(holdings):
            for (day, is_priced), count in ticks.items():
                key = spec.project, spec.queue, tier, node, model if "gpu" in spec.resources else None, day
                for resource, thousandths in spec.resources.items():
                    hours = thousandths / 1000 * count * TICK / HOUR
                    self.hours[key, resource] += hours
                    self.costs[key] += hours * is_priced * PRICES[tier].get(resource, 0)

    @invariant()
    def check_each_new_state(self):
        self.cluster.advance(0)
        self.checked = self.cluster.position()
        event = self.cluster.get("/v1/events?order=desc&limit=1")["items"][0]
        # At a position it is the time of its event, which is the present only until the clock moves.
        when = self.checked if event["time"] == at(self.cluster.now) else at(self.cluster.now)
        self.moments.pop(at(self.cluster.now), None)
        if when not in self.moments:
            waiting = self.cluster.get("/v1/jobs?state=pending&limit=1")["items"]
            paths = [*VIEWS, USAGE, *(f"/v1/jobs/{job['id']}/why" for job in waiting)]
            paths = [path for path in paths if self.is_sampled(path)]
            self.moments[when] = {path: self.cluster.get(path) for path in paths}

    def is_sampled(self, path):
        return path not in VIEWS[1:] or (VIEWS.index(path) + self.checked) % 4 == 0

    def teardown(self):
        try:
            self.check_history()
        finally:
            super().teardown()

    def check_history(self):
        # A time means the end of all that happened at it.
        self.moments.pop(at(self.cluster.now), None)
        for when, views in sorted(self.moments.items(), key=lambda moment: str(moment[0])[::-1]):
            for path, view in views.items():
                assert self.cluster.get(f"{path}{'&' if '?' in path else '?'}at={when}") == view, (path, when)
            self.seen["by position" if isinstance(when, int) else "by time"] += 1
        rows = {
            tuple(row["group"].values()): row
            for row in self.cluster.get(USAGE)["rows"]
            if row["kind"] == "jobs"
        }
        hours = {(key, name): one for key, row in rows.items() for name, one in row["hours"].items()}
        assert hours == pytest.approx(dict(self.hours), rel=1e-9)
        assert {key: row["cost"] for key, row in rows.items()} == pytest.approx(dict(self.costs), abs=1.1e-6)
        self.seen["second day"] += len({key[-1] for key in rows}) > 1
        # The teardown's verify then compares the tables with a fresh fold.
        self.cluster.catch_up()


@cache
def day_of(seconds):
    return f"{(START + timedelta(seconds=seconds)).astimezone(ZoneInfo(ZONE)):%Y-%m-%d}"


def test_the_past_and_its_usage_are_what_was_seen_live():
    seen = Counter()
    run_state_machine_as_test(
        lambda: HistoryMachine(seen),
        settings=settings(
            max_examples=6,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
            phases=["generate"],
        ),
    )
    for kind in ("by position", "by time", "second day", "job.requeued", "job.ended"):
        assert seen[kind], f"no run got as far as {kind}"
