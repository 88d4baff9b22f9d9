"""Sums spans into resource-hours and cost. All of it is integers, so nothing is rounded until it is shown."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from ..domain.amounts import GPU, MODEL_ATTRIBUTE
from ..domain.constraints import NODE_NAME, Constraint
from ..domain.errors import Invalid
from ..domain.project import Tier
from ..domain.rate import FINE, RateSettings
from ..domain.times import HOUR, from_datetime, to_datetime
from .span_tables import Spans, SpanTables
from .spans import Account, Place, Use

PERIODS = ("day", "month")
_OF_ACCOUNTS = ("project", "user", "queue", "tier")
DIMENSIONS = (*_OF_ACCOUNTS, "node", "model", *PERIODS)
MOST_PERIODS = 4000
MOST_ROWS = 100_000

# Durations are summed in two halves, so that no sum can overflow.
_LOW_BITS = 24

_Integers = NDArray[np.int64]


class UsageQuestion(NamedTuple):
    """`wanted` has the values to which dimensions are narrowed."""

    since: int | None
    until: int | None
    zone: ZoneInfo
    by: tuple[str, ...]
    wanted: Mapping[str, str]
    constraints: tuple[Constraint, ...]


class RowKey(NamedTuple):
    use: Use
    group: tuple[str | None, ...]
    reservation: str | None


@dataclass
class Total:
    """`held` is amounts times microseconds, and `fine_cost` fine prices times microseconds."""

    held: dict[str, int] = field(default_factory=dict[str, int])
    fine_cost: int = 0

    @property
    def cost(self) -> int:
        """Rounded up to a millionth."""
        return -(-self.fine_cost // (FINE * HOUR))


class Usage(NamedTuple):
    since: int
    until: int
    rows: dict[RowKey, Total]


def sum_usage(
    tables: SpanTables, question: UsageQuestion, rates: Sequence[RateSettings], position: int, now: int
) -> Usage:
    """As it was known at `position`, counting work that then ran until `now`."""
    until = now if question.until is None else min(question.until, now)
    spans = tables.between(question.since or 0, until, position)
    earliest = int(spans["start"].min()) if len(spans) else until
    since = min(until, earliest if question.since is None else question.since)
    if since == until or not len(spans):
        return Usage(since, until, {})

    account_ids, account_of = _numbered(spans["account"])
    accounts = tables.parts(Account, account_ids.tolist())
    is_wanted = np.array([_is_wanted(account, question.wanted) for account in accounts])
    sites, site_of = _sites(tables, spans, question)
    kept = is_wanted[account_of] & (site_of >= 0)

    # Within a segment, the period and the rate are both the same throughout.
    periods = dict(_periods(max(since, earliest), until, question))
    rates = sorted(rates, key=lambda rate: rate.start)
    first = min(periods)
    edges = sorted({*periods, *(rate.start for rate in rates if first < rate.start < until), until})
    period_starts, rate_starts = list(periods), [rate.start for rate in rates]
    labels = [periods[period_starts[bisect_right(period_starts, edge) - 1]] for edge in edges]
    rate_of = [bisect_right(rate_starts, edge) - 1 for edge in edges]

    rows: dict[RowKey, Total] = {}
    holdings = (account_of * len(sites) + site_of)[kept]
    for holding, segments in _durations(spans[kept], holdings, np.array(edges)).items():
        account, (node, model) = accounts[holding // len(sites)], sites[holding % len(sites)]
        amounts = dict(account.amounts)
        model = model if GPU in amounts else None
        if question.wanted.get("model", model) != model:
            continue
        values = {name: getattr(account, name) for name in _OF_ACCOUNTS} | {"node": node, "model": model}
        reservation = account.reservation if account.use is Use.UNUSED_RESERVATION else None
        prices = _fine_prices(account, model, rates, {rate_of[segment] for segment, _ in segments})
        for segment, duration in segments:
            group = tuple([values.get(name, labels[segment]) for name in question.by])
            key = RowKey(account.use, group, reservation)
            total = rows.get(key) or rows.setdefault(key, Total())
            total.fine_cost += prices[rate_of[segment]] * duration
            for resource, amount in account.amounts:
                total.held[resource] = total.held.get(resource, 0) + amount * duration
        if len(rows) > MOST_ROWS:
            raise _too_many(MOST_ROWS, "rows")
    return Usage(since, until, rows)


def _is_wanted(account: Account, wanted: Mapping[str, str]) -> bool:
    return all(getattr(account, name) == wanted[name] for name in _OF_ACCOUNTS if name in wanted)


def _fine_prices(
    account: Account, model: str | None, rates: Sequence[RateSettings], used: set[int]
) -> dict[int, int]:
    """By the number of each rate that is used. -1 is the time before any."""
    if account.price is not None:
        return dict.fromkeys(used, account.price * FINE)
    tier, amounts = account.tier or Tier.SHARED, dict(account.amounts)
    return {
        number: 0 if number < 0 else rates[number].fine_price(tier, amounts, model or "") for number in used
    }


def _sites(
    tables: SpanTables, spans: Spans, question: UsageQuestion
) -> tuple[list[tuple[str | None, str | None]], _Integers]:
    """Each node and model that the report must tell apart, and each span's number among them, or -1."""
    ids, place_of = _numbered(spans["place"])
    sites: dict[tuple[str | None, str | None], int] = {}
    numbers: list[int] = []
    for place in tables.parts(Place, ids.tolist()):
        attributes = dict(place.attributes) | {NODE_NAME: place.node}
        site = place.node if "node" in question.by else None, attributes.get(MODEL_ATTRIBUTE) or None
        is_wanted = question.wanted.get("node", place.node) == place.node and all(
            constraint.matches(attributes.get(constraint.attribute)) for constraint in question.constraints
        )
        numbers.append(sites.setdefault(site, len(sites)) if is_wanted else -1)
    return list(sites), np.array(numbers, np.int64)[place_of]


