"""Amounts of resources as exact integers: bytes of memory and disk, thousandths of everything else."""

import re
from collections.abc import Mapping
from math import ceil
from typing import Annotated

from . import limits
from .errors import bad_value, suggest
from .text import exact_number

Amounts = Annotated[dict[str, int], "amounts"]
Ratio = Annotated[int, "thousandths"]

CPU, MEMORY, GPU, DISK = "cpu", "memory", "gpu", "disk"
INSTANCES = "instances"
BUILT_IN = (CPU, MEMORY, GPU, DISK)
MODEL_PREFIX = "gpu:"
MODEL_ATTRIBUTE = "gpu.model"
ONE = 1000

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,999}(?:\.[0-9]{0,99})?|\.[0-9]{1,99})(?:[eE][+-]?[0-9]{1,3})?)\s*([a-zA-Z]*)"
)
_BYTES_IN = {"b": 1} | {
    prefix + suffix: (1000 if suffix == "b" else 1024) ** power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix in ("", "i", "ib", "b")
}
_NOUNS = {CPU: "CPU", GPU: "GPU", INSTANCES: "instance"}


def in_bytes(resource: str) -> bool:
    return resource in (MEMORY, DISK)


def is_model(resource: str) -> bool:
    return resource.startswith(MODEL_PREFIX)


def parse_amount(resource: str, value: float | str, field: str) -> int:
    """Reads an amount. A number of memory or disk is bytes; as text it needs a unit."""
    example = "8GiB" if in_bytes(resource) else "2, 0.5 or 500m"
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise bad_value(field, value, f"is not an amount. Write it like {example}.")
    number, unit = exact_number(match[1]), match[2]
    if number < 0:
        raise bad_value(field, value, f"is negative. Write it like {example}.")
    if in_bytes(resource):
        if not unit and number and isinstance(value, str):
            raise bad_value(field, value, f"has no unit. Write {match[1]}GiB, {match[1]}MiB or {match[1]}B.")
        if unit and unit.lower() not in _BYTES_IN:
            raise bad_value(field, value, "has an unknown unit. Use B, KiB, MiB, GiB, TiB or kB, MB, GB, TB.")
        if not unit and number.denominator != 1:
            raise bad_value(field, value, f"is not a whole number of bytes. Write it like {example}.")
        amount, most = ceil(number * _BYTES_IN.get(unit.lower(), 1)), limits.BYTES
    else:
        if unit not in ("", "m"):
            raise bad_value(field, value, f"has an unknown unit. Write it like {example}.")
        thousandths = number if unit else number * ONE
        amount, most = round(thousandths), limits.UNITS * ONE
        # The tolerance forgives a client's float arithmetic, such as 0.1 + 0.2.
        if abs(thousandths - amount) * 10**9 > thousandths:
            raise bad_value(field, value, "is finer than a thousandth. Round it to three decimals.")
    if amount > most:
        raise bad_value(field, value, f"is too large. The limit is {format_amount(resource, most)}.")
    return amount


def parse_ratio(value: float, field: str, most: int) -> int:
    """Reads a positive number, such as a share, to a thousandth."""
    if not 0.001 <= value <= most:
        raise bad_value(field, value, f"is out of range. Give a number from 0.001 to {most:,}.")
    return round(value * ONE)


def from_thousandths(thousandths: int) -> int | float:
    return thousandths / ONE if thousandths % ONE else thousandths // ONE


def check_resource(resource: str, field: str, declared: Mapping[str, int]) -> None:
    """Refuses a resource that is neither built in nor declared by a node."""
    if resource in BUILT_IN or resource in declared:
        return
    known = sorted({*BUILT_IN, *declared})
    hint = suggest(resource, known) or f" Known: {', '.join(known[:20])}."
    raise bad_value(field, resource, f"is not a resource that any node declares.{hint}")


def to_number(resource: str, amount: int) -> int | float:
    """An amount in the API's units."""
    return amount if in_bytes(resource) else from_thousandths(amount)


def to_numbers(amounts: Mapping[str, int]) -> dict[str, int | float]:
    return {resource: to_number(resource, amount) for resource, amount in amounts.items()}


def format_amount(resource: str, amount: int) -> str:
    if not in_bytes(resource):
        return f"{to_number(resource, amount):,}"
    for power, prefix in zip(range(5, 0, -1), "PTGMK", strict=True):
        if abs(amount) >= 1024**power:
            return f"{amount / 1024**power:.2f}".rstrip("0").rstrip(".") + f"{prefix}iB"
    return f"{amount}B"


def describe_amount(resource: str, amount: int) -> str:
    """An amount with its noun: `4 GPUs`, `1 A100 GPU`, `8GiB of memory`."""
    noun = f"{resource.removeprefix(MODEL_PREFIX)} GPU" if is_model(resource) else _NOUNS.get(resource)
    if noun is None:
        return f"{format_amount(resource, amount)} of {resource}"
    return f"{format_amount(resource, amount)} {noun}{'' if amount == ONE else 's'}"


def describe_amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(describe_amount(resource, amount) for resource, amount in amounts.items())


def add(total: dict[str, int], amounts: Mapping[str, int], times: int = 1) -> None:
    """Adds in place, and drops what reaches zero so that equal totals compare equal."""
    for resource, amount in amounts.items():
        if result := total.get(resource, 0) + amount * times:
            total[resource] = result
        else:
            total.pop(resource, None)
