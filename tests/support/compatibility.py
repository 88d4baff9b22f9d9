"""What a later release may not change: the stored shape of events, and what the API promises."""

import json
import re
from pathlib import Path

import msgspec

from tenure.api.openapi import document
from tenure.api.routes.catalog import ROUTES
from tenure.domain.catalog import EVENTS
from tenure.service.mapper import _Stored, split_topic

BASELINES = Path(__file__).parents[1] / "compatibility" / "baselines"

_PROSE = ("title", "description", "summary")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_KINDS = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


def baseline(name):
    return json.loads((BASELINES / name).read_text())


def api_document():
    return msgspec.json.decode(msgspec.json.encode(document(ROUTES)))


def event_shapes(events=EVENTS):
    """The JSON schema of each topic, and of the envelope that all are stored in."""
    types = {"envelope": _Stored[dict], **dict(sorted(events.items()))}
    schemas, definitions = msgspec.json.schema_components(types.values())
    shapes = {"topics": dict(zip(types, schemas, strict=True)), "$defs": definitions}
    return msgspec.json.decode(msgspec.json.encode(shapes))


def without_prose(value):
    """Fields may be named like prose, but those hold schemas and not text."""
    if isinstance(value, dict):
        return {
            key: without_prose(item)
            for key, item in value.items()
            if not (key in _PROSE and isinstance(item, str) and not item.startswith("Roles:"))
        }
    return [*map(without_prose, value)] if isinstance(value, list) else value


def event_breaks(old, new, upcasters):
    comparison = _Comparison(old, new, is_read=True)
    for topic, schema in old["topics"].items():
        if topic in new["topics"]:
            yield from comparison.breaks(schema, new["topics"][topic], topic)
    for topic in [*old["topics"], *upcasters]:
        while topic in upcasters and topic not in new["topics"]:
            name, version = split_topic(topic)
            topic = f"{name}.v{version + 1}"
        if topic not in new["topics"]:
            yield f"{topic} has neither an event nor an upcaster"


def api_breaks(old, new):
    requests, replies = _Comparison(old, new, is_read=True), _Comparison(old, new, is_read=False)
    for path, methods in old["paths"].items():
        for method, before in methods.items():
            line, after = f"{method.upper()} {path}", new["paths"].get(path, {}).get(method)
            if after is None:
                yield f"{line} is gone"
                continue
            if roles_of(old, before) - roles_of(new, after):
                yield f"{line} lets fewer roles in"
            if before.get("operationId", after.get("operationId")) != after.get("operationId"):
                yield f"{line} has another operationId"
            yield from requests.breaks(_parameters(before), _parameters(after), f"{line} parameters")
            bodies = before.get("requestBody", {}), after.get("requestBody", {})
            if bodies[1].get("required") and not bodies[0].get("required"):
                yield f"{line} now needs a body"
            yield from requests.content_breaks(*bodies, f"{line} body")
            for status, reply in before["responses"].items():
                if status not in after["responses"]:
                    yield f"{line} reply {status} is gone"
                else:
                    yield from replies.content_breaks(reply, after["responses"][status], f"{line} reply")


def roles_of(document, operation):
    """None stands for a caller with no token."""
    if not operation.get("security", document["security"]):
        return {None, "admin", "auditor", "member", "node"}
    named = re.search(r"Roles: (.*?)\.", operation.get("description", ""))
    return set(named[1].split(", ")) if named else set()


def _parameters(operation):
    named = {f"{one['in']}.{one['name']}": one for one in operation.get("parameters", ())}
    return {
        "type": "object",
        "properties": {name: one["schema"] for name, one in named.items()},
        "required": [name for name, one in named.items() if one.get("required")],
    }


class _Comparison:
    """What the new release reads may only widen. What it sends may only gain fields and choices."""

    def __init__(self, old_root, new_root, *, is_read):
        self._roots, self._is_read, self._seen = (old_root, new_root), is_read, set()

    def content_breaks(self, old, new, where):
        for media, content in old.get("content", {}).items():
            if media not in new.get("content", {}):
                yield f"{where} as {media} is gone"
            else:
                yield from self.breaks(content["schema"], new["content"][media]["schema"], where)

    def breaks(self, old, new, where):
        if (pair := json.dumps([old, new])) in self._seen:
            return
        if "$ref" in old:
            self._seen.add(pair)
        before, after = dict(_choices(old, self._roots[0])), dict(_choices(new, self._roots[1]))
        if self._is_read and "default" in old and old["default"] != new.get("default", ...):
            yield f"{where} has another default"
        if self._is_read and "any" in after:
            return
        for kind, schema in before.items():
            if kind == "integer" and kind not in after and self._is_read:
                kind = "number"
            if kind in after:
                yield from self._kind_breaks(schema, after[kind], where)
            else:
                yield f"{where} can no longer be {kind}"
        if not self._is_read:
            yield from (f"{where} may now be {kind}" for kind in sorted(after.keys() - before.keys()))

    def _kind_breaks(self, old, new, where):
        if "enum" in new and not ("enum" in old and set(old["enum"]) <= set(new["enum"])):
            yield f"{where} has fewer choices"
        for key in _LOWER_BOUNDS + _UPPER_BOUNDS if self._is_read else ():
            widest = min if key in _LOWER_BOUNDS else max
            if key in new and not (key in old and widest(old[key], new[key]) == new[key]):
                yield f"{where} has a tighter {key}"
        for key in ("pattern", "format", "multipleOf", "contentEncoding"):
            if old.get(key) != new.get(key) and key in (new if self._is_read else old):
                yield f"{where} has another {key}"
        was_needed, is_needed = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(is_needed - was_needed if self._is_read else was_needed - is_needed):
            yield f"{where}.{name} is {'now required' if self._is_read else 'no longer promised'}"
        parts = _parts(new)
        for name, schema in _parts(old).items():
            if name in parts:
                yield from self.breaks(schema, parts[name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
        is_closed = [schema.get("additionalProperties") is False for schema in (old, new)]
        if self._is_read and is_closed == [False, True]:
            yield f"{where} now refuses unknown fields"


def _parts(schema):
    parts = schema.get("properties", {}) | dict(enumerate(schema.get("prefixItems", ())))
    inner = ("items", "additionalProperties", "propertyNames")
    return parts | {f"<{key}>": schema[key] for key in inner if isinstance(schema.get(key), dict)}


def _choices(schema, root):
    """Each kind of JSON value that a schema allows, with what it says of that kind."""
    if "$ref" in schema:
        target = root
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        yield from _choices(target, root)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        for option in options:
            yield from _choices(option, root)
    elif "enum" in schema:
        for kind in {type(value) for value in schema["enum"]}:
            yield _KINDS[kind], {"enum": [value for value in schema["enum"] if type(value) is kind]}
    else:
        # The members of a tagged union are told apart by the field that has one choice.
        fields = schema.get("properties", {})
        tags = [
            fields[name]["enum"]
            for name in ("type", "kind")
            if len(fields.get(name, {}).get("enum", ())) == 1
        ]
        yield f"{schema.get('type', 'any')}{tags or ''}", schema
