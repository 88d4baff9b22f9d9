"""Deals nodes into few enough rows to read, and jobs into the height of a row."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import heappop, heappush

from .spelling import natural

MOST_ROWS = 40

# A stretch of a row's height, as its lower and upper edge.
Band = tuple[float, float]

_ROW_SIZES = (1, 2, 4, 5, 10, 20, 25, 40, 50, 100, 200, 250, 500)
_SLIVER = 1e-6


def family_of(node: str) -> str:
    """gpu-07 is of the family gpu, and a rented node is of its provider's."""
    return node.partition("@")[0] + "@" if "@" in node else re.sub(r"[-_.]?[0-9]+$", "", node)


def in_order(nodes: Iterable[str]) -> list[str]:
    return sorted(nodes, key=lambda name: ("@" in name, natural(name), name))


def deal(nodes: Collection[str]) -> list[list[str]]:
    """Runs of neighbours. A provider's nodes come and go, so among other nodes they share one row."""
    ordered = in_order(nodes)
    families: defaultdict[str, list[str]] = defaultdict(list)
    for name in ordered:
        families[family_of(name)].append(name)
    for size in _ROW_SIZES:
        rows = [
            row
            for family, names in families.items()
            for row in ([names] if "@" in family and len(families) > 1 else _runs(names, size))
        ]
        if len(rows) <= MOST_ROWS:
            return rows
    return _runs(ordered, -(-len(ordered) // MOST_ROWS))


def pack(jobs: Iterable[tuple[int, int, float]]) -> list[list[Band]]:
    """Gives each start, end and height, in order of start, the lowest bands that are free then."""
    free: list[Band] = [(0, float("inf"))]
    ending: list[tuple[int, list[Band]]] = []
    packed: list[list[Band]] = []
    for start, end, height in jobs:
        while ending and ending[0][0] <= start:
            for band in heappop(ending)[1]:
                heappush(free, band)
        bands: list[Band] = []
        while height > _SLIVER:
            low, high = heappop(free)
            if high - low > height + _SLIVER:
                heappush(free, (low + height, high))
                high = low + height
            height -= high - low
            bands.append((bands.pop()[0] if bands and low - bands[-1][1] < _SLIVER else low, high))
        heappush(ending, (end, bands))
        packed.append(bands)
    return packed


def _runs(names: list[str], size: int) -> list[list[str]]:
    return [names[start : start + size] for start in range(0, len(names), size)]
