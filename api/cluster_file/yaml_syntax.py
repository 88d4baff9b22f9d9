"""YAML, and JSON as a part of it.

The document is built from the parser's events rather than loaded, since loading turns `no` into False and
`01:30:00` into 5400, forgets lines, and lets the last of two equal keys win.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from ...domain import limits
from ...domain.errors import quote
from .document import DEEPEST, TOO_DEEP, Entry, Fault, add_once

_NULLS = ("", "~", "null", "Null", "NULL")
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(?:str|int|float|bool|null|map|seq|merge|timestamp)")
_SURROGATE_PAIR = re.compile(r"\\\\|(\\ud[89ab]\w\w\\ud[c-f]\w\w)", re.IGNORECASE)
_COMMENT_LINE = re.compile(r"^ *//.*", re.MULTILINE)
# What a value is taken to cost beyond its text, so that many empty ones add up too.
_VALUE_BYTES = 16


def parse_json(text: str) -> Entry:
    # JSON spells a character beyond the first plane as two escapes, which YAML does not join.
    def join(match: re.Match[str]) -> str:
        try:
            return json.loads(f'"{match[1]}"') if match[1] else match[0]
        except ValueError:
            return match[0]

    return parse_yaml(_SURROGATE_PAIR.sub(join, _COMMENT_LINE.sub("", text.replace("\t", " "))))


def parse_yaml(text: str) -> Entry:
    library: Any = yaml
    try:
        return _Builder(library.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(error, text.split("\n")) from None
    except yaml.YAMLError as error:
        raise Fault(1, f"This is not valid YAML: {str(error).splitlines()[0]}.") from None


def _syntax_fault(error: yaml.MarkedYAMLError, lines: list[str]) -> Fault:
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if re.match(r" *\t", lines[line - 1]):
        return Fault(line, "This line is indented with a tab. Use spaces.")
    context = (
        f" {error.context} that starts on line {error.context_mark.line + 1}" if error.context_mark else ""
    )
    return Fault(line, f"Bad syntax: {error.problem}{context}. Check the indentation, brackets and quotes.")


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Entry, int]] = {}
        self._expanded_bytes = 0

    def document(self) -> Entry:
        found = Entry("", 1, is_null=True)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                entry = self._entry(next(self._events), 0)
                if not entry.is_null and not found.is_null:
                    raise Fault(
                        entry.line, "A second document starts here. Remove the `---` and join the two."
                    )
                found = found if entry.is_null else entry
        return found

    def _entry(self, event: Any, depth: int) -> Entry:
        line: int = event.start_mark.line + 1
        if depth > DEEPEST:
            raise Fault(line, TOO_DEEP)
        kind: object = event.__class__
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, line)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            raise Fault(line, f"The tag {quote(event.tag)} means nothing here. Remove it, or quote the text.")
        bytes_before = self._expanded_bytes
        self._grow(_VALUE_BYTES, line)
        if kind is yaml.ScalarEvent:
            self._grow(len(event.value), line)
            entry = Entry(event.value, line, is_null=not event.style and event.value in _NULLS)
        elif kind is yaml.SequenceStartEvent:
            entry = Entry(list(self._children(depth)), line)
        else:
            entry = Entry(self._mapping(depth), line)
        if event.anchor:
            self._anchors[event.anchor] = (entry, self._expanded_bytes - bytes_before)
        return entry

    def _alias(self, anchor: str, line: int) -> Entry:
        if anchor not in self._anchors:
            raise Fault(line, f"The alias *{anchor} has no finished anchor above it. Define &{anchor} first.")
        entry, size = self._anchors[anchor]
        self._grow(size, line)
        return replace(entry, line=line)

    def _children(self, depth: int) -> Iterator[Entry]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._entry(event, depth + 1)

    def _mapping(self, depth: int) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        children = self._children(depth)
        for key in children:
            if not isinstance(key.value, str):
                raise Fault(key.line, "A key must be text. Quote it if it holds brackets.")
            value = next(children)
            add_once(entries, key.value, Entry(value.value, key.line, value.is_null))
        if merge := entries.pop("<<", None):
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise Fault(
                        merge.line, "`<<` takes a mapping, or a list of them, such as `<<: *defaults`."
                    )
                for name, entry in source.value.items():
                    entries.setdefault(name, entry)
        return entries

    def _grow(self, size: int, line: int) -> None:
        self._expanded_bytes += size
        if self._expanded_bytes > limits.CLUSTER_BYTES:
            most = f"{limits.CLUSTER_BYTES >> 20}MiB"
            raise Fault(line, f"The file is too large: with its aliases written out, it passes {most} here.")
