"""Tells whoever watches the server that its reader has far to go."""

import sys
from typing import TYPE_CHECKING

from .reader import Reader

if TYPE_CHECKING:
    from rich.progress import Progress

# About a second's work.
_FAR_BEHIND = 30_000
_TITLE = "Catching up the audit tables"


class CatchingUp:
    """A bar on a terminal. Elsewhere, a line for each tenth of the way."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._tenths = -1

    def look_at(self, reader: Reader) -> None:
        if not (reader.is_behind or self._bar):
            return
        head = reader.log.head()
        if self._bar is None:
            if head - reader.stored < _FAR_BEHIND:
                return
            from rich.console import Console
            from rich.progress import Progress

            # Standard output is the pipe to the server.
            self._bar = Progress(
                console=Console(stderr=True), redirect_stdout=False, disable=not sys.stderr.isatty()
            )
            self._bar.add_task(_TITLE)
            self._bar.start()
            # The server ends this process with a kill, which would leave the cursor hidden.
            self._bar.console.show_cursor()
        done = reader.stored if reader.is_behind else head
        self._bar.update(self._bar.task_ids[0], completed=done, total=head)
        if self._bar.disable and (tenths := 10 * done // head) > self._tenths:
            self._tenths = tenths
            print(f"{_TITLE}: {done:,} of {head:,} events.", file=sys.stderr)
        if not reader.is_behind:
            self.close()

    def close(self) -> None:
        if self._bar and not self._bar.disable:
            self._bar.stop()
        self._bar, self._tenths = None, -1
