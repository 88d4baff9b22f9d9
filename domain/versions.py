"""Version numbers, and ranges of them such as `>= 1.2, < 2`."""

import re
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne
from typing import NamedTuple

_LONGEST = 256
_NUMBERS = r"[vV]?([0-9]{1,19}(?:\.[0-9]{1,19})*)"
_LABELS = r"[0-9A-Za-z_~-]+(?:\.[0-9A-Za-z_~-]+)*"
# Versions in the wild leave out the hyphen that SemVer demands before a prerelease: 1.0beta1.
_LOOSE = re.compile(rf"{_NUMBERS}(?:(?:-|(?=[A-Za-z~]))({_LABELS}))?(?:\+{_LABELS})?")
_STRICT = re.compile(rf"{_NUMBERS}(?:-({_LABELS}))?(?:\+{_LABELS})?")
_SIGN = re.compile(r"(~>|[<>!=]=|[<>=]|)")
_COMPARISONS = {"": eq, "=": eq, "==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}


class Version(NamedTuple):
    """Laid out so that the order of tuples is SemVer's order of precedence."""

    numbers: tuple[int, ...]  # with no zeros at the end, so that 1.2 equals 1.2.0
    is_release: bool
    labels: tuple[tuple[bool, int, str], ...]  # of a prerelease: numbers sort before words

    def leading(self, count: int) -> tuple[int, ...]:
        return (self.numbers + (0,) * count)[:count]


class Bound(NamedTuple):
    sign: str
    version: Version
    numbers_written: int

    def admits(self, version: Version, semver: bool) -> bool:
        is_ordering = self.sign not in ("", "=", "==", "!=")
        if is_ordering and not semver and not self._speaks_of(version):
            return False
        if self.sign == "~>":
            fixed = self.numbers_written - 1
            return version >= self.version and version.leading(fixed) == self.version.leading(fixed)
        return _COMPARISONS[self.sign](version, self.version)

    def _speaks_of(self, version: Version) -> bool:
        """A prerelease counts only for someone who named a prerelease of the same numbers."""
        if version.is_release:
            return self.version.is_release or self.sign != "~>"
        return not self.version.is_release and version.numbers == self.version.numbers


def is_in_range(text: str, range_text: str, *, semver: bool) -> bool:
    """False if either cannot be read."""
    version, bounds = parse_version(text), parse_range(range_text, semver=semver)
    if version is None or bounds is None:
        return False
    return all(bound.admits(version, semver) for bound in bounds)


@lru_cache(maxsize=1024)
def parse_version(text: str) -> Version | None:
    match = _match(_LOOSE, text)
    return _to_version(match) if match else None


@lru_cache(maxsize=256)
def parse_range(text: str, *, semver: bool) -> tuple[Bound, ...] | None:
    """Comparisons between commas, all of which must hold. SemVer has no `~>`."""
    bounds: list[Bound] = []
    for clause in map(str.strip, text.split(",")):
        _, sign, rest = _SIGN.split(clause, maxsplit=1)
        match = _match(_STRICT if semver else _LOOSE, rest)
        if match is None or (semver and sign == "~>"):
            return None
        bounds.append(Bound(sign, _to_version(match), match[1].count(".") + 1))
    return tuple(bounds)


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    text = text.strip()
    return pattern.fullmatch(text) if len(text) <= _LONGEST else None


def _to_version(match: re.Match[str]) -> Version:
    numbers = [int(number) for number in match[1].split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    words = match[2].split(".") if match[2] else ()
    labels = tuple((False, int(word), "") if word.isdigit() else (True, 0, word) for word in words)
    return Version(tuple(numbers), not labels, labels)
