"""Gives a document's text the types that a wire schema asks for.

It follows the schema, so a section or field that is added there can be written in a file at once.
"""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec

from ...domain import amounts, limits
from ...domain.errors import Invalid, Refusal, quote, suggest
from ...domain.text import check_name
from ..schemas.cluster import NodeBody
from ..schemas.common import Amount, Body, ConstraintBody
from .document import Entry, Fault, add_once
from .ranges import MOST_NAMES, expand_range
from .scalars import convert_scalar
from .shorthand import write_out

Schema = TypeVar("Schema", bound=Body)

# As in Compose and GitLab files, such a top-level key only holds anchors.
_ANCHOR_KEYS = ("x-", ".")
_QUOTAS = (".private", ".shared_limit")


def convert_document(document: Entry, schema: type[Schema]) -> Schema:
    if document.is_null or document.value == {}:
        # Read as a cluster with nothing in it, a file that was cut short would let --prune remove everything.
        raise Fault(document.line, f"The file is empty. Its sections can be: {', '.join(_fields(schema))}.")
    return _struct(_without_anchors(document), schema, "")


def _without_anchors(document: Entry) -> Entry:
    sections = _mapping(document, "The file").items()
    return Entry({name: one for name, one in sections if not name.startswith(_ANCHOR_KEYS)}, document.line)


def _convert(entry: Entry, hint: Any, path: str) -> Any:
    try:
        return _convert_as(entry, hint, path)
    except Refusal as refusal:
        raise Fault(entry.line, refusal.detail) from None


