"""The production writer, in memory, on a small cluster to which random things happen."""

import random
from collections import Counter
from functools import partial

from msgspec import structs

from tenure.domain.amounts import ONE
from tenure.domain.calendar import Calendar, Repeat
from tenure.domain.constraints import parse_constraint
from tenure.domain.errors import Refusal
from tenure.domain.job_spec import Affinity, JobSpec
from tenure.domain.node import NodeSettings
from tenure.domain.policy import Backfill, PolicySettings, Scoring
from tenure.domain.pool import PoolSettings
from tenure.domain.project import ProjectSettings, Tier
from tenure.domain.queue import Order, QueueSettings, QueueState
from tenure.domain.quota import UNLIMITED
from tenure.domain.reservation import ReservationSettings
from tenure.domain.times import DAY, SECOND
from tenure.projections.invariants import violations
from tenure.service.commands import jobs, nodes, projects, queues, reservations, steering
from tenure.service.writer import Request, Writer
from tenure.simulation.driver import SIMULATION
from tenure.simulation.stores import MemoryStore

PROJECTS = ("a", "b", "c")
QUEUES = ("default", "second", "third")
NODES = tuple(f"n{number}" for number in range(6))
MODELS = ("A100", "T4")

_FILTERS = ("rack = r0", "rack != r1", "gpu.model = A100", "node.name != n0", "unique.slot < 3")
_GANG_RULES = ("distinct_hosts", "distinct_property rack 2", "same_property rack")
_COMMITS_AT_ONE_TIME = 20


def constraint(text):
    return parse_constraint(text, "constraint")


def whole(**amounts):
    return {name: int(amount * ONE) for name, amount in sorted(amounts.items()) if amount}


