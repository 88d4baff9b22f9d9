"""What became of the jobs and the machines in one run, real or replayed, as its events tell it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from ...domain.events import Record
from ...domain.instance import InstanceGone, InstanceLaunching, instance_id_in
from ...domain.job import Job
from ...domain.job_events import JobChanged, JobEnded, JobRequeued, JobStarted, JobState, JobSubmitted
from ...domain.job_spec import Allocation, JobSpec
from ...domain.node import NodeConfigured
from ...domain.project import Tier
from ...domain.provider import ProviderCharged
from ...domain.rate import RateConfigured, RateSettings
from ...projections.fair_share import dominant_part
from ...projections.state import State


@dataclass(slots=True)
class Hold:
    """A stretch in which a job held the same. `rent` is its part of the hourly price of rented nodes."""

    start: int
    end: int | None
    tier: Tier
    resources: dict[str, int]
    # How many allocations are on owned nodes, by the model of their GPUs.
    owned: dict[str, int]
    rent: float


@dataclass(slots=True)
class Fate:
    """`waited` leaves out the wait that began at `waits_since`, which has not ended."""

    spec: JobSpec
    submitted_at: int
    waits_since: int | None
    waited: int = 0
    starts: tuple[int, ...] = ()
    evictions: int = 0
    holds: list[Hold] = field(default_factory=list[Hold])
    is_over: bool = False

    def wait(self, until: int) -> int:
        return self.waited + (0 if self.waits_since is None else max(0, until - self.waits_since))


class Rental(NamedTuple):
    price: int
    start: int
    end: int | None = None


class Outcomes:
    """Begins with the live jobs of a state. `capacities` are those of owned nodes, each from its time on."""

    def __init__(self, state: State, start: int) -> None:
        self.fates = {job_id: _fate_so_far(state, job) for job_id, job in state.jobs.items()}
        self.capacities = [(start, dict(state.pool.installed))]
        self.rates = _rates(state)
        self.rentals = {
            number: Rental(one.request.type.price, one.launched_at)
            for number, one in state.instances.items()
            if one.launched_at is not None
        }
        self.last_end = self.last_time = start

    def see(self, record: Record, state: State) -> None:
        """`state` is that after the record, or after its commit."""
        time = self.last_time = record.time
        match event := record.event:
            case JobSubmitted():
                self.fates[event.job_id] = Fate(event.spec, time, time)
            case JobStarted():
                fate = self.fates[event.job_id]
                fate.waited, fate.waits_since, fate.starts = fate.wait(time), None, (*fate.starts, time)
                fate.holds.append(_hold(state, time, event.tier, fate.spec.resources, event.allocations))
            case JobChanged():
                self._change(self.fates[event.job_id], event, time, state)
            case JobRequeued() | JobEnded():
                self._end(self.fates[event.job_id], event, time)
            case NodeConfigured() if instance_id_in(event.node) is None:
                self.capacities.append((time, dict(state.pool.installed)))
            case RateConfigured():
                self.rates = _rates(state)
            case InstanceLaunching() if instance := state.instances.get(event.instance_id):
                self.rentals.setdefault(event.instance_id, Rental(instance.request.type.price, time))
            case ProviderCharged() if rental := self.rentals.get(event.instance_id):
                self.rentals[event.instance_id] = rental._replace(end=time)
            case InstanceGone() if (rental := self.rentals.get(event.instance_id)) and rental.end is None:
                # It was never charged for, since the cloud made no machine.
                del self.rentals[event.instance_id]
            case _:
                pass

    def _change(self, fate: Fate, event: JobChanged, time: int, state: State) -> None:
        fate.spec = structs.replace(fate.spec, resources=event.after.resources)
        if event.allocations:
            held = fate.holds[-1]
            held.end = time
            fate.holds.append(_hold(state, time, held.tier, fate.spec.resources, event.allocations))

    def _end(self, fate: Fate, event: JobRequeued | JobEnded, time: int) -> None:
        if fate.waits_since is None:
            fate.holds[-1].end = self.last_end = time
        fate.evictions += event.outcome.state is JobState.EVICTED
        fate.is_over = isinstance(event, JobEnded)
        fate.waited, fate.waits_since = fate.wait(time), None if fate.is_over else time


def _fate_so_far(state: State, job: Job) -> Fate:
    fate = Fate(job.spec, job.submitted_at, job.submitted_at)
    for attempt in job.earlier_attempts:
        fate.waited, fate.waits_since = fate.wait(attempt.run.started_at), attempt.ended_at
        fate.starts += (attempt.run.started_at,)
    if run := job.held:
        fate.waited, fate.waits_since = fate.wait(run.started_at), None
        fate.starts += (run.started_at,)
        fate.holds.append(_hold(state, run.started_at, run.tier, job.spec.resources, run.allocations))
    return fate


def _hold(
    state: State, start: int, tier: Tier, resources: dict[str, int], allocations: tuple[Allocation, ...]
) -> Hold:
    hold = Hold(start, None, tier, resources, {}, 0.0)
    for allocation in allocations:
        if instance := state.instances.get(instance_id_in(allocation.node) or 0):
            kind = instance.request.type
            hold.rent += kind.price * dominant_part(resources, kind.usable)
        else:
            hold.owned[allocation.model] = hold.owned.get(allocation.model, 0) + 1
    return hold


def _rates(state: State) -> list[RateSettings]:
    return sorted((rate.settings for rate in state.rates.values()), key=lambda rate: rate.start)