def _convert_as(entry: Entry, hint: Any, path: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and NoneType in arguments:
        rest = tuple(argument for argument in arguments if argument is not NoneType)
        return None if entry.is_null else _convert_as(entry, Union[rest], path)  # noqa: UP007
    if _is_body(hint):
        return _struct(write_out(entry, hint, path), hint, path)
    if origin is list:
        if arguments[0] is ConstraintBody and isinstance(entry.value, str):
            return [_convert(entry, ConstraintBody, path)]
        if not isinstance(entry.value, list):
            raise Fault(entry.line, f"{path} must be a list, such as [a, b].")
        return [_convert(item, arguments[0], path) for item in entry.value]
    if origin is not dict:
        return convert_scalar(_text(entry, path), hint, path)
    if _is_body(arguments[1]):
        return _section(entry, arguments[1], path)
    if arguments[1] == Amount:
        return _amounts(entry, path)
    entries = _flatten(_mapping(entry, path), "", {})
    return {key: _convert(value, arguments[1], f"{path}.{key}") for key, value in entries.items()}


def _is_body(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Body)


@cache
def _fields(schema: type[Body]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(schema)}


def _struct(entry: Entry, schema: type[Schema], path: str) -> Schema:
    fields = _fields(schema)
    values: dict[str, Any] = {}
    for key, value in _mapping(entry, path).items():
        if key not in fields:
            raise Fault(value.line, _describe_unknown(key, list(fields), path))
        if not value.is_null:
            values[fields[key].name] = _convert(value, fields[key].type, f"{path}.{key}" if path else key)
    for key, field in fields.items():
        if field.required and field.name not in values:
            raise Fault(entry.line, f"{path} has no {key}. Add it.")
    return schema(**values)


def _describe_unknown(key: str, known: list[str], path: str) -> str:
    hint = suggest(key, known) or f" Known: {', '.join(known)}."
    return f"{path}: {quote(key)} is not a field.{hint}" if path else f"{quote(key)} is not a section.{hint}"


def _section(
    entry: Entry, schema: type[Body], path: str, convert: Callable[[Entry, Any, str], Any] = _convert
) -> dict[str, Any]:
    """Objects by name. Only a node's name can be a range."""
    bodies: dict[str, Body] = {}
    seen: dict[str, Entry] = {}
    size = 0
    for pattern, item in _named_items(entry, path):
        try:
            names = expand_range(pattern, path) if schema is NodeBody else [pattern]
            for name in names:
                add_once(seen, check_name(name, path), item)
        except Refusal as refusal:
            raise Fault(item.line, refusal.detail) from None
        body: Body = convert(item, schema, f"{path}.{pattern}")
        size += len(names) * (len(pattern) + len(msgspec.json.encode(body)))
        if len(seen) > MOST_NAMES or size > limits.CLUSTER_BYTES:
            most = f"{MOST_NAMES:,} entries or {limits.CLUSTER_BYTES >> 20}MiB"
            raise Fault(item.line, f"{path} is too large: written out, it passes {most} here.")
        bodies.update(dict.fromkeys(names, body))
    return bodies


def _named_items(entry: Entry, path: str) -> list[tuple[str, Entry]]:
    if not isinstance(entry.value, list):
        return list(_mapping(entry, path).items())
    items: list[tuple[str, Entry]] = []
    for item in entry.value:
        settings = {"name": item} if isinstance(item.value, str) else dict(_mapping(item, path))
        if "name" not in settings:
            raise Fault(item.line, f"This item of {path} has no name. Add one.")
        items.append((_text(settings.pop("name"), f"{path}.name"), Entry(settings, item.line)))
    return items


def _amounts(entry: Entry, path: str) -> dict[str, Amount]:
    entries: dict[str, Entry] = {}
    for key, value in _flatten(_mapping(entry, path), "", {}).items():
        add_once(entries, _resource(key), value)
    return {resource: _amount(resource, value, path) for resource, value in entries.items()}


def _resource(key: str) -> str:
    return key.lower() if key.lower() in amounts.BUILT_IN else key


def _amount(resource: str, entry: Entry, path: str) -> Amount:
    field = f"{path}.{resource}"
    text = _text(entry, field).strip()
    if text.lower() in ("unlimited", "-1") and path.endswith(_QUOTAS):
        return "unlimited"
    try:
        amount = amounts.parse_amount(resource, text, field)
    except Invalid as refusal:
        known = resource in amounts.BUILT_IN or amounts.is_model(resource)
        raise Fault(
            entry.line, refusal.detail + ("" if known else suggest(resource, amounts.BUILT_IN))
        ) from None
    return text if amounts.in_bytes(resource) else amounts.to_number(resource, amount)


def _flatten(entries: dict[str, Entry], prefix: str, flat: dict[str, Entry]) -> dict[str, Entry]:
    """TOML reads `gpu.model = "A100"` as a table inside a table, where one key with a dot was meant."""
    for key, entry in entries.items():
        if isinstance(entry.value, dict) and entry.value and len(prefix) <= limits.NAME_CHARACTERS:
            _flatten(entry.value, f"{prefix}{key}.", flat)
        else:
            add_once(flat, prefix + key, entry)
    return flat


def _mapping(entry: Entry, path: str) -> dict[str, Entry]:
    if entry.is_null:
        return {}
    if not isinstance(entry.value, dict):
        found = quote(entry.value) if isinstance(entry.value, str) else "a list"
        raise Fault(entry.line, f"{path} must hold `name: value` pairs, but it is {found}.")
    return entry.value


def _text(entry: Entry, path: str) -> str:
    if not isinstance(entry.value, str):
        raise Fault(entry.line, f"{path} must be one value. Quote it if it is text with brackets or a colon.")
    if entry.is_null and not entry.value:
        raise Fault(entry.line, f"{path} has no value. Give one, after a colon and a space, or remove it.")
    return entry.value


def convert_patch(document: Entry, schema: type[Body]) -> dict[str, Any]:
    """Only what the document gives, as plain values. A null stays, but an empty section says nothing."""
    patch: dict[str, Any] = _patch(_without_anchors(document), schema, "")
    return {name: section for name, section in patch.items() if section}


def _patch(entry: Entry, hint: Any, path: str) -> Any:
    if entry.is_null:
        return None
    if get_origin(hint) in (Union, UnionType):
        hint = next(filter(_is_body, get_args(hint)), hint)
    if _is_body(hint):
        fields, given = _fields(hint), _mapping(write_out(entry, hint, path), path)
        for key, value in given.items():
            if key not in fields:
                raise Fault(value.line, _describe_unknown(key, list(fields), path))
        return {key: _patch(one, fields[key].type, f"{path}.{key}".lstrip(".")) for key, one in given.items()}
    if get_origin(hint) is not dict:
        return msgspec.to_builtins(_convert(entry, hint, path))
    if _is_body(schema := get_args(hint)[1]):
        return _section(entry, schema, path, _patch)
    entries = _flatten(_mapping(entry, path), "", {})
    given = {key: value for key, value in entries.items() if not value.is_null}
    nulls = [key for key in entries if key not in given]
    if schema == Amount:
        nulls = [_resource(key) for key in nulls]
    return dict.fromkeys(nulls) | _convert(Entry(given, entry.line), hint, path)
