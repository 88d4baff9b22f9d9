"""Usage reports, as JSON and as CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping

from ...domain.amounts import BUILT_IN, in_bytes
from ...domain.money import to_currency
from ...domain.rate import RateConfigured, RateSettings, unit_of
from ...domain.times import HOUR, to_datetime
from ...projections.event_index import TYPE_NAMES, EventFilter
from ...projections.spans import Use
from ...projections.usage import RowKey, sum_usage
from ...service.reader import At, Reader
from ..parsers.history import parse_usage
from ..schemas.common import Numbers
from ..schemas.usage import UsageQuery, UsageRowView, UsageView
from .viewer import Viewer

_USES = list(Use)
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[-=+@\uff1d\uff0b\uff0d\uff20])")


def usage_view(query: UsageQuery, reader: Reader, at: At, viewer: Viewer) -> UsageView:
    question, position = parse_usage(query), reader.reach(at)
    usage = sum_usage(reader.audit.spans, question, _rates(reader, position), position, reader.time(at))
    held: Counter[str] = Counter()
    for total in usage.rows.values():
        held.update(total.held)
    return UsageView(
        since=to_datetime(usage.since),
        until=to_datetime(usage.until),
        zone=question.zone.key,
        by=list(question.by),
        rows=[
            UsageRowView(
                kind=key.use.value,
                group=dict(zip(question.by, key.group, strict=True)),
                reservation=key.reservation,
                hours=_hours(total.held),
                cost=to_currency(total.cost),
            )
            for key, total in sorted(usage.rows.items(), key=lambda row: _order(row[0]))
            if total.fine_cost or any(total.held.values())
        ],
        hours=_hours(held),
        cost=to_currency(sum(total.cost for total in usage.rows.values())),
    )


def usage_csv(query: UsageQuery, reader: Reader, at: At, viewer: Viewer) -> bytes:
    """With no row of totals, which a pivot table would count twice."""
    usage, text = usage_view(query, reader, at, viewer), io.StringIO()
    resources = [*(name for name in BUILT_IN if name in usage.hours), *sorted(usage.hours.keys() - BUILT_IN)]
    headings = [f"{name}_gib_hours" if in_bytes(name) else f"{name}_hours" for name in resources]
    writer = csv.writer(text)
    writer.writerow(["kind", *usage.by, "reservation", *map(_inert, headings), "cost"])
    for row in usage.rows:
        numbers = [*(row.hours.get(name, 0) for name in resources), row.cost]
        cells = map(_inert, [*row.group.values(), row.reservation])
        writer.writerow([row.kind, *cells, *(f"{number:.6f}".rstrip("0").rstrip(".") for number in numbers)])
    return text.getvalue().encode()


def _inert(text: str | None) -> str:
    """A spreadsheet runs a cell that starts like a formula, and may split cells at semicolons or tabs too."""
    return _FORMULA.sub("'", text or "")


def _rates(reader: Reader, position: int) -> list[RateSettings]:
    """From their own events, which are few, rather than from a replay of the whole state."""
    wanted = EventFilter(frozenset({TYPE_NAMES[RateConfigured]}))
    events = (record.event for record in reader.records(reader.search(wanted, 0, position, None)))
    latest = {event.rate: event.after for event in events if isinstance(event, RateConfigured)}
    return [settings for settings in latest.values() if settings]


def _hours(held: Mapping[str, int]) -> Numbers:
    return {resource: amount / (unit_of(resource) * HOUR) for resource, amount in held.items() if amount}


def _order(key: RowKey) -> tuple[int, list[str], str]:
    return _USES.index(key.use), [value or "" for value in key.group], key.reservation or ""
