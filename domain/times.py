"""Instants and durations as integer microseconds. Nothing here reads a clock."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from typing import Annotated

from . import limits
from .errors import bad_value
from .text import exact_number

Instant = Annotated[int, "instant"]
Duration = Annotated[int, "duration"]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# Work with no time limit is planned as ending here, long after any real instant.
HORIZON = 1 << 60

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_YEAR = 8999
_UNITS = {
    spelling: length
    for length, spellings in {
        SECOND // 1000: "ms",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
_PART = re.compile(rf"({_NUMBER}) ?([a-z]+) ?")
_PARTS = re.compile(rf"(?:{_PART.pattern}){{1,6}}")
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])")


def parse_duration(value: float | str, field: str) -> int:
    """Reads `90s`, `1h30m`, `01:30:00` or `2-12:00:00`. A number is seconds; as text it needs a unit."""
    longest = limits.DURATION_DAYS * DAY
    duration = _parse_duration_text(value, field) if isinstance(value, str) else value * SECOND
    if not 0 <= duration <= longest:
        raise bad_value(
            field, value, f"is out of range. A duration is from 0s to {format_duration(longest)}."
        )
    return round(duration)


def parse_positive_duration(value: float | str, field: str) -> int:
    if duration := parse_duration(value, field):
        return duration
    raise bad_value(field, value, "must be longer than zero.")


def _parse_duration_text(value: str, field: str) -> Fraction | int:
    text = value.strip().lower()
    if text == "0":
        return 0
    if match := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return days * DAY + hours * HOUR + minutes * MINUTE + seconds * SECOND
    if _PARTS.fullmatch(text):
        parts: list[tuple[str, str]] = _PART.findall(text)
        if all(unit in _UNITS for _, unit in parts):
            return sum(exact_number(number) * _UNITS[unit] for number, unit in parts)
    if re.fullmatch(_NUMBER, text):
        raise bad_value(field, value, f"has no unit. Write {text}s, {text}m or {text}h.")
    raise bad_value(field, value, "is not a duration. Write it like 90s, 1h30m, 2d, 01:30:00 or 2-12:00:00.")


def to_seconds(duration: int) -> int | float:
    return duration / SECOND if duration % SECOND else duration // SECOND


def format_duration(duration: int) -> str:
    """An exact spelling that `parse_duration` reads back, such as `1h30m`."""
    text = ""
    for unit, length in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        count, duration = divmod(duration, length)
        text += f"{count}{unit}" if count else ""
    if duration or not text:
        text += f"{duration / SECOND:.6f}".rstrip("0").rstrip(".") + "s"
    return text


def parse_instant(text: str, field: str) -> int:
    """Reads RFC 3339, which always has an offset."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise bad_value(field, text, "is not a time. Write it like 2027-03-01T09:00:00Z.") from None
    if moment.tzinfo is None:
        raise bad_value(field, text, "has no offset from UTC. End it with Z, or with one like +01:00.")
    if moment < _EPOCH or moment.year > _LAST_YEAR:
        raise bad_value(field, text, f"is out of range. Give a time in the years 1970 to {_LAST_YEAR}.")
    return from_datetime(moment)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(0, 0, instant)


def format_instant(instant: int) -> str:
    """RFC 3339 in UTC, to the second, for messages."""
    return to_datetime(instant).strftime("%Y-%m-%dT%H:%M:%SZ")
