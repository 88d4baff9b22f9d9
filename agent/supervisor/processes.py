"""The machine's processes, as /proc shows them."""

import ctypes
import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


class Process(NamedTuple):
    """`started` is in ticks since the boot. It tells apart the processes that have had one pid."""

    pid: int
    parent: int
    group: int
    session: int
    started: int
    is_alive: bool


def read_process(pid: int) -> Process | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            # A process chooses its own name, which may hold spaces and brackets.
            fields = file.read().rpartition(b")")[2].split()
        # One whose first thread has ended looks like a zombie while the others go on.
        is_alive = fields[0] not in b"ZX" or int(fields[17]) > 1
        return Process(pid, int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]), is_alive)
    except (OSError, IndexError):
        return None


def all_processes() -> list[Process]:
    return [one for name in os.listdir("/proc") if name.isdigit() and (one := read_process(int(name)))]


def descendants(pids: Iterable[int], processes: Iterable[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    found = [child for pid in pids for child in children.pop(pid, ())]
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def signal_groups(groups: Iterable[int], signal_number: int) -> None:
    """A signal to a group also reaches a child that is being forked, which one to a pid would miss."""
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal_number)


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes this process's child."""
    _set_attribute(_PR_SET_CHILD_SUBREAPER, 1)


def end_with(parent: int) -> None:
    """This process gets SIGTERM when its parent ends, however that ends. Its own children do not."""
    _set_attribute(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        signal.raise_signal(signal.SIGTERM)


def hide_memory() -> None:
    """Keeps this process's memory and environment from the other processes of its account."""
    _set_attribute(_PR_SET_DUMPABLE, 0)


def _set_attribute(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
