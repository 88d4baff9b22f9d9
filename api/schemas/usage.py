"""Usage reports, and the rates that price them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta

from .common import Body, Number, Numbers, Time, View
from .queries import ReadQuery

Edge = Annotated[str, Meta(description="RFC 3339; or 2027-03, 2027-03-01 or 2027-03-01 09:00, in `zone`.")]
Prices = Annotated[
    dict[str, int | float | str],
    Meta(description="For an hour of one unit, or of one GiB. `gpu:MODEL` takes the place of `gpu`."),
]


class UsageQuery(ReadQuery, kw_only=True):
    """By default all of history, by project. `since` is included, and `until` is not."""

    since: Edge | None = None
    until: Edge | None = None
    zone: Annotated[str, Meta(description="An IANA time zone, in which days and months begin.")] = "UTC"
    by: Annotated[
        list[str], Meta(description="project, user, queue, tier, node, model, and day or month.")
    ] = []
    project: str | None = None
    user: str | None = None
    queue: str | None = None
    tier: Literal["private", "shared", "reserved"] | None = None
    node: str | None = None
    model: Annotated[str, Meta(description="Only work that held GPUs of this model.")] | None = None
    constraint: Annotated[
        list[str], Meta(description="On nodes as they were then, such as `rack = a`. All must hold.")
    ] = []
    format: Literal["json", "csv"] = "json"


class UsageRowView(View):
    """`group` has a value, or null, for each of `by`. `hours` of memory and disk are GiB-hours.

    `reservation` names the one that went unused.
    """

    kind: Literal["jobs", "idle_cloud", "unused_reservation"]
    group: dict[str, str | None]
    reservation: str | None
    hours: Numbers
    cost: Number


class UsageView(View):
    """`hours` and `cost` are totals over the rows."""

    since: datetime
    until: datetime
    zone: str
    by: list[str]
    rows: list[UsageRowView]
    hours: Numbers
    cost: Number


class RateBody(Body, kw_only=True):
    """Prices of owned resources in each tier, from `start` until the next rate starts."""

    start: Time
    private: Prices = {}
    shared: Prices = {}
    reserved: Prices = {}


class RateView(View):
    name: str
    start: datetime
    private: Numbers
    shared: Numbers
    reserved: Numbers
