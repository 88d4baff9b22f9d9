"""A request made ready for weighing: the terms on which it could start."""

from collections.abc import Iterator

from ..domain.amounts import MODEL_ATTRIBUTE, MODEL_PREFIX, is_model
from ..domain.job_spec import JobSpec
from ..domain.lazy import lazy
from ..domain.project import PRIVATE, RESERVED, SHARED, Tier
from ..domain.queue import Order, QueueState
from ..domain.times import HORIZON
from ..projections.fair_share import dominant_part
from ..projections.holdings import Integers, Mask
from ..projections.lanes import Lane, shape_of
from ..projections.state import State
from .footprint import Footprint, footprint_of
from .rental import Rental
from .rooms import Draw, Kind, Rooms, draws_of, empty_rooms
from .selection import select

_MEMOS_FOR_A_LANE = 8
_SPARE_MEMOS = 5000
_WHOLE_CLUSTER = 1 << 40

# A band of priorities, and an order. The jobs of a strand can be compared by that order alone.
Strand = tuple[tuple[int, int], Order]


class Terms:
    """One way in which a job could start. `duration` is how long a plan counts it as holding.

    With `by_model`, some limit names GPU models, so what the job draws depends on the nodes that it gets.
    """

    def __init__(self, state: State, spec: JobSpec, tier: Tier, time_limit: int | None) -> None:
        self._state = state
        self.spec, self.tier, self.time_limit = spec, tier, time_limit
        self.duration = HORIZON if time_limit is None else time_limit + spec.grace
        as_guest = tier is RESERVED or (tier is SHARED and spec.preemptible)
        self.footprint = footprint = footprint_of(state, spec, as_guest=as_guest)
        project, charge = state.projects[spec.project], spec.least_charge()
        self.by_model = bool(footprint.gpu) and (
            project.private.by_model
            or project.shared_limit.by_model
            or any(map(is_model, state.pool.guaranteed))
        )
        if self.by_model and (model := footprint.only_model) is not None:
            charge[MODEL_PREFIX + model] = footprint.gpu * spec.count
            self.by_model = False
        self.draws, self.own_draws = _draws(state, spec, tier, charge)

    def model_draws(self, model: str, count: int) -> list[Draw]:
        """What `count` allocations on GPUs of one model would draw under that model's name."""
        charge = {MODEL_PREFIX + model: self.footprint.gpu * count}
        draws = draws_of(self._state, self.spec, self.tier, charge)
        return [draw for draw in draws if draw.amounts.keys() & charge.keys()]

    def model_caps(self, rooms: Rooms) -> list[int] | None:
        """For each GPU model, how many allocations the limits leave room for. None if any number will do."""
        if not self.by_model:
            return None
        caps: list[int] = []
        for draws in self._draws_by_model:
            room = [
                rooms[limit][name] // amount
                for limit, amounts in draws
                for name, amount in amounts.items()
                if name in rooms[limit]
            ]
            caps.append(max(0, min([self.spec.count, *room])))
        return caps

    def fits(self, rooms: Rooms, room: Integers, allowed: Mask) -> bool:
        if rooms.first_short(self.draws):
            return False
        return select(self.footprint, self.footprint.slots(room, allowed), self.model_caps(rooms)) is not None

    @lazy
    def is_possible(self) -> bool:
        """Whether it could start on an idle cluster with every node up."""
        rooms = empty_rooms(self._state, self._state.pool.installed)
        if self.by_model:
            return self.fits(rooms, self.footprint.table.capacity, self.footprint.suitable)
        return _fits_idle_nodes(self._state, self.footprint) and not rooms.first_short(self.draws)

    @lazy
    def _draws_by_model(self) -> list[list[Draw]]:
        models = self.footprint.table.classes.grouped_by(MODEL_ATTRIBUTE)[0]
        return [self.model_draws(model, 1) for model in models]


