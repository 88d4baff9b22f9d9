"""Passes a job's output on to this process's own streams."""

import codecs
import os
import re
import select
import signal
import sys
from typing import NoReturn, TextIO

import typer

from ..api.schemas.output import ChunkView
from .output import harmless, note

# Colours and progress bars are let through. Other controls could set a terminal's title or clipboard.
_CONTROL = re.compile(r"(\x1b\[(?:[0-9;:]*[mKABCDG]|\?25[hl]))|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_UNFINISHED_CONTROL = re.compile(r"\x1b(?:\[[0-9;:?]{0,64})?\Z")
_LINE_START = re.compile(r"(?:\A|(?<=[\r\n]))(?=[^\r\n])")
_LONGEST_LINE_BYTES = 1 << 16


class Relay:
    """A pipe or a file gets the job's own bytes. With `by_line`, members take turns by whole lines."""

    def __init__(self, job_id: int, stdout: TextIO, *, by_line: bool) -> None:
        self._job_id, self._by_line = job_id, by_line
        self._targets = {"stdout": stdout, "stderr": sys.stderr}
        self._streams: dict[tuple[int, str], _Stream] = {}
        self._attempt: int | None = None

    def add(self, chunk: ChunkView) -> None:
        if self._attempt not in (None, chunk.attempt):
            self.finish()
            note(f"Job {self._job_id}, attempt {chunk.attempt}:")
        self._attempt, key = chunk.attempt, (chunk.rank, chunk.stream)
        if key not in self._streams:
            self._streams[key] = _Stream(self._targets[chunk.stream], chunk.rank if self._by_line else None)
        self._streams[key].add(chunk.data)

    def finish(self) -> None:
        for key in sorted(self._streams):
            self._streams.pop(key).add(b"", is_last=True)


def check_reader() -> None:
    """Raises if standard output has lost its reader, since a quiet job gives no write a chance to fail."""
    poll = select.poll()
    poll.register(1, select.POLLERR)
    if any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0)):
        raise BrokenPipeError


def leave_closed_pipe() -> NoReturn:
    """Quietly, as SIGPIPE would. Python must not try again at exit to write what is left."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    raise typer.Exit(128 + signal.SIGPIPE)


class _Stream:
    """One stream of one member. `rank` is given if others write to the same target."""

    def __init__(self, target: TextIO, rank: int | None) -> None:
        self._target, self._rank = target, rank
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._line, self._control = b"", ""

    def add(self, data: bytes, *, is_last: bool = False) -> None:
        data, self._line = self._line + data, b""
        if self._rank is not None and not is_last:
            end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            if len(data) - end <= _LONGEST_LINE_BYTES:
                data, self._line = data[:end], data[end:]
        if self._target.isatty():
            data = self._for_terminal(data, is_last).encode(self._target.encoding, "backslashreplace")
        left = memoryview(data)
        while left:
            # Under PYTHONUNBUFFERED a write may be partial.
            left = left[self._target.buffer.write(left) :]
        self._target.buffer.flush()

    def _for_terminal(self, data: bytes, is_last: bool) -> str:
        text, self._control = self._control + self._decoder.decode(data, is_last), ""
        if not is_last and (unfinished := _UNFINISHED_CONTROL.search(text)):
            text, self._control = text[: unfinished.start()], unfinished[0]
        text = _CONTROL.sub(lambda match: match[1] or harmless(match[0]), text)
        if self._rank is None:
            return text
        return _LINE_START.sub(f"[{self._rank}] ", text) + ("\n" if is_last and text else "")
