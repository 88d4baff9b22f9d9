"""The limits that a start draws on, other than nodes, and the room left in each."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from ..domain.amounts import MODEL_ATTRIBUTE
from ..domain.project import Project, Tier
from ..projections.state import State


class Kind(StrEnum):
    """Each is also the code of the reason for waiting on it."""

    PRIVATE_QUOTA = "private_quota"
    SHARED_LIMIT = "shared_limit"
    POOL = "pool_full"


class Limit(NamedTuple):
    kind: Kind
    owner: str = ""


class Draw(NamedTuple):
    limit: Limit
    amounts: Mapping[str, int]


POOL = Limit(Kind.POOL)


def draws_of(project: Project, tier: Tier, charge: Mapping[str, int]) -> list[Draw]:
    """A private job draws on the pool for whatever its quota does not bound."""
    if tier is Tier.PRIVATE:
        return [
            Draw(Limit(Kind.PRIVATE_QUOTA, project.name), charge),
            Draw(POOL, project.private.unbounded(charge)),
        ]
    if project.settings.shared_limit:
        return [Draw(Limit(Kind.SHARED_LIMIT, project.name), charge), Draw(POOL, charge)]
    return [Draw(POOL, charge)]


class Rooms(dict[Limit, dict[str, int]]):
    """A working copy of the room in each limit, read on first use. A missing resource is unbounded.

    With `idle`, it is the room that there would be with nothing running and every node ready.
    """

    def __init__(self, state: State, *, idle: bool = False) -> None:
        self._state = state
        self.idle = idle

    def __missing__(self, limit: Limit) -> dict[str, int]:
        state = self._state
        if limit.kind is Kind.POOL:
            room = state.pool.idle_room() if self.idle else state.pool.room()
        else:
            project = state.projects[limit.owner]
            quota, used = (
                (project.private, project.private_use)
                if limit.kind is Kind.PRIVATE_QUOTA
                else (project.shared_limit, project.shared_use)
            )
            models = state.table.classes.grouped_by(MODEL_ATTRIBUTE)[0] if quota.by_model else ()
            room = quota.room({} if self.idle else used, models)
        self[limit] = room
        return room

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
