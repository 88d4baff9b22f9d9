"""What a file may write more briefly than the API takes it, written out in full."""

import re
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

from ...domain import limits
from ...domain.calendar import make_repeat
from ...domain.constraints import parse_constraint
from ...domain.errors import Refusal
from ...domain.times import format_duration
from ..schemas.common import Body, ConstraintBody
from ..schemas.reservations import ReservationBody
from .document import Entry, Fault
from .ranges import expand_ranges

# YAML lets a space precede the offset, and lets its hour be one digit.
_YAML_OFFSET = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)? *(?:(Z)|([+-])([0-9]{1,2})(?::?([0-9]{2}))?)$")


def write_out(entry: Entry, schema: type[Body], path: str) -> Entry:
    if schema is ConstraintBody and isinstance(entry.value, str):
        constraint = parse_constraint(entry.value, path)
        fields = {
            "attribute": constraint.attribute,
            "operator": constraint.operator,
            "value": constraint.value,
        }
        given = {key: Entry(text, entry.line) for key, text in fields.items() if text is not None}
        return Entry(given, entry.line)
    if schema is ReservationBody and isinstance(entry.value, dict):
        return Entry(_reservation(dict(entry.value), path), entry.line)
    return entry


def _reservation(fields: dict[str, Entry], path: str) -> dict[str, Entry]:
    if (nodes := fields.get("nodes")) and not nodes.is_null and not isinstance(nodes.value, dict):
        fields["nodes"] = _node_names(nodes, f"{path}.nodes")
    if (repeat := fields.get("repeat")) and _text(repeat):
        repeat = fields["repeat"] = Entry({"every": repeat}, repeat.line)
    if repeat and isinstance(repeat.value, dict):
        repeat = fields["repeat"] = Entry(_repeat(dict(repeat.value), f"{path}.repeat"), repeat.line)
    if (start := fields.get("start")) and (text := _text(start)):
        zone = _text(repeat.value.get("zone")) if repeat and isinstance(repeat.value, dict) else None
        fields["start"] = Entry(_rfc_3339(text, zone), start.line)
    return fields


def _repeat(fields: dict[str, Entry], path: str) -> dict[str, Entry]:
    """`day` and `week` become what they stand for: so many days by the clocks of a zone."""
    if (every := fields.get("every")) and (text := _text(every)):
        try:
            repeat = make_repeat(text, _text(fields.get("zone")), path)
        except Refusal as refusal:
            is_of_zone = refusal.facts.get("field") == f"{path}.zone"
            raise Fault((fields["zone"] if is_of_zone else every).line, refusal.detail) from None
        fields["every"] = Entry(format_duration(repeat.every), every.line)
        if repeat.zone:
            fields["zone"] = Entry(repeat.zone, every.line)
    return fields


def _node_names(nodes: Entry, path: str) -> Entry:
    names: list[Entry] = []
    for item in nodes.value if isinstance(nodes.value, list) else [nodes]:
        try:
            text = _text(item)
            names += [Entry(name, item.line) for name in expand_ranges(text, path)] if text else [item]
        except Refusal as refusal:
            raise Fault(item.line, refusal.detail) from None
        if len(names) > limits.GANG_SIZE:
            raise Fault(item.line, f"{path} names too many nodes. The limit is {limits.GANG_SIZE:,}.")
    return Entry(names, nodes.line)


def _rfc_3339(text: str, zone: str | None) -> str:
    """A time with no offset is read in the zone in which it repeats. What cannot be read is left as it is."""
    with suppress(ValueError, KeyError, OSError):
        moment = datetime.fromisoformat(_YAML_OFFSET.sub(_whole_offset, text.strip().upper()))
        if moment.tzinfo is None and zone:
            moment = moment.replace(tzinfo=ZoneInfo(zone))
        if moment.tzinfo:
            return moment.isoformat()
    return text


def _whole_offset(match: re.Match[str]) -> str:
    fraction, utc, sign, hours, minutes = match.groups("")
    return fraction + (utc or f"{sign}{hours:0>2}:{minutes or '00'}")


def _text(entry: Entry | None) -> str | None:
    return entry.value if entry and not entry.is_null and isinstance(entry.value, str) else None
