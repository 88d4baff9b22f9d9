"""Settings and event data, which arrive as plain JSON, spelt for people."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from ..domain import amounts
from . import formats

_DURATIONS = ("max_lifetime", "time_limit", "ttl", "grace")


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
        if amounts.in_bytes(key) and not parent.endswith("overcommit"):
            return formats.amount(key, value)
        return formats.duration(value) if key in _DURATIONS else str(value)
    if isinstance(value, list):
        return f"[{', '.join(spell(path, item) for item in cast(list[Any], value))}]"
    if isinstance(value, dict):
        return describe_values(cast(dict[str, Any], value), f"{path}.")
    return str(value)


def describe_values(settings: Mapping[str, Any] | None, prefix: str = "") -> str:
    return " ".join(f"{path}={spell(prefix + path, value)}" for path, value in flatten(settings).items())


def differences(before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> Iterator[str]:
    old, new = flatten(before), flatten(after)
    for path in old | new:
        was, now = old.get(path), new.get(path)
        if was != now:
            spelt = spell(path, was), spell(path, now)
            # Sizes are rounded for people, which can hide a small change.
            yield f"{path}: {' -> '.join(spelt if spelt[0] != spelt[1] else (repr(was), repr(now)))}"
