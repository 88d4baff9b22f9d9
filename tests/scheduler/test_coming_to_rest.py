"""Evictions never go round in a circle, and borrowed quota always comes back in time."""

import os

from msgspec import structs

from support.random_cluster import PROJECTS, RandomCluster, whole
from tenure.domain.amounts import GPU, ONE
from tenure.domain.job_events import JobState
from tenure.domain.node import NodeState
from tenure.domain.project import ProjectSettings, Tier
from tenure.domain.times import HOUR, SECOND
from tenure.service.commands.jobs import submit_job
from tenure.service.commands.projects import configure_project
from tenure.service.commands.steering import cancel_job
from tenure.service.scheduling import schedule

SEEDS = range(int(os.environ.get("TENURE_TEST_SEEDS", "12")))
LONGEST_GRACE = 45 * SECOND


class Restless(RandomCluster):
    """Nearly every job can be evicted and comes back, and few end of themselves."""

    def spec(self):
        spec = super().spec()
        time_limit = spec.time_limit if self.chance(0.1) else None
        return structs.replace(spec, preemptible=self.chance(0.95), requeue=True, time_limit=time_limit)

    def reserve(self):
        """One that recurs would write events for ever."""


def come_to_rest(seed):
    cluster = Restless(seed)
    for _ in range(70):
        cluster.step()
        check_at_rest(cluster)
    cluster.advance(8 * HOUR)
    assert cluster.writer.wake_at() is None
    check_at_rest(cluster)
    return cluster.seen


def check_at_rest(cluster):
    """Time alone can change the order, or make a note due, so the first pass may still write."""
    cluster.do(schedule)
    assert cluster.commit(schedule).records == []


class Borrowers(RandomCluster):
    """Shared work of all kinds, beside one project that asks for its private quota a job at a time."""

    def __init__(self, seed):
        super().__init__(seed)
        self.own = None
        quota = ProjectSettings(private=whole(cpu=6, gpu=2), lend=True, max_priority=100)
        self.do(configure_project, "lender", quota)

    def spec(self):
        return structs.replace(super().spec(), tier=Tier.SHARED, preemptible=self.chance(0.9))

    def queue_settings(self):
        """Urgent work goes before private quota."""
        return structs.replace(super().queue_settings(), urgent=False)

    def change_project(self, name=None):
        self.do(configure_project, name or self.pick(*PROJECTS), ProjectSettings(max_priority=100))

    def reserve(self):
        """A reservation goes before private quota too."""

    def ask_again(self):
        if self.own:
            self.do(cancel_job, self.own, "ann")
        spec = structs.replace(
            self.spec(),
            project="lender",
            user="lena",
            resources=whole(cpu=self.pick(1, 2, 3), gpu=self.pick(0, 0, 0.5, 1)),
            count=self.pick(1, 1, 2),
            tier=Tier.PRIVATE,
            grace=0,
            constraints=(),
            refuse_if_busy=False,
        )
        self.own = self.state.jobs.get(self.do(submit_job, spec))

    def live_job(self):
        job = super().live_job()
        return None if job is self.own else job

    def advance(self, duration):
        """Looks every second, so that a missing wake-up shows."""
        super().advance(0)
        for _ in range(duration // SECOND):
            super().advance(SECOND)
            self.check()

    def check(self):
        own, state = self.own, self.state
        if own is None or own.state is not JobState.PENDING:
            return
        for job in state.index.claiming.values():
            assert self.now < job.claim.start <= self.now + LONGEST_GRACE
        if own.claim:
            self.seen["waits for a grace"] += 1
        elif not state.index.claiming and state.queues[own.spec.queue].settings.state != "paused":
            self.seen["waits for good reason"] += 1
            assert sum(map(self.slots_after_evictions, state.nodes.values())) < own.spec.count

    def slots_after_evictions(self, node):
        spec, state = self.own.spec, self.state
        constraints = state.queues[spec.queue].settings.constraints
        if node.state is not NodeState.READY or node.settings.owner is not None:
            return 0
        if not all(one.matches(node.attribute(one.attribute)) for one in constraints):
            return 0
        room = {name: state.pool.settings.stretch(name, has) for name, has in node.settings.resources.items()}
        devices = dict.fromkeys(range(room.get(GPU, 0) // ONE), ONE)
        for job in state.index.held_on(node.name):
            if job.spec.preemptible and self.now >= job.run.started_at + job.spec.min_run:
                continue
            for allocation in job.run.allocations:
                for name, amount in job.spec.resources.items() if allocation.node == node.name else ():
                    room[name] = room.get(name, 0) - amount
                for index in allocation.gpus if allocation.node == node.name else ():
                    devices[index] = devices.get(index, 0) - min(job.spec.resources[GPU], ONE)
        slots = [max(0, room.get(name, 0)) // amount for name, amount in spec.resources.items()]
        if GPU in spec.resources:
            slots.append(sum(max(0, left) // spec.resources[GPU] for left in devices.values()))
        return min(slots)


def reclaim(seed):
    cluster = Borrowers(seed)
    for _ in range(120):
        cluster.ask_again() if cluster.chance(0.15) else cluster.step()
        cluster.check()
    return cluster.seen


def seen_in(run):
    seen = set()
    for seed in SEEDS:
        try:
            seen.update(run(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return seen


def test_passes_over_an_unchanged_cluster_stop_writing_events():
    assert seen_in(come_to_rest) >= {"job.requeued.v1", "job.claimed.v1"}


def test_borrowers_hold_up_a_job_within_its_quota_for_no_more_than_min_run_and_grace():
    assert seen_in(reclaim) >= {"waits for a grace", "waits for good reason", "job.requeued.v1"}
