"""The limits that a start draws on, other than nodes, and the room left in each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from ..domain.amounts import MODEL_ATTRIBUTE, ONE
from ..domain.job_spec import Allocation, JobSpec
from ..domain.project import PRIVATE, RESERVED, SHARED, Tier
from ..projections.state import State

# What a cap on running jobs counts. No node can declare a resource of this name.
JOBS = "running jobs"
_ONE_JOB = {JOBS: ONE}


class Kind(StrEnum):
    """Each is also the code of the reason for waiting on it."""

    PRIVATE_QUOTA = "private_quota"
    SHARED_LIMIT = "shared_limit"
    USER_LIMIT = "user_limit"
    ARRAY_LIMIT = "array_limit"
    POOL = "pool_full"


class Limit(NamedTuple):
    """`owner` is a project, a user or an array's id. A user's limit is `within` a queue."""

    kind: Kind
    owner: str = ""
    within: str = ""


class Draw(NamedTuple):
    limit: Limit
    amounts: Mapping[str, int]


# The pool together with lent quota, and the pool alone. Work that cannot be evicted must fit both.
POOL = Limit(Kind.POOL)
FIRM_POOL = Limit(Kind.POOL, within="firm")

Room = dict[str, int]


class Rooms(dict[Limit, Room]):
    """A working copy of the room in each limit, read on first use. A missing resource is unbounded."""

    def __init__(self, read: Callable[[Limit], Room]) -> None:
        self._read = read

    def __missing__(self, limit: Limit) -> Room:
        room = self[limit] = self._read(limit)
        return room

    def working_copy(self) -> "Rooms":
        return Rooms(lambda limit: dict(self[limit]))

    def first_short(self, draws: Iterable[Draw]) -> Limit | None:
        for limit, amounts in draws:
            room = self[limit]
            for resource, amount in amounts.items():
                if amount > room.get(resource, amount):
                    return limit
        return None

    def shortfalls(self, draws: Iterable[Draw]) -> Iterator[tuple[Limit, str, int]]:
        """Each limit and resource that is short, with the amount asked."""
        for limit, amounts in draws:
            for resource, amount in amounts.items():
                if amount > self[limit].get(resource, amount):
                    yield limit, resource, amount

    def take(self, draws: Iterable[Draw], sign: int = 1) -> None:
        for limit, amounts in draws:
            room = self[limit]
            for resource, amount in amounts.items():
                if resource in room:
                    room[resource] -= sign * amount


def rooms_now(state: State) -> Rooms:
    return Rooms(partial(_room_now, state))


def empty_rooms(state: State, capacity: Mapping[str, int]) -> Rooms:
    """The room that there would be with nothing running on nodes of this capacity."""
    return Rooms(partial(_empty_room, state, capacity))


def draws_of(state: State, spec: JobSpec, tier: Tier, charge: Mapping[str, int]) -> list[Draw]:
    """What must have room for a start, the job's own limits first."""
    return own_draws_of(state, spec, tier, charge) + _pool_draws(state, spec, tier, charge)


def debits_of(state: State, spec: JobSpec, tier: Tier, allocations: Sequence[Allocation]) -> list[Draw]:
    """What a start takes and its end gives back: its draws, and the quota that its project stops lending."""
    charge, counted = spec.charge(allocations), state.pool.counted(allocations)
    in_pool = charge if len(counted) == len(allocations) else spec.charge(counted)
    debits = own_draws_of(state, spec, tier, charge)
    if tier is PRIVATE and state.projects[spec.project].settings.lend:
        firm = [draw for draw in _pool_draws(state, spec, tier, in_pool) if draw.limit == FIRM_POOL]
        return [*debits, *firm, Draw(POOL, in_pool)]
    return debits + _pool_draws(state, spec, SHARED if tier is RESERVED else tier, in_pool)


def own_draws_of(state: State, spec: JobSpec, tier: Tier, charge: Mapping[str, int]) -> list[Draw]:
    draws: list[Draw] = []
    if tier is PRIVATE:
        draws.append(Draw(Limit(Kind.PRIVATE_QUOTA, spec.project), charge))
    elif tier is SHARED and state.projects[spec.project].settings.shared_limit:
        draws.append(Draw(Limit(Kind.SHARED_LIMIT, spec.project), charge))
    if state.queues[spec.queue].settings.max_running_per_user is not None:
        draws.append(Draw(Limit(Kind.USER_LIMIT, spec.user, spec.queue), _ONE_JOB))
    if spec.array and spec.array.max_running:
        draws.append(Draw(Limit(Kind.ARRAY_LIMIT, str(spec.array.array_id)), _ONE_JOB))
    return draws


def _pool_draws(state: State, spec: JobSpec, tier: Tier, charge: Mapping[str, int]) -> list[Draw]:
    """A private job draws on the pool for whatever its quota does not bound."""
    if tier is RESERVED:
        return []
    if tier is PRIVATE:
        charge = state.projects[spec.project].private.unbounded(charge)
    if state.pool.lendable and (tier is PRIVATE or not spec.preemptible):
        return [Draw(FIRM_POOL, charge), Draw(POOL, charge)]
    return [Draw(POOL, charge)]


def _room_now(state: State, limit: Limit) -> Room:
    if limit == POOL:
        return state.pool.room()
    if limit == FIRM_POOL:
        return state.pool.firm_room()
    room = _empty_room(state, {}, limit)
    if limit.kind is Kind.USER_LIMIT:
        used = {JOBS: state.index.running_for[limit.within, limit.owner] * ONE}
    elif limit.kind is Kind.ARRAY_LIMIT:
        used = {JOBS: len(state.index.running_in_array.get(int(limit.owner), ())) * ONE}
    else:
        project = state.projects[limit.owner]
        used = project.private_use if limit.kind is Kind.PRIVATE_QUOTA else project.shared_use
    return {resource: bound - used.get(resource, 0) for resource, bound in room.items()}


def _empty_room(state: State, capacity: Mapping[str, int], limit: Limit) -> Room:
    if limit.kind is Kind.POOL:
        size = state.pool.size_with(capacity, state.pool.guaranteed)
        lendable = state.pool.lendable if limit == POOL else {}
        return {resource: amount + lendable.get(resource, 0) for resource, amount in size.items()}
    if limit.kind is Kind.USER_LIMIT:
        return {JOBS: (state.queues[limit.within].settings.max_running_per_user or 0) * ONE}
    if limit.kind is Kind.ARRAY_LIMIT:
        # An array that is being admitted has no job yet, and always has room for one.
        member = next(iter(state.index.in_array.get(int(limit.owner), {}).values()), None)
        cap = member.spec.array.max_running if member and member.spec.array else None
        return {JOBS: cap * ONE} if cap else {}
    project = state.projects[limit.owner]
    quota = project.private if limit.kind is Kind.PRIVATE_QUOTA else project.shared_limit
    return quota.room({}, state.table.classes.grouped_by(MODEL_ATTRIBUTE)[0] if quota.by_model else ())
