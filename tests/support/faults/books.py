"""A second account of the cluster, kept from the events alone, with none of the product's sums."""

from collections import Counter
from dataclasses import dataclass, field

from tenure.domain.amounts import ONE
from tenure.domain.job_spec import JobSpec
from tenure.domain.reservation import ReservationSettings


class Violation(AssertionError):
    pass


def require(holds, otherwise):
    if not holds:
        raise Violation(otherwise)


@dataclass
class Entry:
    """A live job. `charge` is what its project has paid for it and not yet had back."""

    spec: JobSpec
    awaiting: set = field(default_factory=set)
    is_held: bool = False
    attempt: int = 1
    tier: str | None = None
    allocations: tuple = ()
    started_at: int = 0
    time_limit: int | None = None
    charge: tuple | None = None

    def takes(self, nodes=None):
        total = Counter()
        for allocation in self.allocations:
            if nodes is None or allocation.node in nodes:
                total.update(self.spec.resources, instances=ONE)
                if allocation.model:
                    total[f"gpu:{allocation.model}"] += self.spec.resources["gpu"]
        return total


@dataclass
class Booking:
    settings: ReservationSettings
    deferred: set = field(default_factory=set)
    is_on: bool = False

    def next_interval(self, now):
        """The one that holds now, or else the next. Calendars here have a fixed period, or none."""
        calendar = self.settings.calendar
        every = calendar.repeat.every if calendar.repeat else 0
        first = max(0, (now - calendar.start) // every) if every else 0
        for number in range(first, first + len(self.deferred) + 2 if every else 1):
            start = calendar.start + number * every
            if number not in self.deferred and now < start + calendar.duration:
                return start, start + calendar.duration
        return None


class Books:
    def __init__(self):
        self.nodes, self.node_states, self.with_agent = {}, {}, set()
        self.projects, self.queues, self.bookings, self.jobs = {}, {}, {}, {}
        self.providers, self.instances, self.spent = {}, {}, Counter()
        self.overcommit, self.has_pool, self.most_in_cloud = {}, True, None

    def running(self):
        return [job for job in self.jobs.values() if job.allocations]

    def objections(self, job, now, before=None):
        """Each rule that a job breaks by holding what it does. One that was resized held `before`."""
        grown = [name for name, amount in job.takes().items() if not before or amount > before.takes()[name]]
        yield from self._on_nodes(job, grown)
        if job.spec.external_id and not before:
            return
        if not before:
            yield from self._at_start(job)
        if not before or (job.time_limit or float("inf")) > (before.time_limit or float("inf")):
            yield from self._in_calendar(job, now)
        if job.tier != "reserved":
            yield from self._in_quota(job, grown)
            yield from self._in_pool(job, grown, before)

    def _on_nodes(self, job, grown):
        for name in sorted({allocation.node for allocation in job.allocations}) if grown else ():
            has, used, devices = self.nodes[name].resources, Counter(), Counter()
            for other in self.running():
                for allocation in (one for one in other.allocations if one.node == name):
                    used.update(other.spec.resources)
                    for index in allocation.gpus:
                        devices[index] += min(other.spec.resources["gpu"], ONE)
            for resource in job.spec.resources:
                if resource in grown and used[resource] > self._stretch(resource, has.get(resource, 0)):
                    yield f"passes the {resource} of node {name}"
            for index in (index for one in job.allocations if one.node == name for index in one.gpus):
                if "gpu" in grown and (devices[index] > ONE or index * ONE >= has.get("gpu", 0)):
                    yield f"passes GPU {index} of node {name}"

    def _at_start(self, job):
        spec, running = job.spec, self.running()
        if job.is_held or job.awaiting:
            yield "is held, or waits for another"
        if job.tier == "shared" and not self.has_pool:
            yield "uses a pool that is disabled"
        for allocation in job.allocations:
            name, is_guest = (
                allocation.node,
                job.tier == "reserved" or (job.tier == "shared" and spec.preemptible),
            )
            if self.node_states[name] != "ready" or (spec.command and name not in self.with_agent):
                yield f"is on node {name}, which cannot take it"
            if self.nodes[name].owner not in (None, spec.project) and not is_guest:
                yield f"is on node {name}, which is another project's"
            if len(allocation.gpus) != -(-spec.resources.get("gpu", 0) // ONE):
                yield "has the wrong number of GPUs"
        queue = self.queues.get(spec.queue)
        alike = sum((one.spec.queue, one.spec.user) == (spec.queue, spec.user) for one in running)
        if queue and alike > (queue.max_running_per_user or alike):
            yield "passes its user's limit"
        if spec.array and spec.array.max_running:
            arrays = [one.spec.array.array_id for one in running if one.spec.array]
            if arrays.count(spec.array.array_id) > spec.array.max_running:
                yield "passes its array's limit"
        rented = sum("@" in one.allocations[0].node for one in running)
        if "@" in job.allocations[0].node and rented > (self.most_in_cloud or rented):
            yield "passes the limit on jobs in the cloud"

    def _in_calendar(self, job, now):
        ends = job.started_at + (job.time_limit or float("inf")) + job.spec.grace
        nodes = {allocation.node for allocation in job.allocations}
        for name, booking in self.bookings.items():
            interval, booked = booking.next_interval(now), set(booking.settings.nodes)
            if name == job.spec.reservation:
                if not (interval and interval[0] <= now and ends <= interval[1] and nodes <= booked):
                    yield f"lies outside its reservation, {name}"
            elif interval and nodes & booked and ends > interval[0]:
                yield f"runs into reservation {name}"

    def _in_quota(self, job, grown):
        project, used = self.projects[job.spec.project], Counter()
        quota = project.private if job.tier == "private" else project.shared_limit
        for other in self.running():
            if (other.spec.project, other.tier) == (job.spec.project, job.tier):
                used.update(other.takes())
        by_model = any(":" in name for name in quota)
        for name in grown:
            if 0 <= quota.get(name, 0 if by_model and ":" in name else -1) < used[name]:
                yield f"passes its project's {job.tier} {name}"

    def _in_pool(self, job, grown, before):
        reserved = {name for one in self.bookings.values() if one.is_on for name in one.settings.nodes}
        nodes = {
            name for name in self.nodes if "@" not in name and self.node_states[name] == "ready"
        } - reserved
        takes, promises = job.takes(nodes), _promise(self.projects[job.spec.project].private)
        others = [one for one in self.running() if one is not job] + ([before] if before else [])
        held = [(one, one.takes(nodes)) for one in others]
        promised = {name for settings in self.projects.values() for name in _promise(settings.private)}
        # The pool keeps count of a GPU model for the sake of those who are promised it.
        for name in (name for name in grown if ":" not in name or name in promised):
            asked = takes[name] - (before.takes(nodes)[name] if before else 0)
            if name == "instances" or not asked or (job.tier == "private" and name in promises):
                continue
            size, lent = self._stretch(name, sum(self._capacity(node, name) for node in nodes)), 0
            for project, settings in self.projects.items():
                use = sum(
                    has[name] for one, has in held if (one.spec.project, one.tier) == (project, "private")
                )
                idle = max(0, _promise(settings.private).get(name, 0) - use)
                size, lent = size - use - idle, lent + idle * settings.lend
            shared = [(one.spec.preemptible, has[name]) for one, has in held if one.tier != "private"]
            if asked + sum(amount for _, amount in shared) > max(size, 0) + lent:
                yield f"passes the pool's {name}"
            is_firm = job.tier == "private" or not job.spec.preemptible
            if is_firm and asked + sum(amount for may_go, amount in shared if not may_go) > max(size, 0):
                yield f"cannot be evicted, but takes {name} that is only lent"

    def _capacity(self, node, resource):
        settings = self.nodes[node]
        is_model = resource == f"gpu:{settings.attributes.get('gpu.model')}"
        return settings.resources.get("gpu" if is_model else resource, 0)

    def _stretch(self, resource, amount):
        return amount * self.overcommit.get(resource, ONE) // ONE


def _promise(quota):
    promise = {name: amount for name, amount in quota.items() if amount > 0}
    models = sum(amount for name, amount in promise.items() if ":" in name)
    return promise | ({"gpu": models} if models else {})