def _periods(since: int, until: int, question: UsageQuestion) -> Iterator[tuple[int, str | None]]:
    """The start and the name of each. A day starts at its first instant, however long the clocks make it."""
    is_daily, zone = "day" in question.by, question.zone
    if not is_daily and "month" not in question.by:
        yield since, None
        return
    day = to_datetime(since).astimezone(zone).date()
    for _ in range(MOST_PERIODS):
        yield since, f"{day:%Y-%m-%d}" if is_daily else f"{day:%Y-%m}"
        day = day + timedelta(1) if is_daily else date(day.year + day.month // 12, day.month % 12 + 1, 1)
        since = max(since, from_datetime(datetime.combine(day, time(), zone)))
        if since >= until:
            return
    raise _too_many(MOST_PERIODS, "periods")


def _durations(spans: Spans, holdings: _Integers, edges: _Integers) -> dict[int, list[tuple[int, int]]]:
    """For each holding, its total time in each segment. Each round takes one segment off every span."""
    start, end, sign = (
        np.maximum(spans["start"], edges[0]),
        np.minimum(spans["end"], edges[-1]),
        spans["sign"],
    )
    segment = np.searchsorted(edges, start, side="right") - 1
    rounds: list[tuple[_Integers, _Integers, _Integers]] = []
    while len(start):
        edge = edges[segment + 1]
        length = (np.minimum(end, edge) - start) * sign
        rounds.append(
            _add_up(holdings * len(edges) + segment, length >> _LOW_BITS, length % (1 << _LOW_BITS))
        )
        left = end > edge
        start, end, sign, holdings, segment = (
            edge[left],
            end[left],
            sign[left],
            holdings[left],
            segment[left] + 1,
        )
    found: dict[int, list[tuple[int, int]]] = {}
    columns = _add_up(*map(np.concatenate, zip(*rounds, strict=True))) if rounds else ()
    for key, high, low in zip(*(column.tolist() for column in columns), strict=True):
        if duration := (high << _LOW_BITS) + low:
            found.setdefault(key // len(edges), []).append((key % len(edges), duration))
    return found


def _add_up(keys: _Integers, highs: _Integers, lows: _Integers) -> tuple[_Integers, _Integers, _Integers]:
    distinct, numbers = _numbered(keys)
    high, low = np.zeros_like(distinct), np.zeros_like(distinct)
    np.add.at(high, numbers, highs)
    np.add.at(low, numbers, lows)
    return distinct, high, low


def _numbered(values: _Integers) -> tuple[_Integers, _Integers]:
    """The distinct values, and where each value stands among them."""
    return np.unique(values, return_inverse=True)


def _too_many(most: int, things: str) -> Invalid:
    detail = f"This report would have more than {most:,} {things}. Shorten its range, or group by less."
    return Invalid("too_many", detail, {"limit": most})
