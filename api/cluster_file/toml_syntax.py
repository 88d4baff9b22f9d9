"""TOML. `tomllib` gives the values but not their lines, which a light scan of the text supplies."""

import re
import tomllib
from collections import Counter
from datetime import date, time
from typing import cast

from .document import DEEPEST, TOO_DEEP, Entry, Fault

_Path = tuple[str | int, ...]

_KEY_PART = re.compile(r"""[A-Za-z0-9_-]++|"[^"\n]*+"|'[^'\n]*+'""")
_KEY = rf"(?:{_KEY_PART.pattern})(?:[ \t]*\.[ \t]*(?:{_KEY_PART.pattern}))*+"
_HEADER = re.compile(rf"[ \t]*(\[\[?)[ \t]*({_KEY})[ \t]*\]\]?[ \t]*(?:#.*)?$")
_ASSIGNMENT = re.compile(rf"[ \t]*({_KEY})[ \t]*=")
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)")


def parse_toml(text: str) -> Entry:
    lines = _lines_of_keys(text)
    try:
        # Keeping a float's text is what saves an attribute such as 1.10.
        values = tomllib.loads(text, parse_float=lambda number: number.replace("_", ""))
    except RecursionError:
        raise Fault(1, TOO_DEEP) from None
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else text.rstrip().count("\n") + 1
        problem = _POSITION.sub("", str(error))
        repeated = "overwrite" in problem or "twice" in problem or "Duplicate" in problem
        mend = "A key is given twice; keep one." if repeated else 'Text needs quotes, as in memory = "8GiB".'
        raise Fault(line, f"This is not valid TOML: {problem}. {mend}") from None
    return _entry(values, (), 1, lines)


def _entry(value: object, path: _Path, line: int, lines: dict[_Path, int]) -> Entry:
    line = lines.get(path, line)
    if len(path) > DEEPEST:
        raise Fault(line, TOO_DEEP)
    if isinstance(value, dict):
        members = cast(dict[str, object], value).items()
        return Entry({key: _entry(member, (*path, key), line, lines) for key, member in members}, line)
    if isinstance(value, list):
        items = enumerate(cast(list[object], value))
        return Entry([_entry(item, (*path, index), line, lines) for index, item in items], line)
    if isinstance(value, date | time):
        return Entry(value.isoformat(), line)
    return Entry(str(value).lower() if isinstance(value, bool) else str(value), line)


def _lines_of_keys(text: str) -> dict[_Path, int]:
    """Where each table and key first appears. What is written inline takes the line of its key."""
    lines: dict[_Path, int] = {}
    array_lengths: Counter[_Path] = Counter()
    table: _Path = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            table, parts = (), _split(header[2], number)
            for depth, part in enumerate(parts, start=1):
                table += (part,)
                if header[1] == "[[" and depth == len(parts):
                    array_lengths[table] += 1
                if table in array_lengths:
                    table += (array_lengths[table] - 1,)
            path = table
        elif assignment := _ASSIGNMENT.match(line):
            path = (*table, *_split(assignment[1], number))
        else:
            continue
        for length in range(1, len(path) + 1):
            lines.setdefault(path[:length], number)
    return lines


def _split(key: str, line: int) -> list[str]:
    parts = [part.strip("\"'") for part in _KEY_PART.findall(key)]
    if len(parts) > DEEPEST:
        raise Fault(line, TOO_DEEP)
    return parts
