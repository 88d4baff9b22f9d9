"""Allocations, promises and reservations over nodes and time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from ...domain.amounts import CPU, GPU, to_number, to_numbers
from ...domain.errors import not_found
from ...domain.times import SECOND, parse_duration
from . import spelling
from .charts import Axis, Layer, Times, layers
from .frame import Frame
from .holdings import Holdings
from .promises import Promise, promises_at
from .rows import deal, in_order, pack

_SPANS = ["2h", "12h", "1d", "3d", "7d"]
# Past this many, the jobs of a node are summed by project, as those of several nodes are.
_BARS_IN_A_ROW = 150
_SLICES = 240
_MARKS_IN_A_ROW = 50
_PROMISES_LISTED = 20


class Bar(NamedTuple):
    """In percent of its row. It is held from `left` to `right`, and may be held until `limit`."""

    job_id: int
    color: str
    note: str
    left: float
    right: float
    limit: float
    top: float
    height: float


class Mark(NamedTuple):
    """A reservation or a promise. `height` is the part of the row's nodes that it concerns, in percent."""

    name: str
    left: float
    right: float
    height: float


class Row(NamedTuple):
    nodes: list[str]
    state: str
    bars: list[Bar]
    layers: list[Layer]
    reservations: list[Mark]
    promises: list[Mark]