class RandomCluster:
    """`seen` counts the events by topic, so that a test can tell that its run was not an empty one."""

    def __init__(self, seed, store=None):
        self.random = random.Random(seed)
        self.now = 20_000 * DAY
        self.seen = Counter()
        self.writer = Writer(store or MemoryStore(), lambda: self.now)
        self.writer.recover()
        self._specs = []
        self.change_scheduler()
        for name in PROJECTS:
            self.change_project(name)
        for name in QUEUES:
            self.change_queue(name)
        for name in NODES[: self.random.randint(2, len(NODES))]:
            self.change_node(name)

    @property
    def state(self):
        return self.writer.state

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def seconds(self, *choices):
        choice = self.pick(*choices)
        return choice and choice * SECOND

    def step(self):
        weights = {
            self.submit: 40,
            self.wait: 16,
            self.end_job: 8,
            self.adjust_job: 8,
            self.disturb_node: 4,
            self.change_node: 3,
            self.change_project: 2,
            self.reserve: 2,
            self.change_queue: 1,
            self.change_scheduler: 1,
            self.change_pool: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def do(self, command, *arguments, **options):
        """The command's result, or its refusal. Any other exception fails the test."""
        (result,) = self.commit(lambda transaction: command(transaction, *arguments, **options)).results
        self.advance(0)
        return result

    def commit(self, command=lambda _: None):
        commit = self.writer.process([Request(command, SIMULATION)])
        (result,) = commit.results
        if not self.writer.is_sound:
            raise result.__cause__
        if isinstance(result, Exception) and not isinstance(result, Refusal):
            raise result
        assert not list(violations(self.state))
        self.seen.update(record.event.TOPIC for record in commit.records)
        return commit

    def advance(self, duration):
        end, commits = self.now + duration, 0
        while (wake_at := self.writer.wake_at()) is not None and wake_at <= end:
            commits = commits + 1 if wake_at <= self.now else 0
            assert commits < _COMMITS_AT_ONE_TIME, "the writer never comes to rest"
            self.now = max(self.now, wake_at)
            self.commit()
        self.now = end

    def wait(self):
        self.advance(self.seconds(1, 5, 20, 60))

    def spec(self):
        """Often one that came before, so that lanes fill."""
        if self._specs and self.chance(0.3):
            return self.pick(*self._specs[-6:])
        count = self.pick(1, 1, 1, 2, 3)
        texts = [self.pick(*_FILTERS)] * self.chance(0.25)
        texts += [self.pick(*_GANG_RULES)] * (count > 1 and self.chance(0.5))
        liking = Affinity(constraint(self.pick(*_FILTERS)), self.pick(-50, 80))
        spec = JobSpec(
            project=self.pick(*PROJECTS),
            user=self.pick("ann", "bob"),
            resources=self.resources(),
            count=count,
            tier=self.pick(Tier.AUTO, Tier.AUTO, Tier.PRIVATE, Tier.SHARED, Tier.SHARED),
            queue=self.pick("default", *QUEUES),
            priority=self.pick(10, 45, 50, 50, 90),
            preemptible=self.chance(0.65),
            time_limit=self.seconds(None, 30, 100, 400, 1000),
            grace=self.seconds(0, 0, 10, 45),
            min_run=self.seconds(0, 0, 25),
            requeue=self.chance(0.7),
            constraints=tuple(map(constraint, texts)),
            reservation="course" if self.state.reservations and self.chance(0.1) else None,
            affinities=(liking,) * self.chance(0.15),
            spread_over="rack" if self.chance(0.15) else None,
            refuse_if_busy=self.chance(0.05),
        )
        self._specs.append(spec)
        return spec

    def resources(self):
        return whole(cpu=self.pick(1, 1, 2, 3, 4), gpu=self.pick(0, 0, 0, 0.5, 1, 2), disk=self.chance(0.1))

    def submit(self):
        if self.chance(0.07):
            spec = structs.replace(self.spec(), refuse_if_busy=False)
            self.do(jobs.submit_array, spec, range(3), "0-2", self.pick(None, 1, 2))
        else:
            self.do(jobs.submit_job, self.spec())

    def live_job(self):
        return self.pick(*[job for job in self.state.jobs.values() if not job.is_finished] or [None])

    def end_job(self):
        if job := self.live_job():
            self.do(self.pick(steering.release_job, steering.cancel_job), job, "ann")

    def adjust_job(self):
        change = self.pick(
            {"resources": self.resources()},
            {"time_limit": self.seconds(None, 60, 500, 2000)},
            {"priority": self.pick(10, 50, 90)},
        )
        if job := self.live_job():
            self.do(steering.adjust_job, job, structs.replace(job.adjustable, **change))

    def change_node(self, name=None):
        name = name or self.pick(*NODES)
        attributes = {"rack": self.pick("r0", "r1"), "unique.slot": name[1:]}
        if self.chance(0.85):
            attributes["gpu.model"] = self.pick(*MODELS)
        resources = whole(cpu=self.pick(2, 4, 4, 8), gpu=self.pick(0, 2, 4), disk=self.pick(0, 0, 2))
        owner = self.pick(*PROJECTS) if self.chance(0.12) else None
        self.do(nodes.configure_node, name, NodeSettings(resources, attributes, owner=owner))

    def disturb_node(self):
        command = self.pick(
            partial(nodes.drain_node, within=self.seconds(None, 0, 20)),
            nodes.take_node_down,
            partial(nodes.remove_node, force=True),
            *[nodes.undrain_node, nodes.bring_node_up] * 2,
        )
        self.do(command, self.pick(*NODES))

    def quota(self):
        gpus = self.pick({}, {"gpu": 2 * ONE}, {f"gpu:{self.pick(*MODELS)}": 2 * ONE}, {"gpu": UNLIMITED})
        return whole(cpu=self.pick(0, 2, 4, 6)) | gpus

    def change_project(self, name=None):
        settings = ProjectSettings(
            private=self.quota() if self.chance(0.75) else {},
            shared_limit=self.quota() if self.chance(0.2) else {},
            share=self.pick(1, ONE, ONE, 1000 * ONE),
            lend=self.chance(0.7),
            max_lifetime=self.seconds(None, None, None, 500),
            max_priority=100,
        )
        self.do(projects.configure_project, name or self.pick(*PROJECTS), settings)

    def queue_settings(self):
        return QueueSettings(
            priority=self.pick(0, 0, 5),
            order=self.pick(Order.FAIR_SHARE, Order.FAIR_SHARE, *Order),
            urgent=self.chance(0.1),
            state=QueueState.PAUSED if self.chance(0.05) else QueueState.RUNNING,
            constraints=(constraint(self.pick("rack = r0", "rack = r1")),) * self.chance(0.25),
            max_running_per_user=self.pick(None, None, None, 2),
        )

    def change_queue(self, name=None):
        self.do(queues.configure_queue, name or self.pick(*QUEUES), self.queue_settings())

    def change_scheduler(self):
        settings = PolicySettings(backfill=self.pick(Backfill.EASY, *Backfill), placement=self.pick(*Scoring))
        self.do(queues.configure_scheduler, settings)

    def change_pool(self):
        settings = PoolSettings(self.chance(0.85), self.pick({}, {"cpu": 3 * ONE // 2}))
        self.do(projects.configure_pool, settings)

    def reserve(self):
        repeat = self.pick(None, Repeat(600 * SECOND))
        calendar = Calendar(self.now + self.seconds(0, 60, 200), self.seconds(50, 200), repeat)
        settings = ReservationSettings((self.pick(*NODES),), calendar, projects=PROJECTS[:2])
        self.do(reservations.configure_reservation, "course", settings)
