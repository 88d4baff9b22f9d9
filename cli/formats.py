"""The API's values, spelt for people."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from functools import lru_cache

from ..api.schemas.cluster import GpuView
from ..api.schemas.common import ConstraintBody
from ..domain import amounts, times
from ..domain.constraints import Constraint
from ..domain.money import MILLIONTHS, format_money

# As the server's messages write a time. One in quotes is a user's own text.
_INSTANT = re.compile(r"(?<= )[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z(?![\w'\"])")
_SOON = timedelta(minutes=10)


def amount(resource: str, number: float | str) -> str:
    if isinstance(number, str):
        return number
    return amounts.format_amount(resource, _exact(resource, number))


def resource_order(*groups: Iterable[str]) -> list[str]:
    """Every resource that is named, the built-in ones first."""
    names = {name for group in groups for name in group}
    return [name for name in amounts.BUILT_IN if name in names] + sorted(names.difference(amounts.BUILT_IN))


def resources(numbers: Mapping[str, float | str]) -> str:
    return _resources(*numbers.items())


# Thousands of jobs in a list have few shapes among them.
@lru_cache
def _resources(*items: tuple[str, float | str]) -> str:
    numbers = dict(items)
    return " ".join(f"{name}={amount(name, numbers[name])}" for name in resource_order(numbers))


def describe_request(numbers: Mapping[str, float], count: int) -> str:
    """Such as `4 GPUs`, or `2 x (8 CPUs, 4 GPUs)`."""
    each = amounts.describe_amounts({name: _exact(name, numbers[name]) for name in resource_order(numbers)})
    return each if count == 1 else f"{count:,} x ({each})" if len(numbers) > 1 else f"{count:,} x {each}"


def constraints(bodies: Iterable[ConstraintBody]) -> str:
    return "; ".join(str(Constraint(body.attribute, body.operator, body.value)) for body in bodies)


def counts(by_state: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in by_state.items() if count) or "none"


def use(resource: str, used: Mapping[str, float], sizes: Mapping[str, float | str]) -> str:
    """Such as `3/8`. It is the use alone where there is no size, and empty where there is neither."""
    held = amount(resource, used[resource]) if used.get(resource) else "0"
    if resource in sizes:
        return f"{held}/{amount(resource, sizes[resource])}"
    return held if used.get(resource) else ""


def pairs(texts: Mapping[str, object]) -> str:
    return " ".join(f"{key}={text}" for key, text in texts.items())


def gpus(devices: Iterable[GpuView]) -> str:
    return ",".join(f"{gpu.index}" if gpu.amount == 1 else f"{gpu.index}({gpu.amount})" for gpu in devices)


@lru_cache
def duration(seconds: float | None) -> str:
    return "" if seconds is None else times.format_duration(round(seconds * times.SECOND))


def money(number: float | None) -> str:
    return "" if number is None else format_money(round(number * MILLIONTHS))


def elapsed(start: datetime, end: datetime, *, to_the_minute: bool = False) -> str:
    """To the second for the first hour, or with `to_the_minute` the first minute; then to the minute."""
    seconds = max(0, int((end - start).total_seconds()))
    return duration(seconds if seconds < (60 if to_the_minute else 3600) else seconds - seconds % 60)


def moment(time: datetime | None) -> str:
    """Local time, in a form that `--at` reads."""
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S") if time else ""


def clock(time: datetime, now: datetime) -> str:
    """Local time as one would say it at `now`: no date if it is that day, and seconds only if it is near."""
    local = time.astimezone()
    day = "" if local.date() == now.astimezone().date() else "%Y-%m-%d "
    return local.strftime(day + ("%H:%M:%S" if abs(time - now) < _SOON else "%H:%M"))


def with_local_times(message: str, now: datetime | None = None) -> str:
    """A message from the server, whose times are UTC."""

    def spell(match: re.Match[str]) -> str:
        try:
            time = datetime.fromisoformat(match[0])
            return clock(time, now) if now else moment(time)
        except (ValueError, OverflowError):
            return match[0]

    return _INSTANT.sub(spell, message)


def some(names: list[str], most: int = 3) -> str:
    return ",".join(names[:most]) + (f",+{len(names) - most:,}" if len(names) > most else "")


def _exact(resource: str, number: float) -> int:
    return round(number * (1 if amounts.in_bytes(resource) else amounts.ONE))
