"""One run of one workload on one system: its server, its meters and its figures."""

import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from scratch_postgresql import ScratchPostgresql
from scratch_server import TENURE

from .checks import NotDone
from .figures import COMMIT_DELAY_MS, Figure, System
from .load import Clients, Reply
from .nomad_server import NomadServer
from .tenure_server import TenureServer

Server = TenureServer | NomadServer

CLIENTS = 32

_FEWEST_NODES = 16
_START_SECONDS = 120
_RETRY_SECONDS = 0.01


@dataclass(frozen=True)
class Settings:
    scale: float
    runs: int
    wrapper: list[str]
    nomad: Path | None
    trace: Path | None


@dataclass
class Trial:
    settings: Settings
    system: System
    figures: defaultdict[Figure, list[float]] = field(default_factory=lambda: defaultdict(list))
    # What is kept only in the JSON.
    details: defaultdict[str, list[object]] = field(default_factory=lambda: defaultdict(list))

    def scaled(self, full: int) -> int:
        return max(1, round(full * self.settings.scale))

    def nodes(self, full: int) -> int:
        return max(_FEWEST_NODES, self.scaled(full))

    def record(self, figure: Figure, value: float) -> None:
        self.figures[figure].append(value)
        say(f"  {figure.title}: {figure.spell(value)}")

    @contextmanager
    def cluster(self, nodes: int, jobs: int) -> Iterator[Server]:
        """A new server with idle nodes. `jobs` is about how many it will run at once."""
        with TemporaryDirectory() as folder, ExitStack() as stack:
            server = self._server(Path(folder), stack)
            stack.callback(server.end, signal.SIGKILL if self.system is System.NOMAD else signal.SIGTERM)
            server.launch()
            first_success(server, server.readiness_request())
            server.furnish(nodes, jobs)
            yield server

    @contextmanager
    def metered(self, server: Server, *, restarts: bool = False) -> Iterator[None]:
        """Says how much CPU each part used meanwhile."""
        before = _cpu_seconds(server) | ({"server": 0, "reader": 0} if restarts else {})
        began = time.perf_counter()
        yield
        used = {part: seconds - before[part] for part, seconds in _cpu_seconds(server).items()}
        self.note_cpu(time.perf_counter() - began, used)

    def note_cpu(self, seconds: float, used: dict[str, float]) -> None:
        self.details["cpu_seconds"].append({"wall": seconds, **used})
        say(
            f"  CPU seconds in {seconds:.2f} s: "
            + ", ".join(f"{part} {one:.2f}" for part, one in used.items())
        )

    def _server(self, folder: Path, stack: ExitStack) -> Server:
        if self.system is System.NOMAD:
            return NomadServer(folder / "nomad", self.settings.nomad)
        program, database = [TENURE], None
        if self.system is System.DELAYED:
            program = [sys.executable, "-P", Path(__file__).with_name("delayed_commits.py"), COMMIT_DELAY_MS]
        if self.system is System.POSTGRESQL:
            database = ScratchPostgresql(folder / "postgresql")
            stack.callback(database.end, signal.SIGQUIT)
            database.start()
        return TenureServer(folder / "tenure", [*self.settings.wrapper, *program], database)


def first_success(server: Server, request: bytes) -> Reply:
    """Sends it to a server that is starting, until it succeeds."""
    give_up = time.monotonic() + _START_SECONDS
    while time.monotonic() < give_up and server.is_running:
        with suppress(OSError, NotDone), Clients(server.port) as client:
            return client.call(request)
        time.sleep(_RETRY_SECONDS)
    raise NotDone(f"the server did not start: {server.messages()[-1000:]}")


def megabytes(server: Server) -> dict[str, float]:
    """Resident now. A database is left out, since its processes share most of theirs."""
    parts = server.processes().items()
    return {
        part: sum(one.memory_info().rss for one in some) / 1e6 for part, some in parts if part != "database"
    }


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _cpu_seconds(server: Server) -> dict[str, float]:
    used = {"generator": time.process_time()}
    for part, processes in server.processes().items():
        used[part] = 0
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                # With its children that have ended, such as a database's closed connections.
                used[part] += sum(process.cpu_times()[:4])
    return used
