"""The real writer in memory, with a cloud whose every step the test takes itself."""

from contextlib import contextmanager

import msgspec

from tenure.api.apply import apply_cluster
from tenure.api.schemas.cluster import ClusterBody
from tenure.domain.amounts import parse_amount
from tenure.domain.constraints import parse_constraint
from tenure.domain.instance import InstanceRequested, InstanceState, InstanceTerminating, InstanceUsed
from tenure.domain.job_spec import JobSpec
from tenure.domain.ledger import LOG_FORMAT, LogOpened
from tenure.domain.provider import Fault, ProviderSetBack, Setback
from tenure.domain.times import SECOND
from tenure.scheduler.explain import Explainer
from tenure.service import instances
from tenure.service.commands.jobs import submit_job
from tenure.service.commands.steering import release_job
from tenure.service.writer import Request, Writer
from tenure.simulation import virtual_cloud
from tenure.simulation.driver import SIMULATION
from tenure.simulation.stores import MemoryStore

# 2027-03-01, the first of a month.
_START = 1_803_859_200 * SECOND
_COMMITS_AT_ONE_TIME = 50


def kind(price, *, attributes=None, spot=False, slots=1, memory_overhead=0, **resources):
    settings = {
        "attributes": attributes or {},
        "spot": spot,
        "slots": slots,
        "memory_overhead": memory_overhead,
    }
    return {"price": price, "resources": resources or {"cpu": 1}, **settings}


def provider(types, **settings):
    return {"driver": "virtual", "types": types, **settings}


def spec_of(*, project="lab", only=None, constraints=(), **fields):
    """A lease. `only` names the types that it may use."""
    named = [name for name in ("cpu", "memory", "gpu", "disk") if name in fields]
    amounts = {name: parse_amount(name, fields.pop(name), name) for name in named} or {"cpu": 1000}
    rules = [*constraints, *([f"cloud.type regexp ^({'|'.join(only)})$"] if only else [])]
    parsed = tuple(parse_constraint(rule, "constraints") for rule in rules)
    return JobSpec(project, "ada", amounts, constraints=parsed, **fields)


class _Log(MemoryStore):
    def __init__(self):
        super().__init__()
        self.records = []

    def append(self, records):
        self.records += records


class Overflow:
    """The queue `default` uses the cloud, and the project `lab` exists. Each step comes to rest."""

    def __init__(self, providers, *, queues=None, projects=None, **sections):
        self.now, self._log, self._group = _START, _Log(), None
        self._writer = Writer(self._log, lambda: self.now)
        self.do(lambda transaction: transaction.emit(LogOpened("ours", LOG_FORMAT)))
        self.apply(
            providers=providers,
            queues={"default": {"cloud": True}, **(queues or {})},
            projects={"lab": {"max_priority": 100}, **(projects or {})},
            **sections,
        )

    @property
    def state(self):
        return self._writer.state

    @property
    def records(self):
        return self._log.records

    def do(self, command):
        if self._group is not None:
            return self._group.append(command)
        (result,) = self._process([command])
        self.advance(0)
        return result

    @contextmanager
    def at_once(self):
        """No pass runs between the steps inside."""
        self._group = []
        yield
        group, self._group = self._group, None
        self._process(group)
        self.advance(0)

    def advance(self, seconds):
        end, commits = self.now + seconds * SECOND, 0
        while (wake_at := self._writer.wake_at()) is not None and wake_at <= end:
            commits = 0 if wake_at > self.now else commits + 1
            assert commits < _COMMITS_AT_ONE_TIME, "the passes never come to rest"
            self.now = max(self.now, wake_at)
            self._process([])
        self.now = end

    def apply(self, **sections):
        return self.do(lambda transaction: apply_cluster(transaction, msgspec.convert(sections, ClusterBody)))

    def submit(self, times=1, **fields):
        """Returns the id of the last."""
        spec = spec_of(**fields)
        return self.do(lambda transaction: [submit_job(transaction, spec) for _ in range(times)][-1])

    def release(self, *job_ids):
        self.do(lambda work: [release_job(work, work.state.jobs[job_id], "ada") for job_id in job_ids])

    def launch(self, *ids):
        self._step(virtual_cloud.launch, ids)

    def boot(self, *ids):
        """Those instances, or all that are on their way."""
        ids = ids or list(self.state.instances)
        self.launch(*ids)
        self._step(virtual_cloud.boot, ids)

    def vanish(self, *ids):
        self._step(virtual_cloud.vanish, ids)

    def fail(self, instance_id, fault):
        self.do(lambda work: instances.fail_instance(work, work.state.instances[instance_id], fault, "No."))

    def set_back(self, fault, type_name=None, *, at="aws"):
        setback = Setback(Fault(fault), "No.", self.now + 60 * SECOND, type_name)
        self.do(lambda transaction: transaction.emit(ProviderSetBack(at, setback)))

    def give(self, type_name, *, is_ready=True, at="aws"):
        """An instance that was rented earlier. One that is ready has been used before."""

        def command(transaction):
            state = transaction.state
            number, offered = state.last_instance_id + 1, state.providers[at].settings.types[type_name]
            transaction.emit(InstanceRequested(number, at, type_name, offered, "given"))
            virtual_cloud.launch(transaction, number)
            if is_ready:
                virtual_cloud.boot(transaction, number)
                transaction.emit(InstanceUsed(number))

        self.do(command)

    def rented(self):
        """The type of each instance that a pass has asked for, in order."""
        return [event.type_name for event in self.events(InstanceRequested) if event.client_token != "given"]

    def ended(self):
        """The type of each instance that was shut down, with the cause."""
        types = {event.instance_id: event.type_name for event in self.events(InstanceRequested)}
        return [(types[event.instance_id], event.code) for event in self.events(InstanceTerminating)]

    def live(self):
        return [one for one in self.state.instances.values() if one.state is not InstanceState.TERMINATING]

    def running(self):
        return sorted(self.state.index.holding)

    def why(self, job_id):
        return Explainer(self.state, self.now).reasons(self.state.jobs[job_id])

    def codes(self, job_id):
        return [reason.code for reason in self.why(job_id)]

    def events(self, event_type):
        return [record.event for record in self.records if isinstance(record.event, event_type)]

    def _step(self, step, ids):
        self.do(lambda work: [step(work, number) for number in ids or list(work.state.instances)])

    def _process(self, commands):
        results = self._writer.process([Request(command, SIMULATION) for command in commands]).results
        for result in results:
            if isinstance(result, Exception):
                raise result.__cause__ or result
        assert self._writer.is_sound
        return results
