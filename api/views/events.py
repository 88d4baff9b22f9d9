"""Events, with their data in the API's units and without what the caller may not see."""

from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from ...domain.amounts import from_thousandths, to_numbers
from ...domain.errors import bad_value, suggest
from ...domain.events import Event, Record
from ...domain.job_events import JobSubmitted
from ...domain.money import to_currency
from ...domain.text import Secret
from ...domain.times import to_datetime, to_seconds
from ...domain.token import TokenIssued
from ...projections.event_index import TYPE_NAMES, EventFilter
from ...service.mapper import split_topic
from ...service.reader import At, Reader
from ..parsers.history import parse_range, split_words
from ..schemas.audit import EventsQuery
from ..schemas.common import Page
from ..schemas.events import ActorView, CauseView, EventView
from .common import page
from .failures import visible_event
from .projects import quota_numbers
from .viewer import Viewer

_Converter = Callable[[Any], Any]

_TYPES = frozenset(TYPE_NAMES.values())

# The domain's types say their unit in an annotation.
_UNITS: dict[str, _Converter] = {
    "amounts": to_numbers,
    "quota": quota_numbers,
    "thousandths": from_thousandths,
    "money": to_currency,
    "duration": to_seconds,
    "instant": to_datetime,
}


def event_page(query: EventsQuery, reader: Reader, at: At, viewer: Viewer) -> Page[EventView]:
    after, up_to, descending = query.after or 0, reader.position(at), query.order == "desc"
    if descending:
        after, up_to = 0, up_to if query.after is None else min(up_to, query.after - 1)
    since, until = parse_range(query.since, query.until)
    if since is not None:
        after = max(after, reader.log.position_at(since - 1, up_to))
    if until is not None:
        up_to = reader.log.position_at(until - 1, up_to)
    wanted = event_filter(query, viewer)
    if wanted == EventFilter():
        rows = reader.log.recorder.rows(after, up_to, query.limit + 1, descending=descending)
    else:
        up_to = reader.reach(At(up_to))
        rows = reader.rows(reader.search(wanted, after, up_to, query.limit + 1, descending=descending))
    return page(
        rows,
        query.limit,
        lambda row: event_view(reader.log.decode(row), row.hash, reader, viewer),
        lambda row: row.position,
    )


def event_filter(query: EventsQuery, viewer: Viewer) -> EventFilter:
    types = frozenset(name for word in split_words(query.type) for name in _types_named(word)) or None
    if query.user is not None and not viewer.sees_token_of(query.user):
        # Finding a token's event by its user would say what the event's data does not.
        types = (types or _TYPES).difference(_types_named("token"))
    named = {"node": query.node, "reservation": query.reservation}
    streams = tuple(f"{kind}:{name}" for kind, name in named.items() if name is not None)
    return EventFilter(types, query.actor, query.project, query.user, query.job, streams)


def _types_named(word: str) -> list[str]:
    family = word.removesuffix(".*")
    if names := [name for name in _TYPES if family in (name, name.partition(".")[0])]:
        return names
    hint = suggest(word, _TYPES | {name.partition(".")[0] for name in _TYPES})
    raise bad_value("type", word, f"is not a type of event.{hint or ' Write it like job.started, or job.'}")


def event_view(record: Record, link: bytes, reader: Reader, viewer: Viewer) -> EventView:
    name, version = split_topic(record.event.TOPIC)
    return EventView(
        position=record.position,
        time=to_datetime(record.time),
        type=name,
        version=version,
        stream=record.originator_id,
        actor=ActorView(**structs.asdict(record.origin.actor)),
        cause=CauseView(**structs.asdict(record.origin.cause)),
        reason=record.origin.reason,
        data=visible_data(visible_event(record.event, reader.first, viewer), viewer),
        hash=link.hex(),
    )


def visible_data(event: Event, viewer: Viewer) -> dict[str, Any]:
    if isinstance(event, TokenIssued) and not viewer.sees_token_of(event.user):
        return {"token_id": event.token_id}
    data = _converter(type(event))(event)
    if isinstance(event, JobSubmitted) and not event.spec.is_lease and not viewer.sees_command(event.spec):
        data["spec"] |= {"command": [], "directory": None}
    return data


@cache
def _converter(annotation: Any) -> _Converter:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _UNITS[arguments[1]]
    if origin in (Union, UnionType):
        convert = _converter(arguments[0])
        return lambda value: None if value is None else convert(value)
    if origin is tuple:
        convert = _converter(arguments[0])
        return lambda values: [convert(value) for value in values]
    if origin is dict:
        convert = _converter(arguments[1])
        return lambda values: {key: convert(value) for key, value in values.items()}
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        hints = get_type_hints(annotation, include_extras=True)
        fields = [
            (name, _converter(hints[name]))
            for name in annotation.__struct_fields__
            if Secret not in (hints[name], *get_args(hints[name]))
        ]
        return lambda struct: {name: convert(getattr(struct, name)) for name, convert in fields}
    return lambda value: value
