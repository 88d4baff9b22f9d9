"""Who held which node when."""

from typing import TypeVar

import numpy as np

from ...domain.amounts import to_numbers
from ...domain.times import DAY, to_datetime
from ...projections.span_tables import Spans, SpanTables
from ...projections.spans import NOBODY, Account, Place, Span
from ...service.reader import At, Reader
from ..parsers.history import parse_range, split_words
from ..schemas.audit import IntervalsQuery, IntervalsView, IntervalView
from .viewer import Viewer

Part = TypeVar("Part", Account, Place)


def intervals_view(query: IntervalsQuery, reader: Reader, at: At, viewer: Viewer) -> IntervalsView:
    position, now, tables = reader.reach(at), reader.time(at), reader.audit.spans
    since, until = parse_range(query.since, query.until)
    until = now if until is None else until
    since = until - DAY if since is None else min(since, until)
    # Work that starts just now is running, though it has held nothing for any time yet.
    spans = tables.between(since, min(until, now) + (until >= now), position) if since <= now else None
    if spans is None:
        return IntervalsView(since=to_datetime(since), until=to_datetime(until), items=[], total=0)
    spans = spans[spans["job_id"] != NOBODY]
    if nodes := set(split_words(query.node)):
        places = _parts(tables, Place, spans, "place")
        spans = spans[np.isin(spans["place"], [key for key, place in places.items() if place.node in nodes])]
    if query.project is not None:
        accounts = _parts(tables, Account, spans, "account")
        own = [key for key, account in accounts.items() if account.project == query.project]
        spans = spans[np.isin(spans["account"], own)]
    lengths = np.minimum(spans["end"], min(until, now)) - np.maximum(spans["start"], since)
    shown = spans[np.argsort(-lengths, kind="stable")[: query.limit]]
    accounts, places = _parts(tables, Account, shown, "account"), _parts(tables, Place, shown, "place")
    ordered = sorted(map(Span._make, shown.tolist()), key=lambda one: (one.start, one.job_id, one.place))
    items = [_view(span, accounts[span.account], places[span.place], now) for span in ordered]
    return IntervalsView(since=to_datetime(since), until=to_datetime(until), items=items, total=len(spans))


def _parts(tables: SpanTables, kind: type[Part], spans: Spans, column: str) -> dict[int, Part]:
    ids: list[int] = np.unique(spans[column]).tolist()
    return dict(zip(ids, tables.parts(kind, ids), strict=True))


def _view(span: Span, account: Account, place: Place, now: int) -> IntervalView:
    return IntervalView(
        job_id=span.job_id,
        node=place.node,
        project=account.project or "",
        user=account.user or "",
        queue=account.queue or "",
        tier=account.tier or "",
        reservation=account.reservation,
        resources=to_numbers(dict(account.amounts)),
        start=to_datetime(span.start),
        end=to_datetime(span.end) if span.end <= now else None,
    )
