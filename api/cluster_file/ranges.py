"""Ranges of node names, as Slurm writes them: `gpu-[01-08]`, `rack[1-2]-node[1,3,5-7]`."""

import re
from itertools import product
from math import prod

from ...domain.errors import bad_value
from ...domain.text import check_text

MOST_NAMES = 100_000

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?: *- *([0-9]{1,18}))?")
_PATTERN = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")


def expand_ranges(text: str, field: str) -> list[str]:
    """Reads several patterns, with commas or spaces between them: `gpu-[01,03],cpu-01`."""
    names: list[str] = []
    for pattern in _PATTERN.findall(check_text(text, field)):
        names += expand_range(pattern, field)
        if len(names) > MOST_NAMES:
            raise bad_value(field, text, f"stands for too many names. The limit is {MOST_NAMES:,}.")
    return names


def expand_range(pattern: str, field: str) -> list[str]:
    """The names that a pattern stands for. Each number is as wide as the first of its span."""
    pieces = _BRACKETS.split(check_text(pattern, field))
    if any("[" in text or "]" in text for text in pieces[::2]):
        raise bad_value(field, pattern, "has an unmatched bracket. Write a range like gpu-[01-08].")
    groups = [[_read_span(span, pattern, field) for span in group.split(",")] for group in pieces[1::2]]
    if prod(sum(len(numbers) for numbers, _ in group) for group in groups) > MOST_NAMES:
        raise bad_value(field, pattern, f"stands for too many names. The limit is {MOST_NAMES:,}.")
    choices = [[text] for text in pieces]
    choices[1::2] = [[f"{n:0{width}}" for numbers, width in group for n in numbers] for group in groups]
    return ["".join(parts) for parts in product(*choices)]


def _read_span(text: str, pattern: str, field: str) -> tuple[range, int]:
    match = _SPAN.fullmatch(text.strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise bad_value(field, pattern, "is not a range. Count upwards, like gpu-[01-08] or gpu-[1,3,5-7].")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])
