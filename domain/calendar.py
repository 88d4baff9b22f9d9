"""When a reservation holds, as half-open intervals. Every query is pure."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from msgspec import Struct

from .errors import Invalid, bad_value, suggest
from .periods import Series, first_shared
from .times import (
    DAY,
    SECOND,
    WEEK,
    Duration,
    Instant,
    format_duration,
    from_datetime,
    parse_duration,
    to_datetime,
)

_NAMED_PERIODS = {"day": DAY, "week": WEEK}
_YEAR = 366 * DAY
_END = from_datetime(datetime(9000, 1, 1, tzinfo=UTC))

# The tz database lists single changes of the clocks into the 2080s. From then on each zone has one yearly
# rule, whose dates depend only on which of the 14 layouts of weekdays and leap day the year has.
_SETTLED = from_datetime(datetime(2090, 1, 1, tzinfo=UTC))
# All 14 come up in any 28 whole years, or in 40 where a century's missing leap day intervenes.
_EVERY_LAYOUT = 41 * _YEAR

# No zone has changed its clocks and changed them back within these times, before and once it has settled.
_SHORTEST_SEASON = 6 * DAY
_SHORTEST_SETTLED_SEASON = 60 * DAY


class Repeat(Struct, frozen=True, omit_defaults=True):
    """A fixed period or, with a zone, a day or a week by that zone's clocks."""

    every: Duration
    zone: str | None = None


class Occurrence(NamedTuple):
    number: int
    start: Instant
    end: Instant


