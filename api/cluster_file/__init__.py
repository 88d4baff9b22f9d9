"""Reads a cluster file, in YAML, TOML or JSON, as the `ClusterBody` that it describes."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ...domain import limits
from ...domain.errors import Invalid
from ..schemas.cluster import ClusterBody
from .conversion import convert_document, convert_patch
from .document import Entry, Fault
from .toml_syntax import parse_toml
from .yaml_syntax import parse_json, parse_yaml

Content = TypeVar("Content")

_CODE = "invalid_cluster_file"
_PARSERS = {".yaml": parse_yaml, ".yml": parse_yaml, ".toml": parse_toml, ".json": parse_json}
_TOML_START = re.compile(r"""(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*(?:\[+[ \t]*[\w"']|[\w."'-]+[ \t]*=)""")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_FENCE = re.compile(r"^```\w* *$", re.MULTILINE)
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")


def read_cluster_file(path: Path | str) -> ClusterBody:
    """Raises `Invalid`, naming the file and the line, for anything that it cannot read as meant."""
    return _read(Path(path), lambda document: convert_document(document, ClusterBody))


def read_cluster_patch(path: Path | str) -> dict[str, Any]:
    """Reads such a file as a JSON merge patch: nothing is required, and a null is kept."""
    return _read(Path(path), lambda document: convert_patch(document, ClusterBody))


def _read(path: Path, convert: Callable[[Entry], Content]) -> Content:
    try:
        with path.open("rb") as file:
            content = file.read(limits.CLUSTER_BYTES + 1)
    except OSError as error:
        raise Invalid(_CODE, f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > limits.CLUSTER_BYTES:
        detail = (
            f"{path} is over {limits.CLUSTER_BYTES >> 20}MiB. Shorten it with ranges such as gpu-[01-64]."
        )
        raise Invalid(_CODE, detail)
    try:
        return convert(_parse(_decode(content), path.suffix.lower()))
    except Fault as fault:
        facts: dict[str, object] = {"file": str(path), "line": fault.line}
        raise Invalid(_CODE, f"{path}, line {fault.line}: {fault.detail}", facts) from None


def _parse(text: str, suffix: str) -> Entry:
    parser = _PARSERS.get(suffix) or (parse_toml if _TOML_START.match(text) else parse_yaml)
    return parser(text)


def _decode(content: bytes) -> str:
    encoding = _guess_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Fault(line, "This is not text in a known encoding. Save the file as UTF-8.") from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise Fault(line, f"There is a control character, {control[0]!r}. A cluster file is plain text.")
    # Text pasted from a web page often brings no-break spaces, or its Markdown fence.
    return _FENCE.sub("", text.replace("\xa0", " "))


def _guess_encoding(content: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    if b"\0" in content[:2]:
        return "utf-16-le" if content[0] else "utf-16-be"
    try:
        content.decode()
    except UnicodeDecodeError:
        # One bad byte among good UTF-8 is damage. With no UTF-8 at all, it is what Windows calls ANSI.
        return "cp1252" if content.decode(errors="ignore").isascii() else "utf-8"
    return "utf-8"
