"""A real process with a port on loopback, which comes back on the same port after a fault."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

_PATIENCE_SECONDS = 120


class Stuck(Exception):
    """Something that should have happened by itself has not."""


def await_that(condition: Callable[[], object], what: str) -> None:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise Stuck(f"waited {_PATIENCE_SECONDS} s for {what}")
        time.sleep(0.02)


class ScratchProcess:
    """Keeps its port bound even while it is down, so that no load can reach a stranger there."""

    user: str | None = None

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self._messages = folder, folder / "messages"
        self._messages.touch()
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def messages(self) -> str:
        """All that it has printed, on either stream."""
        return self._messages.read_text(errors="replace")

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def end(self, number: signal.Signals) -> None:
        if self._process:
            self.send(number)
            self._process.wait()

    def limit_files(self, size: str) -> None:
        """With a limit of 0 every write to a file fails, in its children too, as on a disk with no room."""
        pid = self.pid
        for one in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            # A child may have ended since it was listed.
            command = ["prlimit", f"--pid={one}", f"--fsize={size}:"]
            subprocess.run(command, user=self.user, check=one == pid, capture_output=True)

    def _launch(self, command: list[object], variables: dict[str, str], is_up: Callable[[], bool]) -> None:
        with self._messages.open("a") as output:
            self._process = subprocess.Popen(
                list(map(str, command)),
                env=os.environ | variables,
                user=self.user,
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        await_that(lambda: not self.is_running or is_up(), f"{self.folder.name} to start")
        if self._process.returncode is not None:
            raise Stuck(f"{self.folder.name} did not start: {self.messages()[-1000:]}")
