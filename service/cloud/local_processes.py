"""Ends all that runs on a local machine. Its jobs' supervisors are detached, and outlive the agent."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Holds the agent's data folder, and is inherited by what the agent starts.
MARK = "TENURE_LOCAL_MACHINE"

_GRACE_SECONDS = 1.0
# Killing is repeated, for the children that were forked meanwhile.
_SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL)


def end_processes(data: Path) -> bool:
    """Says whether none is left. psutil signals no process whose id has been reused since it was found."""
    processes = _members(data, set())
    for number in _SIGNALS:
        if not processes:
            break
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(_is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.01)
        processes = _members(data, set(filter(_is_alive, processes)))
    return not processes


def _members(data: Path, known: set[psutil.Process]) -> set[psutil.Process]:
    """A job may have a clean environment, so descendants count too, and orphans in a member's session."""
    places: dict[psutil.Process, set[int]] = {}
    members = set(known)
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != os.getpid() and _is_alive(process):
                places[process] = {process.ppid(), os.getsid(pid)}
                if _supervises(process, data) or process.environ().get(MARK) == str(data):
                    members.add(process)
    while True:
        pids = {member.pid for member in members}
        found = {process for process, place in places.items() if place & pids} - members
        if not found:
            return members
        members |= found


def _supervises(process: psutil.Process, data: Path) -> bool:
    """A detached Python that works in the folder. Somebody's `tail` of a file in it is neither."""
    program = (process.cmdline() or [""])[0]
    return (
        Path(program).name.lower().startswith("python")
        and os.getsid(process.pid) == process.pid
        and Path(process.cwd()).is_relative_to(data)
    )


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
