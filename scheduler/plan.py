"""A pass's working copy of the cluster: what is held now, plus what the pass has decided so far."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ..domain.job import Job
from ..domain.job_events import Claim, Funnel
from ..domain.job_spec import Allocation
from ..domain.lazy import lazy
from ..domain.project import Tier
from ..projections.holdings import Integers, Usage
from ..projections.state import State
from .cloud_plan import CloudPlan
from .footprint import Footprint
from .rooms import Draw, Rooms, debits_of, rooms_now
from .selection import select

# The code of a job that has room, but must leave it to one ahead of it.
BEHIND = "behind"

STARTS_IN_A_PASS = 1000

_SLOTS_KEPT = 256


class Holding:
    """What a job takes, or would take, of nodes and limits until `end`."""

    def __init__(
        self, state: State, job: Job, tier: Tier, allocations: tuple[Allocation, ...], end: int
    ) -> None:
        self._state = state
        self.job, self.tier, self.allocations, self.end = job, tier, allocations, end

    @lazy
    def usage(self) -> Usage:
        table, run = self._state.table, self.job.held
        if run and run.allocations is self.allocations:
            return table.usages[self.job.job_id]
        return table.usage(self.job.spec.resources, self.allocations)

    @lazy
    def debits(self) -> list[Draw]:
        return debits_of(self._state, self.job.spec, self.tier, self.allocations)

    def alike(self, job: Job, tier: Tier, end: int) -> "Holding":
        """For another job that takes as much of the same nodes."""
        holding = Holding(self._state, job, tier, self.allocations, end)
        holding.usage = self.usage
        return holding

    def part(self, usage: Usage, debits: list[Draw], end: int) -> "Holding":
        part = Holding(self._state, self.job, self.tier, self.allocations, end)
        part.usage, part.debits = usage, debits
        return part


class Start(NamedTuple):
    holding: Holding
    time_limit: int | None
    funnel: Funnel


class Obstacle(NamedTuple):
    """What stopped a job in a pass. Where it would have delayed another, `job_id` is that job."""

    code: str
    job_id: int | None = None


class Eviction(NamedTuple):
    job_id: int
    by_job: int
    rule: str


class Plan:
    """It never changes the state that it was made from. It is carried out in the order of its fields."""

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.now = now
        self.dropped_claims: list[int] = []
        self.evictions: list[Eviction] = []
        self.starts: list[Start] = []
        self.claims: dict[int, Claim] = {}
        # For the first job of each lane that is left waiting.
        self.obstacles: dict[int, list[Obstacle]] = {}
        self.cloud = CloudPlan()
        # When another pass is due even if nothing else happens.
        self.again_at: int | None = None
        self.rooms: Rooms = rooms_now(state)
        self.free: Integers = state.table.free
        self.held: list[Holding] = []
        # For stopping jobs that a claim awaits, what they will leave to others.
        self.unclaimed: dict[int, Holding] = {}
        # Those who may be evicted, for each set of rights. See `victims.py`.
        self.candidates: dict[Hashable, Any] = {}
        self._full: set[Footprint] = set()
        self._slots: dict[Footprint, Integers] = {}

    @lazy
    def projects_with_private_victims(self) -> set[str]:
        groups = (jobs for (tier, _, _), jobs in self.state.index.preemptible.items() if tier is Tier.PRIVATE)
        return {job.spec.project for jobs in groups for job in jobs.values()}

    def hold(self, holding: Holding) -> None:
        if not self.held:
            self.free = self.free.copy()
        holding.usage.add_to(self.free, -1)
        self.rooms.take(holding.debits)
        self.held.append(holding)
        self._slots.clear()

    def run_again(self, at: int) -> None:
        self.again_at = at if self.again_at is None else min(self.again_at, at)

    def first_step(self) -> "Plan":
        """A job that lost its claim was not in line, so the rest is decided again with it in its place."""
        if not self.dropped_claims:
            return self
        step = Plan(self.state, self.now)
        step.dropped_claims, step.again_at = self.dropped_claims, self.now
        return step

    def slots_now(self, footprint: Footprint) -> Integers | None:
        """How often it fits on each node; None if it does not fit as a whole."""
        if footprint in self._full or footprint.is_still_full():
            return None
        if (slots := self._slots.get(footprint)) is not None:
            return slots
        slots = footprint.slots(self.free, footprint.usable)
        if select(footprint, slots, None) is not None:
            if len(self._slots) < _SLOTS_KEPT:
                self._slots[footprint] = slots
            return slots
        self._full.add(footprint)
        if not self.held:
            footprint.remember_full()
        return None

    def free_without(self, freed: Sequence[Holding]) -> Integers:
        free = self.free.copy() if freed else self.free
        for holding in freed:
            holding.usage.add_to(free, 1)
        return free

    def rooms_without(self, freed: Sequence[Holding]) -> Rooms:
        rooms = self.rooms.working_copy() if freed else self.rooms
        for holding in freed:
            rooms.take(holding.debits, -1)
        return rooms


def holding_of(state: State, job: Job) -> Holding:
    """The holding of a running job, which is kept until the job or the settings change."""
    run = job.run
    assert run is not None
    known: dict[tuple[int, int], Holding] = state.memo.setdefault(Holding, {})
    if (holding := known.get(key := (job.job_id, job.version))) is None:
        if len(known) > 2 * len(state.index.holding):
            known.clear()
        holding = known[key] = Holding(state, job, run.tier, run.allocations, job.holds_until)
    return holding
