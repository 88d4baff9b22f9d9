"""The lines of a text file, however it was compressed or encoded, within bounds."""

import codecs
import gzip
import io
import string
import unicodedata
import zlib
from collections.abc import Generator
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from ..domain.errors import Invalid
from .trace import no_trace

# A line's number, from 1, and its text.
Line = tuple[int, str]

LINE_CHARACTERS = 1 << 20
MOST_LINES = 30_000_000
# Real traces shrink about tenfold. A gzip bomb shrinks a thousandfold.
MOST_EXPANSION = 200
_EXPANSION_ALLOWANCE = 1 << 21

_GZIP = b"\x1f\x8b"
_OTHER_PACKINGS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zX": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
# What a row of empty cells is made of, and the end-of-file mark of DOS.
_FILLER = string.whitespace + ',;|"\x1a'


class _Metered(io.RawIOBase):
    """Counts the bytes that are read, which a pipe cannot tell."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._file.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self.bytes_read += len(chunk)
        return len(chunk)


def read_lines(path: Path) -> Generator[Line]:
    """Each line without its ending, except those that are blank or a Markdown fence."""
    number = characters = 0
    try:
        with path.open("rb") as file, _as_text(path, metered := _Metered(file)) as text:
            for number in count(1):
                if not (line := text.readline(LINE_CHARACTERS + 1)):
                    return
                characters += len(line)
                if len(line) > LINE_CHARACTERS:
                    raise no_trace(path, number, f"The line has over {LINE_CHARACTERS:,} characters.")
                if characters > _EXPANSION_ALLOWANCE + MOST_EXPANSION * metered.bytes_read:
                    detail = f"The file unpacks to over {MOST_EXPANSION} times its size, which no trace does."
                    raise no_trace(path, number, detail)
                if number > MOST_LINES:
                    raise no_trace(path, number, f"There are over {MOST_LINES:,} lines. Split the trace.")
                if not line.isascii():
                    line = _mend(line)
                if line.strip(_FILLER) and not line.startswith("```"):
                    yield number, line.rstrip("\n\x1a")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise no_trace(path, number or 1, "The gzip data is damaged or cut short. Copy it again.") from None
    except OSError as error:
        raise Invalid("invalid_trace", f"Cannot read {path}: {error.strerror}.") from None


def _as_text(path: Path, raw: _Metered) -> io.TextIOWrapper:
    stream = io.BufferedReader(raw)
    if stream.peek(2).startswith(_GZIP):
        stream = gzip.GzipFile(fileobj=stream)
    start = stream.peek(4)[:4]
    if packing := _OTHER_PACKINGS.get(start):
        raise no_trace(path, 1, f"The file is {packing}. Give the trace as plain text or gzip.")
    encoding = _guess_encoding(start)
    return io.TextIOWrapper(stream, encoding, "surrogateescape" if encoding == "utf-8" else "replace")


def _guess_encoding(start: bytes) -> str:
    """A byte-order mark is left in the text, since files that were joined have more of them."""
    if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32-le" if start[0] else "utf-32-be"
    if start.startswith(codecs.BOM_UTF16_BE) or start[:1] == b"\0":
        return "utf-16-be"
    if start.startswith(codecs.BOM_UTF16_LE) or start[1:2] == b"\0":
        return "utf-16-le"
    return "utf-8"


def _mend(line: str) -> str:
    try:
        line.encode()
    except UnicodeEncodeError:
        # Not UTF-8, so most likely what Windows calls ANSI.
        line = line.encode(errors="surrogateescape").decode("cp1252", "replace")
    return unicodedata.normalize("NFKC", line).replace("\ufeff", "").replace("\u2212", "-")
