"""Shares the providers' free room among the types of instance that are wanted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from heapq import heapify, heappop, heapreplace
from typing import NamedTuple


class Cost(NamedTuple):
    """What one instance takes of a provider's room, or the room itself. `price` is hourly, in millionths."""

    slots: int
    price: int


class Want(NamedTuple):
    """`offers` are by provider. `starved_rounds` counts the latest rounds in a row that gave it nothing."""

    type: str
    demand: int
    offers: Mapping[str, Cost]
    starved_rounds: int = 0


def apportion(wants: Sequence[Want], rooms: Mapping[str, Cost]) -> dict[str, dict[str, int]]:
    """How many instances of each type to ask of each provider. Zeros are left out.

    Instances are granted one at a time, in the order of `_turn`, and a grant is never taken back. It may move
    to another provider, though, to make room for a later one: an augmenting path. Where all instances cost
    the same, that grants as many as can be. Otherwise the best answer is a bin packing, and this one only
    leaves no room in which a wanted instance would fit.
    """
    sharing = _Sharing(wants, rooms)
    # A large instance that moves can leave room for a type that was turned away before.
    while sharing.grant_in_turns():
        pass
    return sharing.grants()


def deal(count: int, weights: Mapping[str, int], current: Mapping[str, int]) -> dict[str, int]:
    """Deals new warm nodes to queues by weight, levelled against what each has. Zeros are left out."""
    queues = [queue for queue, weight in weights.items() if weight > 0]
    dealt = Counter[str]()
    for _ in range(count if queues else 0):
        dealt[
            min(queues, key=lambda queue: _fullness(current.get(queue, 0) + dealt[queue], weights[queue]))
        ] += 1
    return dict(dealt)


def _fullness(held: int, weight: int) -> Fraction:
    """Serving the least full next is Sainte-Laguë's method, which favours neither large nor small."""
    return Fraction(2 * held + 1, weight)


def _fitting(cost: Cost, room: Cost) -> int:
    """How many instances fit. One that takes nothing of a limit is not held back by it."""
    bounds = (max(free, 0) // taken for taken, free in zip(cost, room, strict=True) if taken > 0)
    return min(bounds, default=max(room.slots, 1))


class _Sharing:
    """The grants so far. A want is known by its index."""

    def __init__(self, wants: Sequence[Want], rooms: Mapping[str, Cost]) -> None:
        self._wants = wants
        self._rooms = dict(rooms)
        self._offers = [
            {
                name: cost
                for name, cost in want.offers.items()
                if name in rooms and _fitting(cost, rooms[name])
            }
            for want in wants
        ]
        self._held = [Counter[str]() for _ in wants]
        # For each want, how many would have fitted at each provider when its first turn came.
        self._weights: dict[int, dict[str, int]] = {}
        # What the search for one instance's room has changed, and where it has looked in vain.
        self._changes: list[tuple[int, str, int]] = []
        self._dead_ends: set[tuple[str, Cost]] = set()

    def grants(self) -> dict[str, dict[str, int]]:
        by_type: dict[str, Counter[str]] = {}
        for want, held in zip(self._wants, self._held, strict=True):
            by_type[want.type] = by_type.get(want.type, Counter[str]()) + held
        return {name: dict(held) for name, held in by_type.items() if held}

    def grant_in_turns(self) -> bool:
        """Goes on until every want is met or turned away. Says whether anything was granted."""
        turns = [self._turn(index) for index in range(len(self._wants)) if self._is_unmet(index)]
        heapify(turns)
        has_granted = False
        while turns:
            index = turns[0][-1]
            self._changes.clear()
            self._dead_ends.clear()
            is_placed = self._place(index, frozenset())
            has_granted |= is_placed
            if is_placed and self._is_unmet(index):
                heapreplace(turns, self._turn(index))
            else:
                heappop(turns)
        return has_granted

    def _is_unmet(self, index: int) -> bool:
        return self._held[index].total() < self._wants[index].demand

    def _turn(self, index: int) -> tuple[int, int, Fraction, int]:
        """One each for the longest starved, then the fewest providers, then in proportion to demand."""
        want, granted = self._wants[index], self._held[index].total()
        starved_rounds = 0 if granted else want.starved_rounds
        return -starved_rounds, len(self._offers[index]), _fullness(granted, want.demand), index

    def _place(self, index: int, path: frozenset[str]) -> bool:
        """Adds one instance at a provider off the `path`, which holds those that room is being made at."""
        offers = {name: cost for name, cost in self._offers[index].items() if name not in path}
        if index not in self._weights:
            self._weights[index] = {
                name: max(_fitting(cost, self._rooms[name]), 1) for name, cost in offers.items()
            }
        held, weights = self._held[index], self._weights[index]
        if roomy := [name for name, cost in offers.items() if _fitting(cost, self._rooms[name])]:
            provider = min(roomy, key=lambda name: _fullness(held[name], weights[name]))
        else:
            provider = next(
                (name for name, cost in offers.items() if self._make_room(name, cost, path)), None
            )
        if provider is not None:
            self._change(index, provider, 1)
        return provider is not None

    def _make_room(self, provider: str, cost: Cost, path: frozenset[str]) -> bool:
        """Moves grants to other providers until `cost` fits here, or else changes nothing."""
        if (provider, cost) in self._dead_ends:
            return False
        kept = len(self._changes)
        for index, held in enumerate(self._held):
            while held[provider] and self._place(index, path | {provider}):
                self._change(index, provider, -1)
                if _fitting(cost, self._rooms[provider]):
                    return True
        for index, name, step in reversed(self._changes[kept:]):
            self._change(index, name, -step)
        del self._changes[kept:]
        self._dead_ends.add((provider, cost))
        return False

    def _change(self, index: int, provider: str, step: int) -> None:
        cost, room = self._offers[index][provider], self._rooms[provider]
        self._rooms[provider] = Cost(room.slots - step * cost.slots, room.price - step * cost.price)
        self._held[index][provider] += step
        self._changes.append((index, provider, step))
