"""Random clusters, jobs and clouds: limits hold, passes rest, nothing is left, and the log replays."""

import random
from contextlib import suppress

import pytest
from msgspec import structs

from support.overflow import Overflow, kind, provider
from tenure.domain.errors import Refusal
from tenure.domain.instance import COMING, InstanceRequested, InstanceState
from tenure.domain.job_events import WAITING, JobStarted
from tenure.domain.provider import Fault
from tenure.domain.times import SECOND
from tenure.projections import snapshot
from tenure.projections.invariants import violations
from tenure.projections.state import State
from tenure.scheduler.fleet import spending
from tenure.scheduler.forecast import forecast
from tenure.scheduler.passes import run_pass
from tenure.service.commands import providers
from tenure.service.commands.nodes import take_node_down
from tenure.service.commands.steering import adjust_job

SEEDS, STEPS = 40, 60
TYPES = {
    "free": kind(0, cpu=1),
    "small": kind(1, cpu=2),
    "medium": kind(1.4, cpu=4),
    "large": kind(2, cpu=8, slots=2),
    "spot": kind(0.8, cpu=4, spot=True),
    "gpu": kind(3, cpu=4, gpu=2, attributes={"gpu.model": "T4"}),
}


class RandomOverflow(Overflow):
    def __init__(self, seed):
        self.random = random.Random(seed)
        pick, self._checked = self.random.choice, State()
        offered = {name: self._a_provider() for name in ("ovh", "aws")[: pick([1, 2])]}
        warm = pick([name for one in offered.values() for name in one["types"]])
        pool = {"min_ready": pick([0, 0, 1, 2]), "queues": pick([{}, {"default": 1, "urgent": 2}])}
        super().__init__(
            offered,
            nodes={"own": {"resources": {"cpu": 4}}} if pick([0, 1]) else {},
            queues={"urgent": {"cloud": True, "urgent": True}, "thrifty": {}},
            projects={"capped": {"shared_limit": {"cpu": 6}, "private": {"cpu": 1}, "max_priority": 100}},
            cloud={"max_running_jobs": pick([None, None, 4]), "warm_pools": {warm: pool}},
        )

    def _a_provider(self):
        pick = self.random.choice
        types = {name: TYPES[name] for name in self.random.sample(sorted(TYPES), 4)}
        if "small" in types:
            types["small"] = kind(pick([1, 1.2]), cpu=pick([2, 3]))
        return provider(
            types,
            max_instances=pick([None, 2, 3, 6]),
            max_hourly_spend=pick([None, None, 4, 8]),
            monthly_budget=pick([None, None, 4, 12]),
            idle_timeout=pick([0, 60, 60]),
            zones=pick([[], ["east", "west"]]),
        )

    def step(self):
        steps = {self._submit: 7, self._steer_job: 3, self._answer: 6, self._operate: 2, self._wait: 3}
        with suppress(Refusal):
            self.random.choices(list(steps), list(steps.values()))[0]()

    def _submit(self):
        pick = self.random.choice
        self.submit(
            pick([1, 1, 3]),
            cpu=pick([1, 1, 2, 3, 8]),
            count=pick([1, 1, 1, 2, 3]),
            project=pick(["lab", "lab", "capped"]),
            queue=pick(["default"] * 4 + ["urgent", "thrifty"]),
            priority=pick([20, 50, 50, 80]),
            preemptible=pick([False, True]),
            supervisor=pick([False, False, False, True]),
            requeue=pick([False, True]),
            time_limit=pick([None, 300 * SECOND]),
            grace=pick([0, 20 * SECOND]),
            constraints=pick([[], [], ["distinct_hosts"]]),
            **pick([{}, {}, {}, {"gpu": 0.5}, {"gpu": 1}]),
        )

    def _steer_job(self):
        if jobs := self.live_jobs():
            job = self.random.choice(jobs)
            if self.random.random() < 0.7:
                self.release(job.job_id)
                return
            resources = {**job.spec.resources, "cpu": self.random.choice([500, 2000, 6000])}
            self.do(lambda work: adjust_job(work, job, structs.replace(job.adjustable, resources=resources)))

    def _answer(self):
        for instance in list(self.state.instances.values()):
            number, dice = instance.instance_id, self.random.random()
            if instance.state in COMING and dice < 0.15:
                self.fail(number, self.random.choice([Fault.AT_CAPACITY, Fault.AT_QUOTA]))
            elif instance.state in COMING and dice < 0.8:
                (self.launch if dice < 0.3 else self.boot)(number)
            elif dice < 0.7:
                self.vanish(number)

    def _operate(self):
        pick = self.random.choice
        if self.state.instances and self.random.random() < 0.7:
            instance = pick(list(self.state.instances.values()))
            commands = [
                lambda work: providers.hold_instance(work, instance, held=not instance.held),
                lambda work: providers.drain_instance(work, instance),
                lambda work: providers.terminate_instance(work, instance),
                lambda work: take_node_down(work, instance.name),
            ]
            self.do(pick(commands))
            return
        name = pick(sorted(self.state.providers))
        self.apply(providers={name: self._a_provider() | {"enabled": pick([True, True, False])}})

    def _wait(self):
        self.advance(self.random.choice([10, 70, 700, 4000]))

    def live_jobs(self):
        return [job for job in self.state.jobs.values() if not job.is_finished]

    def obey(self):
        """The cloud does all that it is asked, at once, until it is asked no more."""
        for _ in range(30):
            position = self.state.position
            self.boot()
            self.vanish()
            if self.state.position == position:
                return
        raise AssertionError(f"it rents and ends in a loop: {self.ended()[-6:]}")

    def check_new_events(self):
        """Replays them, and holds each rental and each start to the limits of its moment."""
        state = self._checked
        for record in self.records[state.position :]:
            state.apply(record)
            if isinstance(event := record.event, InstanceRequested):
                settings = state.providers[event.provider].settings
                slots, hourly, spent = spending(state, state.providers[event.provider], record.time)
                assert settings.enabled
                assert slots <= (settings.max_instances or slots)
                assert not event.type.price or hourly <= (settings.max_hourly_spend or hourly)
                assert not event.type.price or spent + hourly <= (settings.monthly_budget or spent + hourly)
            elif isinstance(event, JobStarted) and event.job_id in state.index.on_cloud:
                spec, running = state.jobs[event.job_id].spec, len(state.index.on_cloud)
                assert spec.queue != "thrifty"
                assert running <= (state.cloud.settings.max_running_jobs or running)
                assert state.projects["capped"].shared_use.get("cpu", 0) <= 6000
                for allocation in event.allocations:
                    instance = state.instances[state.nodes[allocation.node].settings.instance_id]
                    assert (instance.state, instance.held) == (InstanceState.READY, False)
                    assert spec.preemptible or not instance.request.type.spot
        assert not list(violations(state))
        assert snapshot.dump(state) == snapshot.dump(self.state)


