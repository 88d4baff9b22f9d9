"""A figure counts only if the work behind it was done."""

from collections import Counter
from collections.abc import Iterable

NODE_CPUS = 32
NODE_GIB = 128


class NotDone(Exception):
    """A system did not do the work that it was timed on."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise NotDone(f"{what}: found {found}, not {wanted}")


def check_allocations(allocations: Iterable[tuple[str, float, float]], wanted: int) -> None:
    """Each is a node, with the CPUs and GiB taken of it."""
    counts, cpus, memory = Counter(), Counter(), Counter()
    for node, cpu, gib in allocations:
        counts[node] += 1
        cpus[node] += cpu
        memory[node] += gib
    expect("allocations", counts.total(), wanted)
    over = [node for node in counts if cpus[node] > NODE_CPUS or memory[node] > NODE_GIB]
    expect("over-committed nodes", over[:10], [])
