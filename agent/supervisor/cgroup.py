"""The cgroup of one member."""

import os
from contextlib import suppress


def create(folder: str, limits: dict[str, str]) -> None:
    os.mkdir(folder)
    for name, value in limits.items():
        _write(folder, name, value)
    if "memory.max" in limits:
        # The first ends the whole member when memory runs out. A kernel without swap lacks the second.
        for name, value in (("memory.oom.group", "1"), ("memory.swap.max", "0")):
            with suppress(OSError):
                _write(folder, name, value)


def enter(folder: str) -> None:
    _write(folder, "cgroup.procs", str(os.getpid()))


def kill(folder: str) -> None:
    """Does nothing before Linux 5.14."""
    with suppress(OSError):
        _write(folder, "cgroup.kill", "1")


def ran_out_of_memory(folder: str) -> bool:
    return _read_counts(folder, "memory.events").get("oom_kill", 0) > 0


def is_populated(folder: str) -> bool:
    return _read_counts(folder, "cgroup.events").get("populated", 0) > 0


def remove(folder: str) -> None:
    for inner, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(inner)


def _write(folder: str, name: str, value: str) -> None:
    with open(os.path.join(folder, name), "w") as file:
        file.write(value)


def _read_counts(folder: str, name: str) -> dict[str, int]:
    try:
        with open(os.path.join(folder, name)) as file:
            return {key: int(count) for key, count in map(str.split, file)}
    except OSError:
        return {}