def decisions(state, now):
    plan = run_pass(state, now)
    return plan.cloud, [start.holding.allocations for start in plan.starts], plan.again_at


@pytest.mark.parametrize("seed", range(SEEDS))
def test_overflow_keeps_its_limits_comes_to_rest_and_leaves_nothing(seed):
    cloud = RandomOverflow(seed)
    for step in range(STEPS):
        cloud.step()
        cloud.check_new_events()
        if step % 10 == 9:
            restored, later = snapshot.load(snapshot.dump(cloud.state)), cloud.now + 90 * SECOND
            assert snapshot.dump(restored) == snapshot.dump(cloud.state)
            assert decisions(restored, later) == decisions(cloud.state, later)
            for job in [job for job in cloud.live_jobs() if job.state in WAITING][::3]:
                assert cloud.why(job.job_id)
                assert (forecast(cloud.state, cloud.now, job).start or cloud.now) >= cloud.now
            cloud.obey()
    cloud.release(*(job.job_id for job in cloud.live_jobs()))
    for instance in cloud.live():
        if instance.held and instance.state is not InstanceState.GONE:
            cloud.do(lambda work, instance=instance: providers.hold_instance(work, instance, held=False))
    for _ in range(2):
        cloud.obey()
        cloud.advance(61)
    cloud.obey()
    cloud.check_new_events()
    ((name, pool),) = cloud.state.cloud.settings.warm_pools.items()
    left = [instance.request.type_name for instance in cloud.state.instances.values()]
    assert left == [name] * min(len(left), pool.min_ready)
    assert len(cloud.state.tokens) == len(cloud.state.nodes.keys() - {"own"}) == len(left)
