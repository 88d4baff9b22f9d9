"""Resource-hours and cost, by day or month."""

from collections import defaultdict
from datetime import date, timedelta

import numpy as np

from ...domain.amounts import CPU, GPU, MEMORY
from ..schemas.usage import UsageQuery, UsageRowView
from ..views.usage import usage_view
from .charts import Palette, Tick, stack
from .frame import Frame

_COST = "cost"
_MEASURES = {GPU: "GPU hours", CPU: "CPU hours", MEMORY: "GiB hours", _COST: "Cost"}
_GROUPS = ["project", "user", "queue", "tier", "model", "node"]
_PERIODS = {"week": 7, "month": 30, "quarter": 90, "year": 365}
_UNHELD = {"idle_cloud": "(idle cloud)", "unused_reservation": "(unused reservations)"}
_ROWS_SHOWN = 50
_MOST_LABELS = 10


def usage_page(frame: Frame) -> tuple[str, dict[str, object]]:
    by, period = frame.choice("by", _GROUPS, "project"), frame.choice("period", list(_PERIODS), "week")
    unit, today = "month" if period == "year" else "day", frame.local(frame.now).date()
    days = [today - timedelta(days=back) for back in reversed(range(_PERIODS[period]))]
    slices = sorted({day.replace(day=1) for day in days})[-12:] if unit == "month" else days
    query = UsageQuery(since=slices[0].isoformat(), zone=frame.visit.zone.key, by=[by, unit])
    usage = usage_view(query, frame.reader, frame.at, frame.viewer)
    measure = frame.choice("measure", list(_MEASURES), GPU if GPU in usage.hours else CPU)
    totals: defaultdict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(_MEASURES, 0))
    for row in usage.rows:
        for name in _MEASURES:
            totals[_name_of(row, by)][name] += _value_of(row, name)
    weights = {name: sums[measure] for name, sums in totals.items() if sums[measure]}
    palette = Palette(weights, frame.moment.state.projects if by == "project" else ())
    place_of = {_key(day, unit): place for place, day in enumerate(slices)}
    levels = np.zeros((len(palette.shown), len(slices)))
    for row in usage.rows:
        if value := _value_of(row, measure):
            levels[palette.place(_name_of(row, by)), place_of[row.group[unit] or ""]] += value
    labels = [f"{day:%b %Y}" if unit == "month" else f"{day:%a} {day.day} {day:%b}" for day in slices]
    across = [Tick(100 * (place + 0.5) / len(labels), label) for place, label in enumerate(labels)]
    return "usage.html", {
        "choices": {"measure": (measure, _MEASURES), "by": (by, _GROUPS), "period": (period, _PERIODS)},
        "measures": _MEASURES,
        "unit": unit,
        "usage": usage,
        "palette": palette,
        "chart": stack(levels, palette, across[:: -(-len(across) // _MOST_LABELS)], headings=labels),
        "totals": sorted(totals.items(), key=lambda item: -item[1][measure])[:_ROWS_SHOWN],
        "hidden": max(len(totals) - _ROWS_SHOWN, 0),
    }


def _key(day: date, unit: str) -> str:
    return f"{day:%Y-%m}" if unit == "month" else day.isoformat()


def _name_of(row: UsageRowView, by: str) -> str:
    return _UNHELD.get(row.kind) or row.group[by] or "(none)"


def _value_of(row: UsageRowView, measure: str) -> float:
    return row.cost if measure == _COST else row.hours.get(measure, 0)
