"""Checks a provider's options for a driver. No message repeats a value, since a bad one may be a secret."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from importlib.util import find_spec

from .secrecy import holds_credential, names_credential

_LONGEST_VALUE = 4096


def unknown(kind: str, name: str, known: Collection[str]) -> str:
    nearest = get_close_matches(name[:100].lower(), known, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f"The {kind}s are: {', '.join(sorted(known))}." if known else f"There are no {kind}s."
    return f"There is no {kind} {name[:100]!r}.{hint} {listing}"


def require_extra(extra: str, module: str) -> None:
    """Does not import the SDK, which is slow to load."""
    if find_spec(module) is None:
        raise ValueError(f"The {extra} driver needs its SDK. Install Tenure with the extra: tenure[{extra}].")


class Options:
    """Raises `ValueError`. An option that is blank counts as not given."""

    def __init__(self, given: Mapping[str, str], known: Collection[str]) -> None:
        for name, value in given.items():
            if len(value) > _LONGEST_VALUE:
                raise ValueError(f"The option {name[:100]!r} is longer than {_LONGEST_VALUE} characters.")
            if names_credential(name) or holds_credential(value):
                raise ValueError(
                    f"The option {name[:100]!r} looks like a credential, and options are stored in the log. "
                    "Give credentials to the server through the SDK's own files or environment variables."
                )
            if name not in known:
                raise ValueError(unknown("option", name, known))
        self._given = {name: value.strip() for name, value in given.items() if value.strip()}

    def optional(self, name: str, pattern: str = ".+", expected: str = "one line of text") -> str | None:
        value = self._given.get(name)
        if value is not None and not re.fullmatch(pattern, value):
            raise ValueError(f"The option {name!r} must be {expected}.")
        return value

    def required(self, name: str, pattern: str, expected: str) -> str:
        if (value := self.optional(name, pattern, expected)) is None:
            raise ValueError(f"The option {name!r} is required: {expected}.")
        return value

    def items(self, name: str, pattern: str = ".+", expected: str = "names") -> list[str]:
        items = [item for part in re.split(r"[,\n]", self._given.get(name, "")) if (item := part.strip())]
        if not all(re.fullmatch(pattern, item) for item in items):
            raise ValueError(f"The option {name!r} must be {expected}, separated by commas.")
        return items

    def gibibytes(self, name: str) -> int | None:
        size = self.optional(
            name, r"(?i)[1-9][0-9]{0,4} ?(G|Gi|GB|GiB)?", "a whole number of GiB, such as 200"
        )
        return None if size is None else int(size.lower().rstrip("gib "))

    def tags(self, name: str) -> dict[str, str]:
        tags: dict[str, str] = {}
        for pair in self.items(name, r"[^=]{1,128}=.{0,255}", "pairs such as team=vision"):
            key, _, value = map(str.strip, pair.partition("="))
            if key.lower().startswith(("tenure:", "aws:")):
                raise ValueError(f"In the option {name!r}, tags that begin 'tenure:' or 'aws:' are reserved.")
            if key in tags:
                raise ValueError(f"The option {name!r} gives the tag {key!r} twice.")
            tags[key] = value
        return tags
