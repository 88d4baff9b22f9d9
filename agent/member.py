"""One member on this node: the folder that is its record, and the supervisor that runs it."""

import os
import select
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from ..api.schemas.agents import ExitBody, Stream
from .strays import Strays, boot_id
from .supervisor import cgroup
from .supervisor.protocol import EXIT_FILE, ORDERS_PIPE, PROCESS_FILE, STREAMS, Launch, Order

Value = TypeVar("Value")

_TRACES_FILE = "traces.json"
_SENT_FILE = "sent.json"
_SUPERVISOR_LOG = "supervisor.log"
_SUPERVISE = (
    f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import supervisor.main as m; m.main()"
)
# All that a supervisor inherits: some builds of Python cannot start without it.
_LIBRARY_PATH = "LD_LIBRARY_PATH"


class Key(NamedTuple):
    job: int
    attempt: int
    rank: int

    def __str__(self) -> str:
        return f"Job {self.job} (attempt {self.attempt}, rank {self.rank})"


class Traces(msgspec.Struct):
    """How to find a member's processes without its supervisor. `devices` are its GPUs, by granted index."""

    boot_id: str
    tag: str
    cgroup: str | None
    devices: dict[int, str]


class Member:
    """`exit` is known once all its processes are gone. `orders` is open while its supervisor lives."""

    def __init__(self, key: Key, folder: Path) -> None:
        self.key, self._folder = key, folder
        self.traces = self._read(_TRACES_FILE, Traces)
        self.sent = self._read(_SENT_FILE, dict[Stream, int]) or dict[Stream, int].fromkeys(STREAMS, 0)
        self.exit: ExitBody | None = None
        self.orders: int | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._strays: Strays | None = None
        with suppress(FileNotFoundError):
            self._open_orders()

    def start(self, launch: Launch, order: Order, traces: Traces) -> None:
        self.traces = traces
        (self._folder / _TRACES_FILE).write_bytes(msgspec.json.encode(traces))
        os.mkfifo(self._folder / ORDERS_PIPE, 0o600)
        with ExitStack() as handed_over:
            handed_over.callback(os.close, orders := os.open(self._folder / ORDERS_PIPE, os.O_RDWR))
            in_memory = handed_over.enter_context(open(os.memfd_create("launch"), "w+b"))
            in_memory.write(msgspec.json.encode((launch, order)))
            in_memory.seek(0)
            self._open_orders()
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _SUPERVISE, str(orders), str(self.key)],
                cwd=self._folder,
                env={name: value for name, value in os.environ.items() if name == _LIBRARY_PATH},
                stdin=in_memory,
                # Never the agent's own streams: whoever reads those would wait for the job to close them.
                stdout=handed_over.enter_context(open(self._folder / _SUPERVISOR_LOG, "wb")),
                stderr=subprocess.STDOUT,
                pass_fds=[orders],
                start_new_session=True,
            )

    def end_unstarted(self, exit: ExitBody) -> None:
        self._close_orders()
        self.exit = exit
        with suppress(OSError):
            (self._folder / EXIT_FILE).write_bytes(msgspec.json.encode(exit))

    def tell(self, order: Order) -> None:
        if self.orders is not None:
            with suppress(BrokenPipeError, BlockingIOError):
                os.write(self.orders, msgspec.json.encode(order) + b"\n")

    def look(self) -> None:
        """Learns its exit, if it has ended. If its supervisor was killed, ends what that has left."""
        if self.exit or (self.orders is not None and _has_reader(self.orders)):
            return
        self._close_orders()
        if self._supervisor:
            self._supervisor.wait()
        self.exit = self._read(EXIT_FILE, ExitBody) or self._lose()
        if self.exit and self.traces and self.traces.cgroup:
            cgroup.remove(self.traces.cgroup)

    def unsent_bytes(self, stream: Stream) -> int:
        try:
            return max(0, (self._folder / stream).stat().st_size - self.sent[stream])
        except FileNotFoundError:
            return 0

    def read_unsent(self, stream: Stream, size: int) -> bytes:
        with (self._folder / stream).open("rb") as file:
            return os.pread(file.fileno(), size, self.sent[stream])

    def note_sent(self, stream: Stream, end: int) -> None:
        self.sent[stream] = end
        # Losing this only makes a restarted agent send the output again.
        with suppress(OSError):
            (self._folder / _SENT_FILE).write_bytes(msgspec.json.encode(self.sent))

    def erase(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _lose(self) -> ExitBody | None:
        traces = self.traces
        if traces is None or traces.boot_id != boot_id():
            how = "Its node restarted while it ran." if traces else "Its agent stopped while starting it."
            return ExitBody(fault="lost", message=how)
        self._strays = self._strays or Strays(traces.tag, self._read(PROCESS_FILE, tuple[int, int]))
        has_strays = self._strays.kill()
        if traces.cgroup:
            cgroup.kill(traces.cgroup)
        if has_strays or (traces.cgroup and cgroup.is_populated(traces.cgroup)):
            return None
        message = "Its supervisor died, so its processes were killed."
        with suppress(OSError, IndexError):
            last_words = (self._folder / _SUPERVISOR_LOG).read_text(errors="replace").splitlines()[-1]
            message += f" It last said {last_words!r:.500}."
        return ExitBody(fault="lost", message=message)

    def _open_orders(self) -> None:
        # With a reader of our own this cannot block. `look` then sees whether there is another.
        reading = os.open(self._folder / ORDERS_PIPE, os.O_RDONLY | os.O_NONBLOCK)
        try:
            self.orders = os.open(self._folder / ORDERS_PIPE, os.O_WRONLY | os.O_NONBLOCK)
        finally:
            os.close(reading)

    def _close_orders(self) -> None:
        if self.orders is not None:
            os.close(self.orders)
            self.orders = None

    def _read(self, name: str, kind: type[Value]) -> Value | None:
        try:
            return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None


def _has_reader(pipe: int) -> bool:
    poll = select.poll()
    poll.register(pipe, select.POLLERR)
    return not poll.poll(0)
