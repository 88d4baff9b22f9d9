"""Reads each commit back from the database, and holds it and all that is done outside to the invariants."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

from msgspec import structs

from support.faults.books import Booking, Books, Entry, require
from tenure.domain.amounts import ONE
from tenure.domain.job_spec import Allocation
from tenure.domain.times import SECOND
from tenure.projections import snapshot
from tenure.projections.invariants import violations
from tenure.projections.state import State
from tenure.scheduler.admission import why_never
from tenure.scheduler.demand import demand_of
from tenure.service.writer import Repeat


class Checker:
    """`replayed` is the log folded from its start, with no snapshot and nothing forgotten."""

    def __init__(self, database):
        self._database, self._dice = database, database.dice
        self.books, self.replayed = Books(), State()
        self._log, self._commits, self._compared = [], 0, None
        self._versions, self._stream_of_key = Counter(), {}
        self._granted, self._happened = {}, set()
        self._launched, self._excused, self._wanted_machines = set(), set(), {}

    def follow(self):
        for end in self._database.commits[self._commits :]:
            self._commits += 1
            for record in self._database.records(len(self._log), end):
                self._dice.note(record.event.TOPIC, record)
                self._check_order(record)
                self._enter(record.event, record.time)
                self.replayed.apply(record)
            for job_id, job in self.books.jobs.items():
                due = (job.tier, job.takes()) if job.allocations and job.tier != "reserved" else None
                require(job.charge == due, f"job {job_id} is charged {job.charge} for holding {due}")
            self.books.jobs = {number: job for number, job in self.books.jobs.items() if job.attempt}
            for violation in violations(self.replayed):
                require(False, violation)

    def check_commit(self, live, records):
        """For a commit whose replies are about to be sent."""
        stored = self._log[records[0].position - 1 :] if records else []
        require(stored == records, "a reply was sent for events that the log does not hold")
        require(live.position == len(self._log), "a reply was sent from a state that is not the log's")
        if self._compared != (live, live.position):
            self._compared = live, live.position
            require(_essence(live) == _essence(self.replayed), "live state differs from a replay")

    def check_reply(self, key, result):
        stream = self._stream_of_key.get(key)
        if isinstance(result, Exception):
            require(stream is None, f"request {key} took effect, but was refused: {result}")
        elif isinstance(result, Repeat):
            require(result.stream == stream, f"request {key} made {stream}, but its repeat names another")
        elif isinstance(result, int):
            require(str(stream).endswith(f":{result}"), f"request {key} was told {result}, but made {stream}")

    def check_process(self, member, node):
        require(self._granted.get(member) == node, f"{node} was told to start {member}, with no grant")
        self._once(f"the process of {member} was started")

    def check_launch(self, name):
        require(name in self._launched, f"{name} was launched before the log said so")

    def excuse_launches(self):
        """A frozen leader's call, or a clock that skips the wait for a listing, can make a second machine."""
        self._excused |= self._launched

    def may_launch_again(self, name):
        return name in self._excused

    def check_termination(self, external_id):
        require(external_id not in self._wanted_machines.values(), f"{external_id} was ended while in use")

    def feasible_jobs(self, now):
        """Those that run, and those that wait though either we or the product's admission see a way."""
        return [
            job_id
            for job_id, job in self.books.jobs.items()
            if job.allocations
            or not (
                job.awaiting
                or why_never(self.replayed, now, demand_of(self.replayed, self.replayed.jobs[job_id].spec))
            )
            or (job.awaiting and not any(map(self._is_live, job.awaiting)))
            or self._has_a_place(job_id, job, now)
        ]

    def _is_live(self, dependency):
        if not dependency.is_array:
            return dependency.target in self.books.jobs
        arrays = (job.spec.array for job in self.books.jobs.values())
        return any(array and array.array_id == dependency.target for array in arrays)

    def _has_a_place(self, job_id, job, now):
        """Tries each node for a plain job in the shared pool."""
        books, spec, queue = self.books, job.spec, self.books.queues.get(job.spec.queue)
        is_plain = not (spec.constraints or spec.reservation or (queue and queue.constraints))
        if (
            not is_plain
            or spec.count > 1
            or spec.tier == "private"
            or books.projects[spec.project].max_lifetime
        ):
            return False
        gpus = tuple(range(-(-spec.resources.get("gpu", 0) // ONE)))
        try:
            for name, node in books.nodes.items():
                place = Allocation(name, gpus, node.attributes.get("gpu.model", "") if gpus else "")
                books.jobs[job_id] = trial = replace(job, tier="shared", allocations=(place,))
                if (place.model or not gpus) and not any(books.objections(trial, now)):
                    return True
            return False
        finally:
            books.jobs[job_id] = job

    def _once(self, what):
        require(what not in self._happened, f"{what} twice")
        self._happened.add(what)

    def _check_order(self, record):
        require(not self._log or self._log[-1].time <= record.time, "time went back")
        self._log.append(record)
        self._versions[stream := record.originator_id] += 1
        require(record.originator_version == self._versions[stream], f"{stream} skips or repeats a version")
        if record.request_key:
            self._once(f"request {record.request_key.key} took effect")
            self._stream_of_key[record.request_key.key] = stream

    def _enter(self, event, now):
        kind, change, _ = event.TOPIC.split(".")
        books = self.books
        match kind, change:
            case "job", "submitted":
                self._once(f"job {event.job_id} was submitted")
                books.jobs[event.job_id] = Entry(event.spec, set(event.awaiting))
            case ("job", _) | ("project", "charged" | "refunded"):
                require(event.job_id in books.jobs, f"job {event.job_id} is over, but was {change}")
                self._enter_for_job(change, event, books.jobs[event.job_id], now)
            case "instance", _:
                self._enter_for_instance(change, event, now)
            case "reservation", _:
                self._enter_for_reservation(change, event)
            case "node", _:
                self._enter_for_node(change, event)
            case "project", "configured":
                _put(books.projects, event.project, event.after)
            case "queue", "configured":
                _put(books.queues, event.queue, event.after)
            case "provider", "configured":
                _put(books.providers, event.provider, event.after)
            case "provider", "charged":
                self._once(f"instance {event.instance_id} was paid for")
                books.spent.update({(event.provider, month): cost for month, cost in event.costs.items()})
            case "pool", "configured":
                books.has_pool, books.overcommit = event.after.enabled, event.after.overcommit
            case "cloud", "configured":
                books.most_in_cloud = event.after.max_running_jobs

    def _enter_for_job(self, change, event, job, now):
        name, before = f"job {event.job_id}", replace(job) if change == "changed" else None
        require(job.attempt or change == "refunded", f"{name} is over, but was {change}")
        match change:
            case "started":
                require(not job.allocations, f"{name} was granted twice")
                job.tier, job.allocations = event.tier, event.allocations
                job.started_at, job.time_limit = event.since or now, event.time_limit
                for rank, allocation in enumerate(event.allocations):
                    self._granted[event.job_id, job.attempt, rank] = allocation.node
            case "changed":
                job.spec = structs.replace(job.spec, resources=event.after.resources)
                job.allocations, job.time_limit = event.allocations or job.allocations, event.after.time_limit
            case "launched" | "exited":
                self._once(f"rank {event.rank} of attempt {job.attempt} of {name} {change}")
            case "requeued" | "ended":
                job.allocations, job.attempt = (), job.attempt + 1 if change == "requeued" else 0
            case "held" | "resumed":
                job.is_held = change == "held"
            case "dependency_met":
                job.awaiting.remove(event.dependency)
            case "charged":
                require(job.charge is None, f"{name} was charged twice")
                job.charge = event.tier, Counter(event.amounts)
            case "refunded":
                require(job.charge is not None, f"{name} was refunded twice")
                require(job.charge == (event.tier, Counter(event.amounts)), f"{name} got the wrong refund")
                job.charge = None
        if job.allocations and change in ("started", "changed"):
            for objection in self.books.objections(job, now, before):
                require(False, f"{name} {objection}")

    def _enter_for_instance(self, change, event, now):
        instances, number = self.books.instances, event.instance_id
        match change:
            case "requested":
                self._once(f"instance {number} was requested")
                instances[number] = event
                self._check_provider(event.provider, now)
            case "launching":
                self._launched.add(f"{instances[number].provider}@{number}")
            case "booting" if f"instance {number} was ended" not in self._happened:
                self._wanted_machines[number] = event.external_id
            case "terminating":
                self._once(f"instance {number} was ended")
                self._wanted_machines.pop(number, None)
            case "gone":
                del instances[number]

    def _check_provider(self, name, now):
        settings = self.books.providers[name]
        types = [one.type for one in self.books.instances.values() if one.provider == name]
        hourly, month = (
            sum(kind.price for kind in types),
            f"{datetime.fromtimestamp(now // SECOND, UTC):%Y-%m}",
        )
        require(settings.enabled, f"provider {name} is disabled, but was rented from")
        for limit, use in (
            ("max_instances", sum(kind.slots for kind in types)),
            ("max_hourly_spend", hourly),
            ("monthly_budget", self.books.spent[name, month] + hourly),
        ):
            require(use <= (getattr(settings, limit) or use), f"provider {name} passes its {limit}")

    def _enter_for_reservation(self, change, event):
        bookings, name = self.books.bookings, event.reservation
        match change:
            case "configured" if event.after is None:
                bookings.pop(name, None)
            case "configured" if event.before and event.before.calendar == event.after.calendar:
                bookings[name].settings = event.after
            case "configured":
                bookings[name] = Booking(event.after)
            case "occurrence_started" | "occurrence_ended":
                self._once(f"{event.occurrence_id}: {change}")
                bookings[name].is_on = change == "occurrence_started"
            case "occurrence_deferred":
                bookings[name].deferred.add(event.index)
            case "ended":
                del bookings[name]

    def _enter_for_node(self, change, event):
        books, name = self.books, event.node
        match change:
            case "configured":
                _put(books.nodes, name, event.after)
                if event.before is None:
                    books.node_states[name] = "ready"
                    books.with_agent.discard(name)
            case "state_changed":
                books.node_states[name] = event.after
            case "fell_silent":
                books.node_states[name] = "down"
            case "agent_joined":
                books.with_agent.add(name)


def _put(settings, name, after):
    if after is None:
        del settings[name]
    else:
        settings[name] = after


def _essence(state):
    """The aggregates, and what the scheduler reads of the projections."""
    index = state.index
    lanes = sorted(lane.job_ids for lane in index.lanes.values())
    return snapshot.dump(state), state.pool.room(), list(index.deadlines), lanes, sorted(index.claiming)
