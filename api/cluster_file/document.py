"""A file's content in any syntax: text as it was typed, in lists and mappings, with line numbers."""

from dataclasses import dataclass

from ...domain.errors import quote

DEEPEST = 32
TOO_DEEP = f"This is nested more than {DEEPEST} levels deep, which no setting needs."


@dataclass(slots=True)
class Entry:
    """A value is not typed until the schema says what it is. `is_null` marks a blank, `null` or `~`."""

    value: "str | list[Entry] | dict[str, Entry]"
    line: int
    is_null: bool = False


class Fault(Exception):
    def __init__(self, line: int, detail: str) -> None:
        super().__init__(line, detail)
        self.line = line
        self.detail = detail


def add_once(entries: dict[str, Entry], key: str, entry: Entry) -> None:
    if first := entries.get(key):
        raise Fault(entry.line, f"{quote(key)} is given twice; the first is on line {first.line}. Keep one.")
    entries[key] = entry
