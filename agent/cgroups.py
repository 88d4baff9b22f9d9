"""Finds the cgroup v2 folder in which each member gets a cgroup, and says what its limits are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..domain.amounts import CPU, MEMORY
from .errors import AgentError

_OWN_LEAF = "agent"
_PERIOD_MICROSECONDS = 100_000
# The kernel refuses a smaller quota.
_LEAST_QUOTA_MICROSECONDS = 1000


class Cgroups(NamedTuple):
    folder: Path
    controllers: tuple[str, ...]

    def limits(self, resources: Mapping[str, float]) -> dict[str, str]:
        """By the name of their file. What a job does not ask for is not limited."""
        limits: dict[str, str] = {}
        if CPU in self.controllers and CPU in resources:
            quota = max(round(resources[CPU] * _PERIOD_MICROSECONDS), _LEAST_QUOTA_MICROSECONDS)
            limits["cpu.max"] = f"{quota} {_PERIOD_MICROSECONDS}"
        if MEMORY in self.controllers and MEMORY in resources:
            limits["memory.max"] = str(int(resources[MEMORY]))
        return limits


def use_cgroup(folder: Path) -> Cgroups:
    """Makes it if need be, and lets its children have limits."""
    try:
        if not folder.exists() and (folder.parent / "cgroup.controllers").exists():
            folder.mkdir()
        controllers = _controllers_of(folder)
        (folder / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
    except OSError as error:
        raise AgentError(f"The cgroup {folder} cannot be used: {error.strerror}.") from None
    return Cgroups(folder, controllers)


def use_own_cgroup(proc: Path = Path("/proc/self")) -> Cgroups:
    """Changes nothing unless the agent has its cgroup to itself, as under systemd's `Delegate=`."""
    try:
        own = _own_cgroup(proc)
        if own.name == _OWN_LEAF:
            return use_cgroup(own.parent)
        _controllers_of(own)
        if (own / "cgroup.procs").read_text().split() != [str(os.getpid())]:
            raise AgentError(f"The agent shares the cgroup {own} with others. Name another with --cgroup.")
        # A cgroup whose children have limits may hold no process itself.
        (own / _OWN_LEAF).mkdir(exist_ok=True)
        (own / _OWN_LEAF / "cgroup.procs").write_text(str(os.getpid()))
    except OSError as error:
        raise AgentError(f"The agent's cgroup cannot be used: {error.strerror}.") from None
    return use_cgroup(own)


def _own_cgroup(proc: Path) -> Path:
    mounts = [line.split() for line in (proc / "mounts").read_text(errors="replace").splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    paths = [line[3:] for line in (proc / "cgroup").read_text().splitlines() if line.startswith("0::")]
    if not (roots and paths):
        raise AgentError("This machine has no cgroup v2.")
    return Path(roots[0], paths[0].lstrip("/"))


def _controllers_of(folder: Path) -> tuple[str, ...]:
    available = (folder / "cgroup.controllers").read_text().split()
    if controllers := tuple(name for name in (CPU, MEMORY) if name in available):
        return controllers
    raise AgentError(f"The cgroup {folder} has neither the cpu nor the memory controller.")
