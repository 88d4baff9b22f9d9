"""Reservations and their occurrences."""

from datetime import datetime
from typing import Literal

from .common import Body, ConstraintBody, Duration, Number, Time, View


class RepeatBody(Body, kw_only=True):
    """`every` is a duration, or `day` or `week` by the clocks of an IANA `zone`."""

    every: Duration
    zone: str | None = None


class ReservationBody(Body, kw_only=True):
    """Give `nodes`, or a `count` of nodes that meet `constraints`. `force` books over running work.

    With no `projects` and no `users` it is a maintenance window.
    """

    nodes: list[str] | None = None
    count: int | None = None
    constraints: list[ConstraintBody] = []
    start: Time
    duration: Duration
    repeat: RepeatBody | None = None
    projects: list[str] = []
    users: list[str] = []
    force: bool = False


class OccurrenceView(View):
    id: str
    start: datetime
    end: datetime
    state: Literal["active", "upcoming", "deferred"]


class ReservationView(View):
    """`nodes` are those that it holds, also with a `count`. `occurrence` is the current one, or the next."""

    name: str
    id: int
    nodes: list[str]
    count: int | None
    constraints: list[ConstraintBody]
    start: datetime
    duration: Number
    repeat: RepeatBody | None
    projects: list[str]
    users: list[str]
    force: bool
    state: Literal["upcoming", "active", "ended", "released", "removed"]
    occurrence: OccurrenceView | None
    warnings: list[str]
