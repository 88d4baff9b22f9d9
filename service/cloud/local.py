"""Starts agents on this machine in place of instances, so that anyone can watch the cloud at work.

Each machine is a folder, and the server may be killed between any two steps. No process id is stored, so a
reused one cannot mislead: the agent inherits a lock on a file, and is alive for as long as that is held. The
new process itself notes that it has started, under that lock, so a repeated launch starts no second one.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from .driver import Account, CloudError, Fault, Launch, Machine, Phase
from .local_processes import MARK, end_processes
from .options import Options
from .secrecy import storable
from .tags import NAME, is_ours, launch_key, launch_tags

_TENURE = (sys.executable, "-P", "-c", "from tenure.cli.main import main; main()")
# They share the server's account and its cgroup, which is not theirs to rearrange.
AGENT = (*_TENURE, "agent", "--run-as-self", "--cgroup", "none")

_NOTE_START = ("/bin/sh", "-c", ': > started && exec "$@"', "sh")
# The rest of the server's environment may hold its admin token and the credentials of clouds.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"),
    *("PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "SSL_CERT_FILE", "SSL_CERT_DIR", "TENURE_CA"),
)
_KEEP_GONE_SECONDS = 24 * 3600


class LocalDriver:
    visibility_seconds = 0.0

    def __init__(self, account: Account, program: Sequence[str] = AGENT) -> None:
        Options(account.options, known=())
        self._account = account
        self._root = account.folder.resolve()
        self._program = program

    def launch(self, launch: Launch) -> str:
        folder = self._root / f"local-{launch_key(self._account, launch)}"
        with _reporting(launch):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _agents_lock(folder) as lock:
                if lock is not None and not (folder / "started").exists():
                    draft = folder / "tags.draft"
                    draft.write_text(json.dumps(launch_tags(self._account, launch)))
                    draft.replace(folder / "tags.json")
                    self._start(launch, folder, lock)
        return folder.name

    def machines(self) -> list[Machine]:
        with _reporting():
            return [machine for folder, name in self._owned() if (machine := _observe(folder, name))]

    def terminate(self, external_id: str) -> None:
        with _reporting():
            for folder, _ in self._owned():
                if folder.name == external_id:
                    (folder / "ending").touch()
                    _finish_ending(folder)

    def _start(self, launch: Launch, folder: Path, lock: int) -> None:
        data = str(folder / "data")
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        with (folder / "agent.log").open("ab") as log:
            process = subprocess.Popen(
                [*_NOTE_START, *self._program, *launch.agent_arguments, "--data", data],
                env={**inherited, **launch.agent_environment, MARK: data},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
            )
        Thread(target=process.wait, name="reap local agent", daemon=True).start()

    def _owned(self) -> Generator[tuple[Path, str]]:
        for record in sorted(self._root.glob("local-*/tags.json")):
            try:
                tags = dict[str, str](json.loads(record.read_bytes()))
            except (ValueError, TypeError):
                # Only a loss of power tears a record, and that ended the agent too.
                continue
            if is_ours(self._account, tags):
                yield record.parent, tags.get(NAME, "")


def _observe(folder: Path, name: str) -> Machine | None:
    """Also finishes an ending that was cut short, and forgets a machine that is long gone."""
    if (folder / "ending").exists():
        if not _finish_ending(folder):
            return Machine(folder.name, name, Phase.ENDING)
        if time.time() - (folder / "gone").stat().st_mtime > _KEEP_GONE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
        return Machine(folder.name, name, Phase.GONE)
    if _is_running(folder):
        return Machine(folder.name, name, Phase.ALIVE)
    if (folder / "started").exists():
        return Machine(
            folder.name, name, Phase.FAILED, None, f"The agent has exited. See {folder / 'agent.log'}."
        )
    return None


def _finish_ending(folder: Path) -> bool:
    if not (folder / "gone").exists():
        # A process that is just starting shows no environment for a moment, but holds the lock.
        if not any(end_processes(folder / "data") and not _is_running(folder) for _ in range(3)):
            return False
        shutil.rmtree(folder / "data", ignore_errors=True)
        (folder / "started").touch()
        (folder / "gone").touch()
    return True


def _is_running(folder: Path) -> bool:
    with _agents_lock(folder) as lock:
        return lock is None


@contextmanager
def _agents_lock(folder: Path) -> Generator[int | None]:
    """The locked descriptor, or `None` while an agent holds the lock."""
    with (folder / "lock").open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            lock = file.fileno()
        except BlockingIOError:
            lock = None
        yield lock


@contextmanager
def _reporting(launch: Launch | None = None) -> Generator[None]:
    """A launch that fails here has started nothing, since starting is its last step."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise CloudError(Fault.REFUSED if launch else Fault.UNKNOWN, storable(str(error), launch)) from error