def schedule_page(frame: Frame) -> tuple[str, dict[str, object]]:
    span = frame.choice("span", _SPANS, "1d")
    length = parse_duration(span, "span")
    axis = Axis(frame.now - length * 2 // 3, frame.now + length // 3)
    chart, promises = _Chart(frame, axis), promises_at(frame.moment)
    nodes = _chosen(frame, in_order({*frame.moment.state.nodes, *chart.held.nodes}))
    return "schedule.html", {
        "span": span,
        "spans": _SPANS,
        "axis": axis,
        "slices": _SLICES,
        "palette": chart.held.palette,
        "nodes": nodes,
        "rows": chart.rows(deal(nodes), promises),
        "promises": [(one, to_numbers(one.job.spec.resources)) for one in promises[:_PROMISES_LISTED]],
        "promised": len(promises),
    }


def _chosen(frame: Frame, nodes: list[str]) -> list[str]:
    """Those from `first` to `last`, which need not exist at this moment, whose names hold `find`."""
    query = frame.visit.query
    if first := query.get("first"):
        ordered = in_order({*nodes, first, last := query.get("last", first)})
        within = set(ordered[ordered.index(first) : ordered.index(last) + 1])
        nodes = [name for name in nodes if name in within]
    if text := query.get("find"):
        if not (found := [name for name in nodes if text.lower() in name.lower()]):
            raise not_found("node", text, nodes)
        return found
    return nodes


class _Chart:
    """A node is measured in GPUs if it has any, and else in CPUs."""

    def __init__(self, frame: Frame, axis: Axis) -> None:
        self._frame, self._axis, self._state = frame, axis, frame.moment.state
        self.held = held = Holdings(frame, axis.start)
        self._amounts = {resource: held.amounts(resource) for resource in (GPU, CPU)}
        self._limits = held.ends.copy()
        running = self._state.index.holding
        self._limits[held.is_open] = [
            running[job_id].holds_until if job_id in running else frame.now
            for job_id in held.job_ids[held.is_open].tolist()
        ]

    def rows(self, groups: list[list[str]], promises: list[Promise]) -> list[Row]:
        row_of = {name: place for place, names in enumerate(groups) for name in names}
        rows = np.array([row_of.get(name, -1) for name in self.held.nodes], np.int64)[self.held.node_of]
        promised = (
            (node, str(one.job.job_id), one.start, one.end) for one in promises for node in set(one.nodes)
        )
        reserved_in = self._marks(_joined([*self.held.reserved, *self._bookings()]), row_of, groups)
        promised_in = self._marks(promised, row_of, groups)
        return [
            Row(
                names,
                node.state.value if len(names) == 1 and (node := self._state.nodes.get(names[0])) else "",
                *self._work(names, np.flatnonzero(rows == place)),
                reserved_in[place],
                promised_in[place],
            )
            for place, names in enumerate(groups)
        ]

    def _work(self, names: list[str], spans: Times) -> tuple[list[Bar], list[Layer]]:
        held, nodes = self.held, [self._state.nodes[name] for name in names if name in self._state.nodes]
        has_gpus = any(GPU in node.capacity for node in nodes) or self._amounts[GPU][spans].any()
        resource = GPU if has_gpus else CPU
        size = to_number(resource, sum(node.capacity.get(resource, 0) for node in nodes))
        if len(names) == 1 and len(spans) <= _BARS_IN_A_ROW:
            return list(self._bars(spans[np.argsort(held.starts[spans], kind="stable")], resource, size)), []
        levels = self._axis.levels(
            held.starts[spans],
            self._limits[spans],
            self._amounts[resource][spans],
            held.series[spans],
            (len(held.palette.shown), _SLICES),
        )
        # A rented or removed node has no size now, so the row is as high as the most that was held.
        return [], layers(levels / (max(size, float(levels.sum(axis=0).max())) or 1), held.palette, height=40)

    def _bars(self, spans: Times, resource: str, size: float) -> Iterator[Bar]:
        held, place, clock = self.held, self._axis.place, self._frame.clock
        amounts = self._amounts[resource][spans]
        # Work that takes none of the node's measure still shows.
        heights: list[float] = np.maximum(amounts / (size or amounts.max(initial=0) or 1), 1 / 16).tolist()
        starts, ends, limits = (times[spans].tolist() for times in (held.starts, held.ends, self._limits))
        packed = pack(zip(starts, limits, heights, strict=True))
        scale = 100 / max([1, *(high for bands in packed for _, high in bands)])
        for span, start, end, limit, bands in zip(spans.tolist(), starts, ends, limits, packed, strict=True):
            account, job_id = held.accounts[held.account_of[span]], int(held.job_ids[span])
            note = (
                f"Job {job_id} ({account.project}, {account.user})\n"
                f"{spelling.request(to_numbers(dict(account.amounts)))}\n"
                f"From {clock(start)}, for {spelling.duration((end - start) / SECOND)}"
            )
            color = held.palette.color(account.project or "")
            for low, high in bands:
                edges = round(100 - high * scale, 1), round((high - low) * scale, 1)
                yield Bar(job_id, color, note, place(start), place(end), place(limit), *edges)

    def _bookings(self) -> Iterator[tuple[str, str, int, int]]:
        for reservation in self._state.reservations.values():
            coming = islice(reservation.occurrences(self._frame.now), _MARKS_IN_A_ROW)
            for _, start, end in takewhile(lambda one: one.start < self._axis.end, coming):
                start = max(start, self._frame.now)
                yield from ((node, reservation.name, start, end) for node in reservation.settings.nodes)

    def _marks(
        self, stretches: Iterable[tuple[str, str, int, int]], row_of: dict[str, int], groups: list[list[str]]
    ) -> defaultdict[int, list[Mark]]:
        counts: defaultdict[tuple[int, str, float, float], int] = defaultdict(int)
        for node, name, start, end in stretches:
            if node in row_of and start < self._axis.end:
                counts[row_of[node], name, self._axis.place(start), self._axis.place(end)] += 1
        marks: defaultdict[int, list[Mark]] = defaultdict(list)
        for (row, name, left, right), count in counts.items():
            if len(marks[row]) < _MARKS_IN_A_ROW:
                height = min(max(100 * count / len(groups[row]), 25), 100)
                marks[row].append(Mark(name, left, right, round(height)))
        return marks


def _joined(stretches: list[tuple[str, str, int, int]]) -> list[tuple[str, str, int, int]]:
    """Joins those of one node and name that touch."""
    joined: list[tuple[str, str, int, int]] = []
    for node, name, start, end in sorted(stretches):
        if joined and joined[-1][:2] == (node, name) and start <= joined[-1][3]:
            *_, start, earlier_end = joined.pop()
            end = max(end, earlier_end)
        joined.append((node, name, start, end))
    return joined
