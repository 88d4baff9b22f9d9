"""The API's values, spelt for a page."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from ...domain import amounts
from ...domain.text import plural
from ...domain.times import SECOND, format_duration

_NOUNS = {amounts.GPU: "GPUs", amounts.CPU: "CPUs", amounts.MEMORY: "Memory", amounts.DISK: "Disk"}


def number(value: float) -> str:
    """To about three figures, and never less than a whole one."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 1 else 2}f}".rstrip("0").rstrip(".")


def amount(value: float | str, resource: str) -> str:
    text = value if isinstance(value, str) else amounts.format_amount(resource, _exact(resource, value))
    return re.sub(r"^[0-9.]+(?=.iB$)", lambda match: number(float(match[0])), text)


def noun(resource: str) -> str:
    if amounts.is_model(resource):
        return f"{resource.removeprefix(amounts.MODEL_PREFIX)} GPUs"
    return _NOUNS.get(resource, resource)


def scarcest_first(resources: Iterable[str]) -> list[str]:
    names = set(resources)
    return [name for name in _NOUNS if name in names] + sorted(names.difference(_NOUNS))


def request(numbers: Mapping[str, float], count: int = 1, most: int | None = None) -> str:
    """Such as `2 x 8 GPUs`, with at most `most` resources."""
    names = scarcest_first(numbers)[:most]
    each = amounts.describe_amounts({name: _exact(name, numbers[name]) for name in names})
    return each if count == 1 else f"{count:,} \N{MULTIPLICATION SIGN} {each}"


def duration(seconds: float | None) -> str:
    """In its two largest units."""
    if seconds is None:
        return "\N{EN DASH}"
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 3600 else 1
    return re.sub(r"(?<=[dhm])(?=\d)", " ", format_duration(round(seconds / unit) * unit * SECOND))


def natural(name: str) -> list[str]:
    """A key that sorts gpu-2 before gpu-10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"([0-9]+)", name)]


def _exact(resource: str, value: float) -> int:
    return round(value * (1 if amounts.in_bytes(resource) else amounts.ONE))


def _money(value: float) -> str:
    return f"{value:,.2f}"


def _percent(part: float) -> str:
    return f"{part:.1%}"


def _json(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)


FILTERS: dict[str, Callable[..., Any]] = {
    "number": number,
    "amount": amount,
    "noun": noun,
    "request": request,
    "duration": duration,
    "plural": plural,
    "money": _money,
    "percent": _percent,
    "json": _json,
    "shell": shlex.join,
}
