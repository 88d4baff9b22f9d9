"""Ends the processes that a member leaves when its supervisor is killed."""

import os
import signal
from contextlib import suppress
from functools import cache
from pathlib import Path

from .supervisor.processes import Process, all_processes, descendants, signal_groups

TAG_VARIABLE = "TENURE_MEMBER_TAG"


class Strays:
    """A pid alone proves nothing, since it may have been given to another process.

    A process is the member's if it is the command itself (by pid and start time), has the member's tag in its
    environment, or shares a session with or descends from one that is.
    """

    def __init__(self, tag: str, command: tuple[int, int] | None) -> None:
        self._tag = f"{TAG_VARIABLE}={tag}".encode()
        self._known = {command} if command else set[tuple[int, int]]()
        self._since = command[1] if command else 0

    def kill(self) -> bool:
        """Says whether there were any."""
        own_session = os.getsid(0)
        others = [one for one in all_processes() if one.started >= self._since and one.session != own_session]
        sure = [one for one in others if (one.pid, one.started) in self._known or self._has_tag(one)]
        sessions = {one.session for one in sure + descendants((one.pid for one in sure), others)}
        found = [one for one in others if one.session in sessions]
        found += descendants((one.pid for one in found), others)
        self._known |= {(one.pid, one.started) for one in found}
        signal_groups({one.group for one in found if one.group > 1}, signal.SIGKILL)
        return any(one.is_alive for one in found)

    def _has_tag(self, process: Process) -> bool:
        with suppress(OSError):
            return self._tag in Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0")
        return False


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
