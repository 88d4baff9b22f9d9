"""Spans of time, and waiting for a job or an array with requests that the server holds."""

import math
import time
from datetime import timedelta
from typing import Literal, TypeVar

from ...domain import times
from ...domain.errors import Refusal
from ..schemas.arrays import ArrayView
from ..schemas.jobs import JobView
from .errors import Invalid
from .transport import Transport

Awaited = TypeVar("Awaited", JobView, ArrayView)

# Seconds, a timedelta, or text such as "1h30m".
Span = float | timedelta | str
Until = Literal["started", "stopped", "finished"]

WAITING_STATES = ("pending", "held")
LIVE_STATES = (*WAITING_STATES, "running", "stopping")

# Short enough for the idle time-outs of common proxies.
POLL_SECONDS = 30.0


def to_wire(span: Span | None) -> float | str | None:
    return span.total_seconds() if isinstance(span, timedelta) else span


def deadline_after(timeout: Span | None) -> float:
    """On the monotonic clock."""
    seconds = to_wire(timeout)
    if isinstance(seconds, str):
        try:
            seconds = times.parse_duration(seconds, "timeout") / times.SECOND
        except Refusal as refusal:
            raise Invalid(refusal.code, refusal.detail, 400, refusal.facts) from None
    return math.inf if seconds is None else time.monotonic() + seconds


def wait_for(
    transport: Transport, path: str, view: type[Awaited], until: Until, timeout: Span | None
) -> Awaited:
    deadline = deadline_after(timeout)
    unfinished = {"started": WAITING_STATES, "stopped": ("running",), "finished": LIVE_STATES}[until]
    while True:
        seconds = max(0, min(POLL_SECONDS, deadline - time.monotonic()))
        found = transport.read(path, view, {"wait": f"{seconds:.3f}s", "until": until}, held_seconds=seconds)
        states = found.jobs if isinstance(found, ArrayView) else [found.state]
        if not any(state in unfinished for state in states) or time.monotonic() >= deadline:
            return found