class Demand:
    """Depends on settings alone, not on what is running, and so serves every job of one shape.

    `gate` is the code of a setting that keeps it from being weighed at all.
    """

    def __init__(self, state: State, spec: JobSpec) -> None:
        self.spec = spec
        self.project = state.projects[spec.project]
        self.queue = state.queues[spec.queue].settings
        self.band = -self.queue.priority, -spec.priority
        self.strand: Strand = self.band, self.queue.order
        self.size = int(dominant_part(spec.least_charge(), state.declared) * _WHOLE_CLUSTER)
        self.offered = list(self._offer(state))
        if len(self.offered) == 2:
            # The tiers have one footprint exactly when the same nodes suit them, whatever is memoized.
            private, shared = self.offered
            if (
                private.footprint is shared.footprint
                or (private.footprint.suitable == shared.footprint.suitable).all()
            ):
                shared.footprint = private.footprint
        self.terms = [terms for terms in self.offered if terms.is_possible]
        usable = [terms for terms in self.terms if terms.tier is not SHARED or state.pool.settings.enabled]
        self.private = next((terms for terms in usable if terms.tier is PRIVATE), None)
        # A reservation's jobs take their turn among the shared ones.
        self.shared = next((terms for terms in usable if terms.tier is not PRIVATE), None)
        overflow = next((terms for terms in self.offered if terms.tier is SHARED and self.queue.cloud), None)
        self.rental = overflow and Rental(state, spec, overflow.time_limit)
        self.could_rent = bool(self.rental and self.rental.offers)
        self.gate = self._gate(state)

    def _offer(self, state: State) -> Iterator[Terms]:
        spec, project = self.spec, self.project
        if spec.reservation:
            yield from self._offer_reserved(state, spec.reservation)
            return
        time_limit = spec.time_limit or self.queue.default_time_limit or self.queue.max_time_limit
        if spec.tier is not SHARED and project.private.applies_to(spec.least_charge()):
            yield Terms(state, spec, PRIVATE, time_limit)
        lifetime = project.settings.max_lifetime
        if spec.tier is not PRIVATE and (lifetime is None or (spec.time_limit or 0) <= lifetime):
            yield Terms(state, spec, SHARED, min(filter(None, (time_limit, lifetime)), default=None))

    def _offer_reserved(self, state: State, name: str) -> Iterator[Terms]:
        """A job with no limit is given what is left of the occurrence when it starts."""
        spec, reservation = self.spec, state.reservations.get(name)
        if reservation and reservation.is_live and reservation.admits(spec.project, spec.user):
            longest = reservation.settings.calendar.duration - spec.grace - state.policy.reservation_margin
            supplied = self.queue.default_time_limit or self.queue.max_time_limit
            if (spec.time_limit or 1) <= longest:
                time_limit = spec.time_limit or (supplied if supplied and supplied <= longest else None)
                yield Terms(state, spec, RESERVED, time_limit)

    def _gate(self, state: State) -> str | None:
        if not (self.terms or self.could_rent):
            return "impossible"
        if not state.policy.enabled:
            return "scheduler_disabled"
        if self.queue.state is QueueState.PAUSED:
            return "queue_paused"
        if not (self.spec.is_lease or self.could_rent or state.table.has_agent.any()):
            return "no_agent"
        is_open = self.private or self.shared or (self.could_rent and state.pool.settings.enabled)
        return None if is_open else "pool_disabled"


def _draws(state: State, spec: JobSpec, tier: Tier, charge: dict[str, int]) -> tuple[list[Draw], list[Draw]]:
    """All, and its own. Lanes that differ only in time share them, which keeps a long queue small."""
    array_id = spec.array.array_id if spec.array and spec.array.max_running else None
    key = _draws, spec.project, spec.user, spec.queue, spec.preemptible, array_id, tier, *charge.items()
    if (known := state.memo.get(key)) is None:
        draws = draws_of(state, spec, tier, charge)
        known = state.memo[key] = draws, [draw for draw in draws if draw.limit.kind is not Kind.POOL]
    return known


def _fits_idle_nodes(state: State, footprint: Footprint) -> bool:
    if (fits := state.memo.get(key := (_fits_idle_nodes, footprint))) is None:
        slots = footprint.slots(footprint.table.capacity, footprint.suitable)
        fits = state.memo[key] = select(footprint, slots, None) is not None
    return fits


def demand_of(state: State, spec: JobSpec) -> Demand:
    shape = shape_of(spec)
    if (demand := state.memo.get(shape)) is None:
        if len(state.memo) > _MEMOS_FOR_A_LANE * len(state.index.lanes) + _SPARE_MEMOS:
            state.memo.clear()
        demand = state.memo[shape] = Demand(state, spec)
    return demand


def demand_of_lane(state: State, lane: Lane) -> Demand:
    if lane.settings_version != state.settings_version:
        lane.demand, lane.settings_version = demand_of(state, lane.spec), state.settings_version
    return lane.demand
