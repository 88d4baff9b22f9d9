"""Checks on the names and the free text that users supply."""

import re
from collections.abc import Mapping, Sized
from fractions import Fraction
from typing import Annotated

from . import limits
from .errors import Invalid, bad_value

# Text that is stored in the log, and never shown.
Secret = Annotated[str, "secret"]

# The variables that hold Tenure's own secrets, which never reach a job.
TOKEN_VARIABLES = ("TENURE_TOKEN", "TENURE_ADMIN_TOKEN")

_NAME = re.compile(r"\w[\w.@+-]*")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def check_name(name: str, field: str) -> str:
    """A name that is safe as one segment of a URL path."""
    check_text(name, field, limits.NAME_CHARACTERS)
    if not _NAME.fullmatch(name):
        mend = "is not a name. Use letters, digits and . _ - @ +, and start with a letter or a digit."
        raise bad_value(field, name, mend)
    return name


def check_word(word: str, field: str) -> str:
    """A user name or a key: looser than a name, since these come from other systems."""
    check_text(word, field, limits.NAME_CHARACTERS)
    if not word or word != word.strip() or not word.isprintable():
        raise bad_value(field, word, "must be printable text, not empty and with no space at either end.")
    return word


def check_text(text: str, field: str, longest: int = limits.TEXT_CHARACTERS) -> str:
    if len(text) > longest:
        raise bad_value(field, text, f"has {len(text):,} characters. Shorten it to {longest:,}.")
    if _UNSTORABLE.search(text):
        raise bad_value(field, text, "holds a NUL byte or invalid Unicode. Remove it.")
    return text


def check_texts(texts: Mapping[str, str], field: str) -> dict[str, str]:
    check_size(texts, field, limits.MAP_ENTRIES)
    return {check_word(key, field): check_text(text, f"{field}.{key}") for key, text in texts.items()}


def check_size(items: Sized, field: str, most: int) -> None:
    if len(items) > most:
        detail = f"{field} has {len(items):,} entries. The limit is {most:,}."
        raise Invalid("too_many", detail, {"field": field, "limit": most})


def check_range(number: int, field: str, least: int, most: int) -> int:
    if not least <= number <= most:
        raise bad_value(field, number, f"is out of range. Give a whole number from {least:,} to {most:,}.")
    return number


def exact_number(text: str) -> int | Fraction:
    """Most are whole, and a fraction takes thirty times as long to read."""
    return int(text) if text.isdigit() else Fraction(text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
