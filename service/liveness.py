"""Who is still there. Renewals and heartbeats are not events, so a new writer gives everyone fresh time."""

from typing import Generic, TypeVar

from sortedcontainers import SortedList

from ..domain.job import Job
from ..domain.node import Node

Key = TypeVar("Key", int, str)


class Times(Generic[Key]):
    """A time for each key, in order."""

    def __init__(self) -> None:
        self.of: dict[Key, int] = {}
        self._order: SortedList[tuple[int, Key]] = SortedList()

    def put(self, key: Key, time: int) -> None:
        self.drop(key)
        self.of[key] = time
        self._order.add((time, key))

    def drop(self, key: Key) -> None:
        if (time := self.of.pop(key, None)) is not None:
            self._order.remove((time, key))

    def first(self) -> tuple[int, Key] | None:
        return self._order[0] if self.of else None


class Liveness:
    """When each lease with a ttl lapses, and when each node's agent was last heard."""

    def __init__(self) -> None:
        self.leases = Times[int]()
        self.agents = Times[str]()

    def renew(self, job: Job, now: int) -> None:
        if job.spec.ttl is not None and not job.is_finished:
            self.leases.put(job.job_id, now + job.spec.ttl)

    def hear(self, node: Node, now: int) -> None:
        if node.agent_digest is not None:
            self.agents.put(node.name, now)
