"""Starts a member's command in its account, directory and cgroup."""

import os
import signal

# `execvpe` imports `warnings` late, when the job's account may no longer be able to read Python's library.
import warnings  # noqa: F401  # pyright: ignore[reportUnusedImport]
from typing import NoReturn

from . import cgroup
from .protocol import Launch

_QUOTED_CHARACTERS = 500


class CannotStart(Exception):
    pass


def spawn(launch: Launch, stdout: int, stderr: int) -> int:
    """Returns the command's pid, which is also that of its session and its process group."""
    complaints, complain_to = os.pipe()
    pid = os.fork()
    if pid == 0:
        _become_command(launch, stdout, stderr, complain_to)
    os.close(complain_to)
    with open(complaints, errors="replace") as pipe:
        if complaint := pipe.read():
            os.waitpid(pid, 0)
            raise CannotStart(complaint)
    return pid


def cannot_start(command: list[str], why: str) -> str:
    return f"Cannot start {_quote(command[0])}: {why.removesuffix('.')}."


def _become_command(launch: Launch, stdout: int, stderr: int, complain_to: int) -> NoReturn:
    step = ""
    try:
        os.setsid()
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        for target, source in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
            os.dup2(source, target)
        if launch.cgroup:
            step = "its cgroup cannot be entered: "
            cgroup.enter(launch.cgroup)
        if launch.uid is not None:
            step = "its account cannot be used: "
            _become_account(launch.uid, launch.groups)
        # Only now, so that it is the job's account whose rights count.
        step = f"the directory {_quote(launch.directory)} cannot be entered: "
        os.chdir(launch.directory)
        step = ""
        os.execvpe(launch.command[0], launch.command, launch.environment)
    except Exception as error:
        why = getattr(error, "strerror", None) or str(error)
        if not step and isinstance(error, FileNotFoundError):
            why = _why_missing(launch.command[0])
        os.write(complain_to, (step + why).encode(errors="replace"))
    finally:
        os._exit(127)


def _become_account(uid: int, groups: list[int]) -> None:
    # A job that opens /dev/stdout needs to own the pipe behind it.
    for descriptor in (1, 2):
        os.fchown(descriptor, uid, groups[0])
    os.setgroups(groups)
    os.setgid(groups[0])
    os.setuid(uid)


def _why_missing(program: str) -> str:
    if "/" not in program:
        return "there is no such program on the job's PATH"
    return "the interpreter that it names is missing" if os.path.exists(program) else "there is no such file"


def _quote(text: str) -> str:
    return repr(text[:_QUOTED_CHARACTERS])[:_QUOTED_CHARACTERS]
