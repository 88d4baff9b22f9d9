"""Users and operators who send every kind of command, and repeat one under its key until it is answered."""

from functools import partial

from msgspec import structs

from support.random_cluster import MODELS, NODES, PROJECTS, QUEUES, RandomCluster, constraint, whole
from tenure.domain.calendar import Calendar, Repeat
from tenure.domain.cloud import CloudSettings, WarmPool
from tenure.domain.dependencies import Condition, Dependency
from tenure.domain.errors import Unavailable
from tenure.domain.events import Actor, Cause, Origin, RequestKey
from tenure.domain.job import Job
from tenure.domain.job_spec import JobSpec
from tenure.domain.pool import PoolSettings
from tenure.domain.provider import InstanceType, ProviderSettings
from tenure.domain.queue import QueueState
from tenure.domain.rate import RateSettings
from tenure.domain.reservation import ReservationSettings
from tenure.domain.times import SECOND
from tenure.domain.token import Role
from tenure.service import writer
from tenure.service.commands import (
    adoption,
    jobs,
    nodes,
    projects,
    providers,
    queues,
    rates,
    reservations,
    steering,
    tokens,
)

PROVIDERS = ("east", "west")

_RESERVATIONS = ("course", "upkeep")
_RATES = ("spring", "autumn")
_ORIGIN = Origin(Actor("user", "ann"), Cause("request"))
_SMALL = InstanceType(whole(cpu=4), 100_000, "small", {"rack": "r0"}, spot=True)
_LARGE = InstanceType(whole(cpu=8, gpu=2), 900_000, "large", {"rack": "r1", "gpu.model": MODELS[0]}, slots=2)


