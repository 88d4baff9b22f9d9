"""Requests that wait: bounded, and served in turn by project, then by user."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

from ..domain.errors import Unavailable

Item = TypeVar("Item")


class Bounds(NamedTuple):
    in_all: int
    for_a_user: int


FOR_THE_WRITER = Bounds(in_all=20_000, for_a_user=4000)
FOR_THE_READER = Bounds(in_all=2000, for_a_user=250)


def overloaded() -> Unavailable:
    return Unavailable("overloaded", "Too many requests are queued. Retry shortly.")


class _Party(Generic[Item]):
    __slots__ = ("by_user", "size")

    def __init__(self) -> None:
        self.by_user: dict[str | None, deque[Item]] = {}
        self.size = 0


class RequestQueue(Generic[Item]):
    """A party is a project, or all who have one role and no project. None is the server itself.

    A party may hold no more places than are still free. So one takes at most half of them, and those that
    keep flooding settle at equal parts, with one part left for whoever comes next.
    """

    def __init__(self, bounds: Bounds = FOR_THE_WRITER) -> None:
        self._bounds = bounds
        self._parties: dict[str | None, _Party[Item]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def put(self, party: str | None, user: str | None, item: Item) -> None:
        in_all, for_a_user = self._bounds
        queued: _Party[Item] = self._parties.get(party) or _Party()
        items: deque[Item] = queued.by_user.get(user) or deque()
        if queued.size >= in_all - self._size or len(items) >= for_a_user:
            raise overloaded()
        if not items:
            self._parties[party], queued.by_user[user] = queued, items
        items.append(item)
        queued.size += 1
        self._size += 1

    def take(self, most: int) -> list[Item]:
        """Whoever is served goes to the end of its dictionary, which is the order of turns."""
        parties = self._parties
        taken: list[Item] = []
        for _ in range(min(most, self._size)):
            queued = parties.pop(party := next(iter(parties)))
            items = queued.by_user.pop(user := next(iter(queued.by_user)))
            taken.append(items.popleft())
            queued.size -= 1
            if items:
                queued.by_user[user] = items
            if queued.size:
                parties[party] = queued
        self._size -= len(taken)
        return taken
