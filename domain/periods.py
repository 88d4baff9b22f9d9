"""The arithmetic of evenly spaced intervals, with no enumeration."""

from typing import NamedTuple

from .times import Duration, Instant


class Series(NamedTuple):
    """The part within [start, end) of the intervals that begin at `start` and then once in every `period`."""

    start: Instant
    end: Instant
    period: Duration
    duration: Duration


def first_shared(a: Series, b: Series, after: Instant) -> Instant | None:
    """The first instant, from `after` on, that lies in both."""
    since, until = max(after, a.start, b.start), min(a.end, b.end)
    if since >= until:
        return None
    if all((since - series.start) % series.period < series.duration for series in (a, b)):
        return since
    # Any later overlap begins where an interval of one begins inside an interval of the other.
    entries = (_first_start_inside(a, b, since), _first_start_inside(b, a, since))
    return min((entry for entry in entries if entry is not None and entry < until), default=None)


def _first_start_inside(series: Series, other: Series, since: int) -> int | None:
    start = since + (series.start - since) % series.period
    phase = (start - other.start) % other.period
    if phase < other.duration:
        return start
    low = other.period - phase
    steps = _first_multiple(series.period, other.period, low, low + other.duration - 1)
    return None if steps is None else start + steps * series.period


def _first_multiple(step: int, modulus: int, low: int, high: int) -> int | None:
    """The least k for which low <= k * step % modulus <= high, given 0 < low <= high < modulus.

    If the first lap steps over the range, the range lies between two multiples of `step`. Each lap shifts
    the multiples by `modulus % step`, so finding the first lap that hits is the same problem with `step`
    as its modulus. The pair shrinks as in Euclid's algorithm: 64-bit numbers take under 100 rounds.
    """
    step %= modulus
    if not step:
        return None
    if -low % step <= high - low:
        return -(-low // step)
    laps = _first_multiple(modulus, step, -high % step, -low % step)
    return None if laps is None else -(-(low + laps * modulus) // step)
