"""From JSON and query strings to schema types, with errors that name the field, the value and the mend."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from ..domain import limits
from ..domain.errors import Invalid, bad_value, quote, suggest
from ..domain.text import check_text

Schema = TypeVar("Schema")

_ERROR = re.compile(r"(?P<fault>.*?)(?: - at `(?:key` in `)?\$(?P<path>.*)`)?", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
_FIELD = re.compile(r"Object (contains unknown|missing required) field `(.*)`", re.DOTALL)
_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}
_SCALARS: dict[type, type] = {inspect.IntType: int, inspect.FloatType: float, inspect.StrType: str}


class Malformed(Invalid):
    pass


class TooLarge(Invalid):
    pass


def parse_json(data: bytes) -> Any:
    try:
        document = msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"))
        if data.count(b"[") + data.count(b"{") > limits.NESTING:
            _descend(document, limits.NESTING)
        return document
    except RecursionError:
        detail = f"The body is nested more than {limits.NESTING} levels deep. No field needs that."
        raise Malformed("malformed_json", detail) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if not data.strip():
            raise Malformed("malformed_json", "The body is empty. Send a JSON object.") from None
        if number := re.search(
            rb'"([^"\\]{1,100})"\s*:\s*(-?(?:NaN|Infinity|\d[\d.]{0,30}[eE]\+?\d{3,9}))', data
        ):
            field, value = (part.decode(errors="replace") for part in number.groups())
            raise bad_value(field, value, "is not a finite number. Give an ordinary one.") from None
        raise Malformed("malformed_json", f"The body is not valid JSON: {error}.") from None


def convert(document: Any, schema: type[Schema], *, from_text: bool = False) -> Schema:
    try:
        return msgspec.convert(document, schema, strict=not from_text)
    except msgspec.ValidationError as error:
        raise _explain(str(error), document, schema) from None


def convert_query(pairs: Iterable[tuple[str, str]], schema: type[Schema]) -> Schema:
    document: dict[str, Any] = {}
    for name, text in pairs:
        check_text(text, check_text(name, "query"))
        if name in _list_fields(schema):
            document.setdefault(name, []).append(text)
        elif document.setdefault(name, text) != text:
            raise bad_value(name, text, "is a second value for this parameter. Give one.")
    return convert(document, schema, from_text=True)


def merge_patch(target: Any, patch: Any, depth: int = 0) -> Any:
    """RFC 7386. No schema nests deeply, so anything deeper is left for `convert` to refuse."""
    if not isinstance(patch, dict) or depth > 8:
        return cast(Any, patch)
    merged = dict(cast(dict[str, Any], target)) if isinstance(target, dict) else {}
    for key, value in cast(dict[str, Any], patch).items():
        # The target has every field of its schema, so a null for another stays, to be refused as unknown.
        if value is None and (depth or key in merged):
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value, depth + 1)
    return merged


def _descend(value: Any, levels: int) -> None:
    """What only just fits the decoder's stack would overflow that of whatever walks it next."""
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in cast(Iterable[Any], value.values() if isinstance(value, dict) else value):
            _descend(item, levels - 1)


@cache
def _list_fields(schema: type) -> set[str]:
    return {
        field.name
        for field in _fields(inspect.type_info(schema))
        if isinstance(_bare(field.type), inspect.ListType)
    }


def _explain(message: str, document: Any, schema: type) -> Invalid:
    """msgspec gives a path with no dictionary keys and no value, so both are looked up here."""
    match = _ERROR.fullmatch(message)
    assert match is not None
    fault, path, value, kind = match["fault"], "", document, inspect.type_info(schema)
    for name, index in _STEP.findall(match["path"] or ""):
        kind = _bare(kind)
        if name:
            kind = next(field.type for field in _fields(kind) if field.encode_name == name)
            path, value = f"{path}.{name}", value[name]
        elif isinstance(kind, inspect.DictType):
            kind = kind.value_type
            key = next((key for key, item in value.items() if not _fits(item, kind)), next(iter(value)))
            path, value = f"{path}.{key}", value[key]
        elif isinstance(kind, inspect.ListType):
            kind, path, value = kind.item_type, f"{path}[{index}]", value[int(index)]
    if named := _FIELD.fullmatch(fault):
        field = f"{path}.{named[2]}".lstrip(".")[:200]
        if named[1] == "missing required":
            return Invalid("missing_field", f"{field} is required. Add it.", {"field": field})
        known = [field.encode_name for field in _fields(kind)]
        hint = suggest(named[2], known) or (f" Known: {', '.join(known)}." if known else " Leave it out.")
        return Invalid("unknown_field", f"{quote(field)} is not a known field.{hint}", {"field": field})
    return bad_value(path.lstrip(".")[:200] or "body", value, _mend(fault, value, _bare(kind)))


def _mend(fault: str, value: Any, kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        choices = list(map(str, kind.values))
        return f"is not one of {', '.join(choices)}.{suggest(str(value), choices)}"
    if isinstance(kind, inspect.IntType) and kind.le is not None:
        return f"is not a whole number from {kind.ge:,} to {kind.le:,}."
    if expected := re.match(r"Expected `([^`]*)`, got", fault):
        words = [_WORDS[name] for name in expected[1].split(" | ") if name in _WORDS]
        if _WORDS["float"] in words and _WORDS["int"] in words:
            words.remove(_WORDS["int"])
        return f"is of the wrong type. Give {' or '.join(words)}."
    return f"is not valid: {fault}."


def _bare(kind: inspect.Type) -> inspect.Type:
    """A type without its annotations and its None."""
    if isinstance(kind, inspect.Metadata):
        return _bare(kind.type)
    if isinstance(kind, inspect.UnionType):
        members = [member for member in kind.types if not isinstance(member, inspect.NoneType)]
        return _bare(members[0]) if len(members) == 1 else kind
    return kind


def _fields(kind: inspect.Type) -> tuple[inspect.Field, ...]:
    kind = _bare(kind)
    members = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return next((one.fields for one in members if isinstance(one, inspect.StructType)), ())


def _fits(value: Any, kind: inspect.Type) -> bool:
    kind = _bare(kind)
    if isinstance(kind, inspect.UnionType):
        return any(_fits(value, member) for member in kind.types)
    if not isinstance(kind, inspect.StructType):
        return type(value) is _SCALARS.get(type(kind))
    try:
        msgspec.convert(value, kind.cls)
    except msgspec.ValidationError:
        return False
    return True
