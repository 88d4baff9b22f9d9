"""Reads one value of a file as the type that its schema asks for."""

import math
import re
from typing import Any, Literal, get_args, get_origin

from ...domain import times
from ...domain.errors import bad_value, suggest
from ...domain.money import parse_money
from ...domain.text import check_text
from ..schemas.cloud import Money
from ..schemas.common import Duration, Number, Time

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[+-]?[0-9]{1,18}(?:\.0*)?")


def convert_scalar(text: str, hint: Any, path: str) -> object:
    word = text.strip().lower()
    if hint == Duration:
        times.parse_duration(text, path)
    elif hint == Money:
        parse_money(text, path)
    elif hint == Time:
        times.parse_instant(text, path)
    elif hint is bool:
        if word not in _BOOLEANS:
            raise bad_value(path, text, "is neither true nor false.")
        return _BOOLEANS[word]
    elif hint is int or hint is float or hint == Number:
        return _number(text.strip(), path, whole=hint is int)
    elif get_origin(hint) is Literal:
        choices = get_args(hint)
        if word not in choices:
            raise bad_value(path, text, f"is not one of {', '.join(choices)}.{suggest(word, choices)}")
        return word
    return check_text(text, path)


def _number(text: str, path: str, *, whole: bool) -> int | float:
    if _INTEGER.fullmatch(text):
        return int(text.partition(".")[0])
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if whole or not math.isfinite(number):
        raise bad_value(
            path, text, "is not a whole number." if whole else "is not a number, such as 2 or 1.5."
        )
    return number
