"""Settings and event data, which arrive as plain JSON, spelt for people."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, cast

from ..domain import amounts
from ..domain.constraints import Constraint
from . import formats

MARKS = {"create": ("+", "green"), "update": ("~", "yellow"), "remove": ("-", "red")}
_DURATIONS = (
    *("max_lifetime", "time_limit", "default_time_limit", "max_time_limit", "ttl", "grace", "min_run"),
    *("duration", "every", "half_life", "reservation_margin", "max_grace", "max_min_run"),
    *("boot_timeout", "idle_timeout", "retry_after"),
)
_TIMES = ("start", "end", "calendar.start", "deadline", "stop_by", "since", "claim.start")


def flatten(settings: Mapping[str, Any] | None, prefix: str = "") -> dict[str, Any]:
    """Such as `{"private.gpu": 8}`. What is null or empty is left out."""
    flat: dict[str, Any] = {}
    for key, value in (settings or {}).items():
        if isinstance(value, dict):
            flat |= flatten(cast(dict[str, Any], value), f"{prefix}{key}.")
        elif value is not None and value != []:
            flat[prefix + key] = value
    return flat


def spell(path: str, value: Any) -> str:
    parent, _, key = path.rpartition(".")
    if value is None:
        return "none"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        if key == "memory_overhead":
            return formats.amount(amounts.MEMORY, value)
        if amounts.in_bytes(key) and not parent.endswith("overcommit"):
            return formats.amount(key, value)
        return formats.duration(value) if key in _DURATIONS else str(value)
    if isinstance(value, list):
        return f"[{', '.join(spell(path, item) for item in cast(list[Any], value))}]"
    if isinstance(value, dict):
        fields = cast(dict[str, Any], value)
        if key == "constraints":
            return str(Constraint(fields.get("attribute", ""), fields["operator"], fields.get("value")))
        return describe_values(fields, f"{path}.")
    return formats.moment(datetime.fromisoformat(value)) if path in _TIMES else str(value) or '""'


def describe_values(settings: Mapping[str, Any] | None, prefix: str = "") -> str:
    return " ".join(f"{path}={spell(prefix + path, value)}" for path, value in flatten(settings).items())


def differences(before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> Iterator[str]:
    old, new = flatten(before), flatten(after)
    # A queue with no list of projects is open to all, and one with an empty list to none.
    for flat, settings in ((old, before), (new, after)):
        if settings and "urgent" in settings and not settings.get("projects"):
            flat["projects"] = "all" if settings.get("projects") is None else []
    for path in old | new:
        was, now = old.get(path), new.get(path)
        if was != now:
            spelt = spell(path, was), spell(path, now)
            # Sizes are rounded for people, which can hide a small change.
            yield f"{path}: {' -> '.join(spelt if spelt[0] != spelt[1] else (repr(was), repr(now)))}"
