"""What an agent and a supervisor say to each other, through the folder of a member's record.

The supervisor holds the reading end of the pipe `orders` for as long as it lives. That pipe is thus also how
an agent knows that it is alive, whatever has become of its pid.
"""

import json
import os
from typing import Any, Literal, NamedTuple

ORDERS_PIPE = "orders"
PROCESS_FILE = "process.json"
EXIT_FILE = "exit.json"
STREAMS: tuple[Literal["stdout", "stderr"], ...] = ("stdout", "stderr")


class Order(NamedTuple):
    """SIGTERM at `stop_at` on the monotonic clock, if ever, and SIGKILL `grace` seconds later."""

    why: Literal["asked", "time_limit"]
    stop_at: float | None
    grace: float


class Launch(NamedTuple):
    """`uid` is None to stay in the supervisor's account. `limits` are the contents of files in `cgroup`."""

    command: list[str]
    directory: str
    environment: dict[str, str]
    uid: int | None
    groups: list[int]
    cgroup: str | None
    limits: dict[str, str]
    output_limit: int


def write_durably(path: str, value: Any) -> None:
    """Leaves the whole value in the file, or none of it."""
    with open(draft := f"{path}.draft", "w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file.fileno())
    os.rename(draft, path)
