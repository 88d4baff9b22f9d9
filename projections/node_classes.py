"""Nodes grouped by their attributes, so that a constraint is tested once for each group."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..domain.constraints import Constraint
from ..domain.node import Node

_CACHED_ANSWERS = 1024


class NodeClasses:
    """Nodes share a class if all their attributes but the `unique.` ones are equal."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._numbers: dict[frozenset[tuple[str, str]], int] = {}
        self._attributes: list[dict[str, str]] = []
        self.of_node: NDArray[np.int64] = np.array([self._number(node) for node in nodes], np.int64)
        self._matches: dict[Constraint, NDArray[np.bool_]] = {}
        self._groups: dict[str, tuple[list[str], NDArray[np.int64]]] = {}

    def update(self, column: int) -> None:
        if column == len(self.of_node):
            self.of_node = np.append(self.of_node, 0)
        self.of_node[column] = self._number(self._nodes[column])
        self._matches.clear()
        self._groups.clear()

    def matching(self, constraint: Constraint) -> NDArray[np.bool_]:
        """Which nodes meet the constraint. The answer is shared, so do not change it."""
        if (known := self._matches.get(constraint)) is not None:
            return known
        matches, name = constraint.matches, constraint.attribute
        if constraint.escapes_class:
            answer = np.array([matches(node.attribute(name)) for node in self._nodes], np.bool_)
        else:
            answer = np.array([matches(shared.get(name)) for shared in self._attributes], np.bool_)[
                self.of_node
            ]
        if len(self._matches) >= _CACHED_ANSWERS:
            self._matches.clear()
        self._matches[constraint] = answer
        return answer

    def grouped_by(self, attribute: str) -> tuple[list[str], NDArray[np.int64]]:
        """The attribute's values, with a missing one as empty, and each node's index into them."""
        if attribute not in self._groups:
            if len(self._groups) >= _CACHED_ANSWERS:
                self._groups.clear()
            values: dict[str, int] = {}
            indexes = [
                values.setdefault(node.attribute(attribute) or "", len(values)) for node in self._nodes
            ]
            self._groups[attribute] = list(values), np.array(indexes, np.int64)
        return self._groups[attribute]

    def _number(self, node: Node) -> int:
        shared = {
            name: text for name, text in node.settings.attributes.items() if not name.startswith("unique.")
        }
        number = self._numbers.setdefault(frozenset(shared.items()), len(self._numbers))
        if number == len(self._attributes):
            self._attributes.append(shared)
        return number
