"""A log as JSON Lines. Each line holds one event's stored bytes as they are, so the chain is kept."""

import codecs
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

import msgspec

from ..projections.audit import START
from .errors import LogError
from .recorder import Row, link

# No event comes near this: a request's body, which holds what is large in one, is far smaller.
_LONGEST_LINE = 64 << 20


class _Line(msgspec.Struct, omit_defaults=True):
    """Only the last line has `is_last`, which tells a whole file from one that was cut short."""

    position: int
    stream: str
    version: int
    topic: str
    state: msgspec.Raw
    hash: str
    is_last: bool = False


_DECODER = msgspec.json.Decoder(_Line)


def write_lines(rows: Iterable[Row], last: int, file: IO[bytes]) -> None:
    for position, stream, version, topic, state, row_hash in rows:
        line = _Line(position, stream, version, topic, msgspec.Raw(state), row_hash.hex(), position == last)
        file.write(msgspec.json.encode(line) + b"\n")


def read_lines(file: IO[bytes], name: str) -> Iterator[Row]:
    """Leaves the checking of the chain to the caller."""
    previous, is_whole, number = START.hash, False, 0
    while text := file.readline(_LONGEST_LINE):
        number += 1
        if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise LogError(f"{name} is in UTF-16. Save it as UTF-8, or export straight to a file.")
        if not (text := text.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\n\x1a")):
            continue
        try:
            line = _DECODER.decode(text)
            fields = line.position, line.stream, line.version, line.topic
            row = Row(*fields, bytes(line.state), bytes.fromhex(line.hash))
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise LogError(
                f"{name}, line {number}: this is not an event from `tenure export`: {error}."
            ) from None
        if link(previous, *fields, row.state) != row.hash:
            row = _as_stored(row)
        previous, is_whole = row.hash, line.is_last
        yield row
    if previous == START.hash:
        raise LogError(f"{name} holds no events.")
    if not is_whole:
        raise LogError(
            f"{name} was cut short: it ends at line {number}, before the last event of the export."
        )


def _as_stored(row: Row) -> Row:
    """Undoes the spaces and escapes of a tool that wrote the JSON again. The hash shows whether it has."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        return row._replace(state=msgspec.json.encode(msgspec.json.decode(row.state)))
    return row
