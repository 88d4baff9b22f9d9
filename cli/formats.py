"""The API's values, spelt for people."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from ..api.schemas.cluster import GpuView
from ..domain import amounts, times


def amount(resource: str, number: float | str) -> str:
    if isinstance(number, str):
        return number
    return amounts.format_amount(resource, round(number * (1 if amounts.in_bytes(resource) else amounts.ONE)))


def resource_order(*groups: Iterable[str]) -> list[str]:
    """Every resource that is named, the built-in ones first."""
    names = {name for group in groups for name in group}
    return [name for name in amounts.BUILT_IN if name in names] + sorted(names.difference(amounts.BUILT_IN))


def resources(numbers: Mapping[str, float | str]) -> str:
    return " ".join(f"{name}={amount(name, numbers[name])}" for name in resource_order(numbers))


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


def duration(seconds: float | None) -> str:
    return "" if seconds is None else times.format_duration(round(seconds * times.SECOND))


def elapsed(start: datetime, end: datetime) -> str:
    """To the second for the first hour, then to the minute."""
    seconds = max(0, int((end - start).total_seconds()))
    return duration(seconds if seconds < 3600 else seconds - seconds % 60)


def moment(time: datetime | None) -> str:
    """Local time, in a form that `--at` reads."""
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S") if time else ""


def some(names: list[str], most: int = 3) -> str:
    return ",".join(names[:most]) + (f",+{len(names) - most:,}" if len(names) > most else "")