class Calendar(Struct, frozen=True, omit_defaults=True):
    """Occurrence 0 starts at `start`. In a zone, later ones keep its local time.

    As in RFC 5545 (3.3.5), a local time that happens twice means the first, and one that the clocks skip
    is read with the offset from before the change: 02:30 becomes 03:30 for that day alone. A date that a
    zone leaves out altogether has no occurrence. `duration` is elapsed time, cut short by the next start
    and by the year 9000.
    """

    start: Instant
    duration: Duration
    repeat: Repeat | None = None

    def occurrence(self, number: int) -> Occurrence | None:
        if number < 0 or (number and self.repeat is None):
            return None
        start = _start_of(self, number)
        following = _start_of(self, number + 1) if self.repeat else _END
        end = min(start + self.duration, following, _END)
        return Occurrence(number, start, end) if start < end else None

    def first_ending_after(self, instant: Instant) -> Occurrence | None:
        """The occurrence that holds at `instant`, or else the next."""
        if instant >= _END:
            return None
        if self.repeat is None:
            end = min(self.start + self.duration, _END)
            return Occurrence(0, self.start, end) if instant < end else None
        number = max(0, (instant - self.start) // self.repeat.every)
        # A zone moves starts off the even grid by little more than a day, so these loops are short.
        while (start := _start_of(self, number)) > instant and number:
            number -= 1
        while start < _END:
            following = _start_of(self, number + 1)
            end = min(start + self.duration, following, _END)
            if end > max(instant, start):
                return Occurrence(number, start, end)
            number, start = number + 1, following
        return None

    def occurrences(self, after: Instant) -> Iterator[Occurrence]:
        """Those that end after the instant, in order."""
        while occurrence := self.first_ending_after(after):
            yield occurrence
            after = occurrence.end

    def longest_gap(self) -> int | None:
        """The longest free time between two occurrences. In a zone it is worked out once, then cached."""
        if self.repeat is None:
            return None
        return _longest_zoned_gap(self) if self.repeat.zone else self.repeat.every - self.duration


def make_repeat(every: float | str, zone: str | None, field: str) -> Repeat:
    """Reads a duration, or `day` or `week` with a zone, which is UTC unless given."""
    named = _NAMED_PERIODS.get(every.strip().lower()) if isinstance(every, str) else None
    try:
        period = named or parse_duration(every, f"{field}.every")
    except Invalid as refusal:
        raise Invalid(refusal.code, f"{refusal} Or write day or week.", refusal.facts) from None
    if zone is None:
        repeat = Repeat(period, "UTC" if named else None)
    else:
        repeat = Repeat(period, check_zone(zone, f"{field}.zone"))
    _check_period(repeat, f"{field}.every")
    return repeat


def make_calendar(start: Instant, duration: Duration, repeat: Repeat | None, field: str) -> Calendar:
    """`field` is what holds `start`, `duration` and `repeat`, and is empty for the request itself."""
    prefix = f"{field}." if field else ""
    length = format_duration(max(duration, 0))
    if duration <= 0:
        raise bad_value(f"{prefix}duration", length, "must be longer than zero.")
    if not 0 <= start <= _END - duration:
        detail = f"{prefix}start is out of range. A reservation must lie within the years 1970 to 8999."
        raise Invalid("invalid_value", detail, {"field": f"{prefix}start"})
    if repeat:
        _check_period(repeat, f"{prefix}repeat.every")
        if duration > repeat.every:
            mend = (
                f"is longer than the period of {format_duration(repeat.every)}. Shorten it, or repeat less."
            )
            raise bad_value(f"{prefix}duration", length, mend)
    return Calendar(start, duration, repeat)


def first_clash(a: Calendar, a_after: Instant, b: Calendar, b_after: Instant) -> Instant | None:
    """The first instant that both hold, counting each only from its `_after` on.

    Between changes of the clocks a calendar is an even series, and two series are solved by arithmetic, so
    this walks seasons and never occurrences. Once the zones have settled, two things shorten the walk:

    - If both periods divide a week, a year's clashes depend only on its layout. The walk stops when it has
      seen every layout.
    - Otherwise one period drifts against the other. The walk leaps to the first instant that would clash
      if the zone kept all of its offsets all year round, and stops if there is none.

    The answer is exact to the year 9000 under the installed tz database. It cannot see laws yet to be
    passed. It takes longest for a period so near to whole years that it keeps missing by a season.
    """
    instant = max(a_after, b_after, a.start, b.start)
    is_weekly = all(calendar.repeat and WEEK % calendar.repeat.every == 0 for calendar in (a, b))
    limit = max(instant, _SETTLED) + _EVERY_LAYOUT if is_weekly else _END
    a_series, b_series = _series_from(a, instant), _series_from(b, instant)
    while a_series and b_series and instant < limit:
        if (clash := first_shared(a_series, b_series, instant)) is not None:
            return clash
        instant = min(a_series.end, b_series.end)
        if instant >= _SETTLED and not is_weekly:
            instant = _first_possible_clash(a, b, instant)
        if a_series.end <= instant:
            a_series = _series_from(a, instant)
        if b_series.end <= instant:
            b_series = _series_from(b, instant)
    return None


def _first_possible_clash(a: Calendar, b: Calendar, after: int) -> int:
    clashes = (first_shared(*pair, after) for pair in product(_settled_series(a), _settled_series(b)))
    return min((clash for clash in clashes if clash is not None), default=_END)


@lru_cache(maxsize=256)
def _settled_series(calendar: Calendar) -> tuple[Series, ...]:
    """Endless series, one for each offset, that cover all that the calendar holds once its zone settles."""
    if calendar.repeat is None or calendar.repeat.zone is None:
        return tuple(_all_series(calendar, calendar.start, _END))
    since, every = max(calendar.start, _SETTLED), calendar.repeat.every
    phases = {series.start % every for series in _all_series(calendar, since, since + 2 * _YEAR)}
    return tuple(Series(phase, _END, every, calendar.duration) for phase in phases)


@lru_cache(maxsize=4096)
def _longest_zoned_gap(calendar: Calendar) -> int:
    longest, last_end = 0, calendar.start
    for series in _all_series(calendar, calendar.start, max(calendar.start, _SETTLED) + _EVERY_LAYOUT):
        longest = max(longest, series.start - last_end, series.period - series.duration)
        last_end = series.end
    return longest


def _all_series(calendar: Calendar, since: int, until: int) -> Iterator[Series]:
    while since < until and (series := _series_from(calendar, since)):
        yield series
        since = series.end


def _series_from(calendar: Calendar, instant: int) -> Series | None:
    """The occurrences that end after `instant`, for as long as they are sure to be evenly spaced."""
    first, repeat = calendar.first_ending_after(instant), calendar.repeat
    if first is None:
        return None
    if repeat is None:
        return Series(first.start, first.end, calendar.duration, calendar.duration)
    if repeat.zone is None:
        return Series(first.start, _END, repeat.every, calendar.duration)
    count = _count_evenly_spaced(calendar, first, repeat.every)
    last_end = first.start + (count - 1) * repeat.every + calendar.duration
    end = min(last_end, _start_of(calendar, first.number + count), _END)
    return Series(first.start, end, repeat.every, calendar.duration)


def _count_evenly_spaced(calendar: Calendar, first: Occurrence, every: int) -> int:
    """How many occurrences come before the clocks next change, looking about a year ahead."""

    def has_moved(count: int) -> bool:
        return _start_of(calendar, first.number + count) != first.start + count * every

    # zoneinfo does not list a zone's changes, so probe for one in strides that cannot step over a season.
    season = _SHORTEST_SEASON if first.start < _SETTLED else _SHORTEST_SETTLED_SEASON
    stride = max(1, season // every)
    probes = range(stride, _YEAR // every, stride)
    for count in probes:
        if has_moved(count):
            return bisect_left(range(count), True, lo=count - stride + 1, key=has_moved)
    return probes[-1]


def _start_of(calendar: Calendar, number: int) -> int:
    repeat = calendar.repeat
    if repeat is None or not number:
        return calendar.start
    elapsed = number * repeat.every
    if repeat.zone is None or calendar.start + elapsed > _END + WEEK:
        return calendar.start + elapsed
    # Adding to a local time keeps its wall clock and resets its fold, which is RFC 5545's rule.
    return from_datetime(_local_time(calendar.start, repeat.zone) + timedelta(elapsed // DAY))


@lru_cache(maxsize=4096)
def _local_time(instant: int, zone: str) -> datetime:
    return to_datetime(instant).astimezone(ZoneInfo(zone))


def _check_period(repeat: Repeat, field: str) -> None:
    if repeat.every < SECOND:
        raise bad_value(field, format_duration(max(repeat.every, 0)), "is too short. Give 1s or more.")
    if repeat.zone and repeat.every not in _NAMED_PERIODS.values():
        mend = "cannot follow a time zone. Write day or week, or leave the zone out."
        raise bad_value(field, format_duration(repeat.every), mend)


def check_zone(name: str, field: str) -> str:
    """Only a listed name gets through, since zoneinfo would open any other as a path."""
    zones, wanted = _zones(), name.strip().replace(" ", "_").lower()
    if wanted in zones:
        return zones[wanted]
    cities = [zone for folded, zone in zones.items() if folded.rpartition("/")[2] == wanted]
    hint = suggest(cities[0] if cities else name, zones.values())
    raise bad_value(field, name, f"is not a time zone. Give an IANA name, like Europe/Paris.{hint}")


@cache
def _zones() -> dict[str, str]:
    # "localtime" is whatever the host is set to, so a log would read differently on another.
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}