class Users(RandomCluster):
    """Takes its settings and jobs from the random cluster, but has no writer of its own."""

    def __init__(self, world):
        self._world, self.random = world, world.dice
        self._specs, self._sent = [], 0
        self.unanswered = []

    @property
    def state(self):
        return self._world.checker.replayed

    @property
    def now(self):
        return max(self.random.clock(), self.state.time)

    def set_up(self):
        self.change_scheduler()
        for names, change in (
            (PROJECTS, self.change_project),
            (QUEUES, self.change_queue),
            (NODES[: self.random.randint(1, 4)], self.change_node),
            (PROVIDERS[: self.pick(0, 1, 2, 2)], self.change_provider),
        ):
            for name in names:
                change(name)

    def step(self):
        weights = {
            self.submit: 45,
            self.end_job: 7,
            self.adjust_job: 6,
            self.steer_job: 6,
            self.adopt: 2,
            self.disturb_node: 4,
            self.change_node: 2,
            self.change_project: 2,
            self.reserve: 4,
            self.steer_reservation: 3,
            self.change_queue: 1,
            self.change_scheduler: 1,
            self.change_pool: 1,
            self.change_provider: 1,
            self.change_cloud: 2,
            self.steer_instance: 3,
            self.crowd_the_cloud: 1,
            self.change_token: 1,
            self.change_rate: 1,
            self.remove_something: 1,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def do(self, command, *arguments, **options):
        def run(transaction):
            found = (transaction.job(one.job_id) if isinstance(one, Job) else one for one in arguments)
            return command(transaction, *found, **options)

        self._sent += 1
        self._send(writer.Request(run, _ORIGIN, RequestKey(str(self._sent), "same")))

    def retry(self):
        requests, self.unanswered = self.unanswered, []
        for request in requests:
            self._send(request)

    def _send(self, request):
        self._world.send(request, partial(self._hear, request))

    def _hear(self, request, result):
        if isinstance(result, Unavailable):
            self.unanswered.append(request)
            return
        self._world.checker.check_reply(request.key.key, result)
        answer = "repeat" if isinstance(result, writer.Repeat) else "acknowledgement"
        self.random.note("refusal" if isinstance(result, Exception) else answer, (request.key.key, result))

    def spec(self):
        spec = super().spec()
        if self.chance(0.5):
            spec = structs.replace(spec, command=("work",), retries=self.pick(0, 0, 1))
        elif self.chance(0.2):
            spec = structs.replace(spec, ttl=self.seconds(30, 120))
        if self.state.jobs and self.chance(0.12):
            job = self.pick(*self.state.jobs.values())
            array = job.spec.array
            after = Dependency(array.array_id if array else job.job_id, self.pick(*Condition), bool(array))
            spec = structs.replace(spec, after=(after,))
        return spec

    def queue_settings(self):
        return structs.replace(super().queue_settings(), cloud=self.chance(0.75))

    def steer_job(self):
        held = [job for job in self.state.jobs.values() if job.state == "held"]
        if held and self.chance(0.6):
            self.do(steering.resume_job, self.pick(*held), self.state.tokens[1])
        elif self.chance(0.3):
            self.do(jobs.submit_job, structs.replace(self.spec(), refuse_if_busy=False), held=True)
        elif job := self.live_job():
            self.do(
                self.pick(partial(steering.hold_job, token=self.state.tokens[1]), steering.renew_job), job
            )

    def adopt(self):
        spec = JobSpec(self.pick(*PROJECTS), "ann", self.resources(), external_id=self.pick("vm-1", "vm-2"))
        self.do(adoption.adopt_job, spec, [self.pick(*NODES[:3])], None, None)

    def reserve(self):
        repeat = self.pick(None, Repeat(300 * SECOND))
        calendar = Calendar(self.now + self.seconds(0, 20, 100), self.seconds(50, 200), repeat)
        where = self.pick({"nodes": (self.pick(*NODES[:3]),)}, {"nodes": (), "count": 1})
        settings = ReservationSettings(
            calendar=calendar, projects=PROJECTS[:2], force=self.chance(0.2), **where
        )
        self.do(reservations.configure_reservation, self.pick("course", *_RESERVATIONS), settings)

    def steer_reservation(self):
        commands = (
            reservations.defer_occurrence,
            reservations.release_reservation,
            reservations.remove_reservation,
        )
        self.do(self.pick(*commands), self.pick(*_RESERVATIONS))

    def change_provider(self, name=None):
        settings = ProviderSettings(
            "scripted",
            self.pick({"small": _SMALL}, {"small": _SMALL, "large": _LARGE}),
            enabled=self.chance(0.9),
            zones=self.pick((), ("a", "b")),
            max_instances=self.pick(2, 3, 5),
            max_hourly_spend=self.pick(None, None, 1_100_000),
            monthly_budget=self.pick(None, None, 1_050_000),
            boot_timeout=self.seconds(90, 200),
            idle_timeout=self.seconds(0, 30),
        )
        self.do(providers.configure_provider, name or self.pick(*PROVIDERS), settings)

    def change_cloud(self):
        warm_pools = self.pick({}, {"small": WarmPool(1)})
        settings = CloudSettings(
            retry_after=30 * SECOND, max_running_jobs=self.pick(None, 2), warm_pools=warm_pools
        )
        self.do(providers.configure_cloud, settings)

    def crowd_the_cloud(self):
        """Two types are wanted in one pass with room for either, which chance alone seldom brings about."""
        project, known = self.pick(*PROJECTS), self.state.queues
        queue = self.pick(*[name for name in known if known[name].settings.cloud] or QUEUES)
        for name, provider in list(self.state.providers.items()):
            taken = sum(one.request.type.slots for one in self.state.instances_of.get(name, {}).values())
            tight = {"types": {"small": _SMALL, "large": _LARGE}, "max_instances": taken + _LARGE.slots}
            settings = structs.replace(provider.settings, enabled=name == PROVIDERS[0], **tight)
            self.do(providers.configure_provider, name, settings)
        for kind in ("small", "large"):
            wanted = (constraint(f"cloud.type = {kind}"),)
            spec = JobSpec(project, "ann", whole(cpu=4), queue=queue, constraints=wanted, preemptible=True)
            self.do(jobs.submit_job, spec)

    def steer_instance(self):
        hold = partial(providers.hold_instance, held=self.chance(0.7))
        command = self.pick(hold, providers.drain_instance, providers.terminate_instance)
        if self.state.instances:
            self.do(_on_instance, command, self.pick(*self.state.instances))

    def change_token(self):
        if members := [token.token_id for token in self.state.tokens.values() if token.role is Role.MEMBER]:
            self.do(tokens.revoke_token, members[-1])
        self.do(tokens.issue_token, "bob", Role.MEMBER, tokens.new_secret())

    def change_rate(self):
        prices = {"cpu": self.pick(10_000, 50_000)}
        settings = RateSettings(self.now + self.seconds(0, 100), private=prices, shared=prices)
        self.do(rates.configure_rate, self.pick(*_RATES), settings)

    def remove_something(self):
        command, names = self.pick(
            (projects.remove_project, PROJECTS),
            (queues.remove_queue, QUEUES),
            (providers.remove_provider, PROVIDERS),
            (rates.remove_rate, _RATES),
        )
        self.do(command, self.pick(*names))

    def clear_the_way(self):
        """Lifts all that an operator has put in the way of work, and lets go of each lease that runs."""
        state = self.state
        for job in state.jobs.values():
            if job.state == "held":
                self.do(steering.resume_job, job, state.tokens[1])
            elif job.held and job.spec.is_lease:
                self.do(steering.release_job, job, "ann")
        for name, node in state.nodes.items():
            if node.state != "ready" and not (node.is_rented or node.state_before_silence):
                self.do(nodes.bring_node_up if node.state == "down" else nodes.undrain_node, name)
        for name, queue in state.queues.items():
            if queue.settings.state is not QueueState.RUNNING:
                self.do(
                    queues.configure_queue, name, structs.replace(queue.settings, state=QueueState.RUNNING)
                )
        for name in state.reservation_deadlines:
            self.do(reservations.release_reservation, name)
        for name in PROVIDERS:
            settings = state.providers[name].settings if name in state.providers else None
            if settings and (settings.monthly_budget or not settings.enabled):
                settings = structs.replace(settings, enabled=True, monthly_budget=None)
                self.do(providers.configure_provider, name, settings)
            elif not settings and self._world.clouds[name].existing():
                self.change_provider(name)
        for number, instance in state.instances.items():
            if instance.held:
                self.do(_on_instance, partial(providers.hold_instance, held=False), number)
        if state.cloud.settings.warm_pools:
            self.do(providers.configure_cloud, structs.replace(state.cloud.settings, warm_pools={}))
        if not state.pool.settings.enabled:
            self.do(projects.configure_pool, PoolSettings())


def _on_instance(transaction, command, instance_id):
    command(transaction, providers.find_instance(transaction.state, instance_id))
