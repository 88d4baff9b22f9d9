"""Requests that wait for the writer: bounded, and served user by user in turn."""

from collections import deque
from typing import Generic, TypeVar

from ..domain.errors import Unavailable

Item = TypeVar("Item")

QUEUED_IN_ALL = 20_000
QUEUED_FOR_A_USER = 4000


class RequestQueue(Generic[Item]):
    """One user's requests keep their order. A flood from one delays another's by at most a group."""

    def __init__(self) -> None:
        self._by_user: dict[str | None, deque[Item]] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def put(self, user: str | None, item: Item) -> None:
        if self._size >= QUEUED_IN_ALL or len(self._by_user.get(user, ())) >= QUEUED_FOR_A_USER:
            raise Unavailable("overloaded", "Too many requests are queued. Retry shortly.")
        self._by_user.setdefault(user, deque()).append(item)
        self._size += 1

    def take(self, most: int) -> list[Item]:
        taken: list[Item] = []
        while self._by_user and len(taken) < most:
            user = next(iter(self._by_user))
            items = self._by_user.pop(user)
            taken.append(items.popleft())
            if items:
                self._by_user[user] = items
        self._size -= len(taken)
        return taken
