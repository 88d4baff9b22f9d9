"""The geometry of charts. Templates turn it into SVG, with places across given in percent."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from math import floor, log10
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...domain.times import DAY, HOUR, MINUTE, from_datetime, to_datetime
from .spelling import number

Values = NDArray[np.float64]
Times = NDArray[np.int64]

OTHERS = "(others)"

_COLORS = 10
_MOST_TICKS = 9
_TICK_STEPS = [
    *(minutes * MINUTE for minutes in (1, 5, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * DAY for days in (1, 2, 7, 14)),
]


class Palette:
    """A colour for each of the heaviest names. While all that are `known` fit, each keeps its own."""

    def __init__(self, weights: Mapping[str, float], known: Collection[str] = ()) -> None:
        names = {*weights, *known}
        heaviest = names if len(names) <= _COLORS else sorted(weights, key=lambda name: -weights[name])
        # Names in brackets are not those of projects, which should not change colour for them.
        ordered = sorted(list(heaviest)[:_COLORS], key=lambda name: (name.startswith("("), name))
        self._colors = {name: f"c{place}" for place, name in enumerate(ordered)}
        self.shown = [name for name in self._colors if name in weights]
        self.shown += [OTHERS] if weights.keys() - self._colors.keys() else []

    def color(self, name: str) -> str:
        return self._colors.get(name, "others")

    def place(self, name: str) -> int:
        """In `shown`."""
        return self.shown.index(name if name in self._colors else OTHERS)


class Tick(NamedTuple):
    place: float
    label: str


class Layer(NamedTuple):
    name: str
    color: str
    path: str


class Axis(NamedTuple):
    """A stretch of time."""

    start: int
    end: int

    def place(self, time: int) -> float:
        return round(100 * min(max((time - self.start) / max(self.end - self.start, 1), 0), 1), 2)

    def ticks(self, zone: tzinfo) -> list[Tick]:
        """At round times on the zone's clocks."""
        least = (self.end - self.start) / _MOST_TICKS
        step = next((step for step in _TICK_STEPS if step >= least), -(-least // (30 * DAY)) * 30 * DAY)
        time = to_datetime(self.start).astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        ticks: list[Tick] = []
        while (instant := from_datetime(time)) < self.end:
            if 2 < self.place(instant) < 98:
                ticks.append(Tick(self.place(instant), _tick_label(time, step)))
            time += timedelta(microseconds=step)
        return ticks

    def levels(
        self, starts: Times, ends: Times, amounts: Values, series: Times, shape: tuple[int, int]
    ) -> Values:
        """For each series and each equal slice of the axis, the exact mean of what the spans hold in it."""
        count, slices = shape
        changes = np.zeros((count, slices + 2))
        for times, sign in ((starts, 1), (ends, -1)):
            places = np.clip((times - self.start) / max(self.end - self.start, 1), 0, 1) * slices
            whole = places.astype(np.int64)
            np.add.at(changes, (series, whole), sign * amounts * (1 - (places - whole)))
            np.add.at(changes, (series, whole + 1), sign * amounts * (places - whole))
        return np.maximum(changes.cumsum(axis=1)[:, :slices], 0)


class Stack(NamedTuple):
    """Layers over `slices` equal slices. `notes` has a tooltip for each slice, or none at all."""

    layers: list[Layer]
    slices: int
    across: list[Tick]
    up: list[Tick]
    notes: list[str]
    limit: float | None


def stack(
    levels: Values, palette: Palette, across: list[Tick], limit: float = 0, headings: Sequence[str] = ()
) -> Stack:
    """With `headings` the slices are separate columns. `limit` is drawn as a line."""
    highest = max(float(levels.sum(axis=0).max(initial=0)), limit) or 1
    unit = 10.0 ** floor(log10(highest / 4))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * 5 >= highest)
    top = highest * 1.05
    up = [Tick(round(100 - 100 * n * step / top, 2), number(n * step)) for n in range(int(top / step) + 1)]
    notes = [
        "\n".join(
            [heading, *(f"{name}: {number(n)}" for name, n in zip(palette.shown, column, strict=True) if n)]
        )
        for heading, column in zip(headings, levels.T.tolist(), strict=False)
    ]
    drawn = layers(levels / top, palette, gap=0.14 if headings else 0)
    return Stack(
        drawn, levels.shape[1], across, up, notes, round(100 - 100 * limit / top, 2) if limit else None
    )


def layers(parts: Values, palette: Palette, gap: float = 0, height: int = 1000) -> list[Layer]:
    """In a box as wide as there are slices. Each layer reaches the floor, so the last is painted first."""
    drawn: list[Layer] = []
    tops: list[list[int]] = np.rint(height * (1 - parts.cumsum(axis=0))).astype(int).tolist()
    for name, own, top in zip(palette.shown, parts, tops, strict=True):
        if gap:
            path = "".join(f"M{x + gap:g},{height}V{y}h{1 - 2 * gap:g}V{height}z" for x, y in enumerate(top))
        else:
            steps = "".join(f"H{x}V{y}" for x, y in enumerate(top) if not x or y != top[x - 1])
            path = f"M0,{height}{steps}H{len(top)}V{height}z"
        if own.max(initial=0) > 1e-9:
            drawn.append(Layer(name, palette.color(name), path))
    return drawn[::-1]


def _tick_label(time: datetime, step: float) -> str:
    if step >= 30 * DAY:
        return f"{time.day} {time:%b %Y}"
    return f"{time:%H:%M}" if time.hour or time.minute else f"{time:%a} {time.day} {time:%b}"
