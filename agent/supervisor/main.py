"""Runs a command until its whole tree is gone, and then writes how it ended."""

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress

from . import cgroup
from .processes import adopt_orphans, all_processes, descendants, read_process, signal_groups
from .protocol import EXIT_FILE, PROCESS_FILE, STREAMS, Launch, Order, write_durably
from .spawn import CannotStart, cannot_start, spawn
from .spool import Spool

Exit = dict[str, int | str | None]

# The most that a pipe holds, so that one read empties it.
_READ_BYTES = 1 << 20
_LOOK_AGAIN_SECONDS = 0.2
_LONGEST_SLEEP_SECONDS = 3600.0
_FULL_DISK_SECONDS = 1.0
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Supervisor:
    """Orphans become its children, so it has no child only when every process of the member is gone."""

    def __init__(self, launch: Launch, order: Order, orders: int) -> None:
        self._launch, self._order, self._orders = launch, order, orders
        self._signals = _pipe_of_signals()
        self._spools: dict[int, Spool] = {}
        self._pid = 0
        self._status: int | None = None
        self._stopped: str | None = None
        self._kill_at: float | None = None
        self._look_at = 0.0
        self._warned: set[int] = set()

    def run(self) -> Exit:
        try:
            self._start()
        except (OSError, CannotStart) as error:
            return {"fault": "cannot_start", "message": cannot_start(self._launch.command, str(error))}
        while self._reap():
            self._enforce(now := time.monotonic())
            self._listen(self._seconds_to_sleep(now))
        for pipe, spool in self._spools.items():
            with suppress(BlockingIOError):
                spool.add(os.read(pipe, _READ_BYTES))
            spool.close()
        return self._exit()

    def _start(self) -> None:
        launch, (stdout, stderr) = self._launch, map(self._spool, STREAMS)
        adopt_orphans()
        if launch.cgroup:
            cgroup.create(launch.cgroup, launch.limits)
        # The writing ends stay open here, so no pipe ever reads as closed.
        self._pid = spawn(launch, stdout, stderr)
        with suppress(OSError), open(PROCESS_FILE, "w") as file:
            json.dump((process := read_process(self._pid)) and (process.pid, process.started), file)

    def _spool(self, stream: str) -> int:
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        self._spools[reading] = Spool(stream, self._launch.output_limit)
        return writing

    def _reap(self) -> bool:
        """Says whether any process is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self._status is None:
                    self._status, self._look_at = ended[1], 0
        except ChildProcessError:
            return False
        return True

    def _enforce(self, now: float) -> None:
        why, stop_at, grace = self._order
        if stop_at is not None and stop_at <= now:
            self._stop(why, stop_at + grace)
        if self._status is not None and self._kill_at is None:
            self._kill_at = now + grace
        if self._kill_at is None or now < self._look_at:
            return
        self._look_at = now + _LOOK_AGAIN_SECONDS
        # While the command lives, what it starts after its SIGTERM is part of its cleaning up.
        if not self._warned or self._status is not None:
            unwarned = self._groups() - self._warned
            signal_groups(unwarned, signal.SIGTERM)
            signal_groups(unwarned, signal.SIGCONT)
            self._warned |= unwarned
        if self._kill_at <= now:
            if self._launch.cgroup:
                cgroup.kill(self._launch.cgroup)
            signal_groups(self._groups(), signal.SIGKILL)

    def _stop(self, why: str, kill_at: float) -> None:
        """Once a stop has begun, a later one can only hasten it."""
        if self._kill_at is None and self._status is None:
            self._stopped = why
        self._kill_at = kill_at if self._kill_at is None else min(self._kill_at, kill_at)

    def _groups(self) -> set[int]:
        return {process.group for process in descendants([os.getpid()], all_processes())}

    def _seconds_to_sleep(self, now: float) -> float:
        wake_at = self._order.stop_at if self._kill_at is None else self._look_at
        return min(_LONGEST_SLEEP_SECONDS, _LONGEST_SLEEP_SECONDS if wake_at is None else wake_at - now)

    def _listen(self, seconds: float) -> None:
        poll = select.poll()
        for pipe in (self._orders, self._signals, *self._spools):
            poll.register(pipe, select.POLLIN)
        for pipe, _ in poll.poll(max(seconds, 0) * 1000):
            data = os.read(pipe, _READ_BYTES)
            if pipe in self._spools:
                self._spools[pipe].add(data)
            elif pipe == self._orders:
                self._order = Order(*json.loads(data.splitlines()[-1]))
            elif any(number in data for number in _ENDING_SIGNALS):
                self._stop("lost", time.monotonic() + self._order.grace)

    def _exit(self) -> Exit:
        code = os.waitstatus_to_exitcode(self._status or 0)
        exit: Exit = {"exit_code": code if code >= 0 else 128 - code}
        if self._stopped == "lost":
            return exit | {"fault": "lost", "message": "Its supervisor was told to stop, as at a shutdown."}
        if code and self._launch.cgroup and cgroup.ran_out_of_memory(self._launch.cgroup):
            exit |= {"fault": "out_of_memory", "message": "Ran out of memory, and was killed. Ask for more."}
        elif code < 0 and not self._stopped:
            exit |= {"fault": "signal", "message": f"Was killed by {_name_of_signal(-code)}."}
        return exit | {"stopped": self._stopped}


def main() -> None:
    """Runs in the folder of the record. The launch comes on standard input, so that it is never on disk."""
    launch, order = json.load(sys.stdin)
    os.set_inheritable(orders := int(sys.argv[1]), False)
    exit = Supervisor(Launch(*launch), Order(*order), orders).run()
    while True:
        try:
            write_durably(EXIT_FILE, exit)
        except FileNotFoundError:
            os._exit(1)
        except OSError:
            time.sleep(_FULL_DISK_SECONDS)
        else:
            os._exit(0)


def _pipe_of_signals() -> int:
    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
        signal.signal(number, lambda _number, _frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reading


def _name_of_signal(number: int) -> str:
    return next((one.name for one in signal.Signals if one == number), f"signal {number}")
