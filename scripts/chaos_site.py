"""Real servers and a real PostgreSQL on loopback, which come back on the same ports after a fault."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psycopg
from scratch_server import TENURE

_PATIENCE_SECONDS = 120


class Stuck(Exception):
    """Something that should have happened by itself has not."""


def await_that(condition: Callable[[], object], what: str) -> None:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > give_up:
            raise Stuck(f"waited {_PATIENCE_SECONDS} s for {what}")
        time.sleep(0.02)


class Process:
    """Keeps its port bound even while it is down, so that no load can reach a stranger there."""

    user: str | None = None

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self._process: subprocess.Popen[bytes] | None = None

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def end(self, number: signal.Signals) -> None:
        if self._process:
            self.send(number)
            self._process.wait()

    def limit_files(self, size: str) -> None:
        """With a limit of 0 every write to a file fails, in its children too, as on a disk with no room."""
        pid = self._process.pid
        for one in [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]:
            # A child may have ended since it was listed.
            command = ["prlimit", f"--pid={one}", f"--fsize={size}:"]
            subprocess.run(command, user=self.user, check=one == pid, capture_output=True)

    def _launch(self, command: list[object], variables: dict[str, str], is_up: Callable[[], bool]) -> None:
        with (log := self.folder / "messages").open("a") as output:
            self._process = subprocess.Popen(
                list(map(str, command)),
                env=os.environ | variables,
                user=self.user,
                cwd=self.folder,
                stdout=output,
                stderr=output,
            )
        await_that(lambda: self._process.poll() is not None or is_up(), f"{self.folder.name} to start")
        if self._process.returncode is not None:
            raise Stuck(f"{self.folder.name} did not start: {log.read_text()[-1000:]}")


class Server(Process):
    def __init__(self, folder: Path, db: str | None, token: str) -> None:
        super().__init__(folder)
        self.url, self.data = f"http://127.0.0.1:{self.port}", folder / "data"
        self._options = ["--data", self.data, *(["--db", db] if db else [])]
        self._variables = {"TENURE_ADMIN_TOKEN": token, "XDG_STATE_HOME": str(folder / "state")}

    def start(self) -> None:
        command = [TENURE, "serve", "--listen", f"127.0.0.1:{self.port}", *self._options]
        self._launch(command, self._variables, lambda: self._answers("/healthz"))

    def leads(self) -> bool:
        return self._answers("/readyz")

    def _answers(self, path: str) -> bool:
        with suppress(OSError), urlopen(self.url + path, timeout=10):
            return True
        return False


class Postgresql(Process):
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        installed = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
        initdb = shutil.which("initdb", path=os.pathsep.join([*installed, *os.get_exec_path()]))
        if initdb is None:
            raise SystemExit("PostgreSQL is not installed. Install it, or pass --only sqlite.")
        self._programs = Path(initdb).resolve().parent
        self.url = f"postgresql://tenure@127.0.0.1:{self.port}/postgres"
        if self.user:
            folder.parent.chmod(0o711)
            shutil.chown(folder, self.user)
        options = "-D data -U tenure -A trust -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [initdb, *options.split()], user=self.user, cwd=folder, check=True, capture_output=True
        )

    def start(self) -> None:
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories="
        self._launch([self._programs / "postgres", *options.split()], {}, self._accepts)

    def restart_immediately(self) -> None:
        """What `pg_ctl restart -m immediate` does: no checkpoint, and crash recovery at the start."""
        self.end(signal.SIGQUIT)
        self.start()

    def _accepts(self) -> bool:
        with suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True
        return False
