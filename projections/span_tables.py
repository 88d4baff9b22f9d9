"""Spans in the audit tables."""

import struct
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import TypeVar

import numpy as np
import sqlalchemy as sql
from msgspec import msgpack
from numpy.typing import NDArray

from .audit_tables import OPEN_SPANS, SPAN_BLOCKS, SPAN_PARTS, delete_rows, insert_rows
from .spans import Account, Place, Span, SpanFold

Part = TypeVar("Part", Account, Place)
# An array with the fields of `Span`.
Spans = NDArray[np.void]

_SPAN = np.dtype([(name, "<i8") for name in Span._fields])
_PACKED = struct.Struct(f"<{len(Span._fields)}q")
# The last block is written again at each step, so it must stay small.
_SPANS_IN_A_BLOCK = 512
_IDS_IN_A_QUERY = 5000


class SpanTables:
    def __init__(self, engine: sql.Engine) -> None:
        self._engine = engine

    def resume(self) -> SpanFold:
        spans: dict[str, dict[int, Span]] = {}
        with self._engine.connect() as connection:
            for job_id, node, data in connection.execute(sql.select(OPEN_SPANS)):
                spans.setdefault(node, {})[job_id] = Span(*_PACKED.unpack(data))
        return SpanFold(spans)

    def store(self, connection: sql.Connection, fold: SpanFold) -> None:
        delete_rows(connection, OPEN_SPANS, [key for key, is_stored in fold.touched.items() if is_stored])
        opened = [
            (job_id, node, _PACKED.pack(*span))
            for job_id, node in fold.touched
            if (span := fold.open.get(node, {}).get(job_id))
        ]
        insert_rows(connection, OPEN_SPANS, opened)
        insert_rows(connection, SPAN_PARTS, list(fold.parts.items()), if_new=True)
        if fold.closed:
            _append(connection, b"".join(starmap(_PACKED.pack, fold.closed)))
        fold.closed, fold.touched, fold.parts = [], {}, {}

    def between(self, since: int, until: int, position: int) -> Spans:
        """Those that overlap the times and were known at the position. They may end later than either."""
        blocks = sql.select(SPAN_BLOCKS.c.spans).where(
            SPAN_BLOCKS.c.latest > since, SPAN_BLOCKS.c.earliest < until
        )
        # One statement, so that a span that is closed meanwhile is seen once.
        query = sql.union_all(blocks, sql.select(OPEN_SPANS.c.span))
        with self._engine.connect() as connection:
            spans = np.frombuffer(b"".join(connection.scalars(query)), _SPAN)
        return spans[(spans["end"] > since) & (spans["start"] < until) & (spans["position"] <= position)]

    def parts(self, kind: type[Part], ids: Sequence[int]) -> list[Part]:
        with self._engine.connect() as connection:
            found = dict(_parts(connection, ids))
        decoder = msgpack.Decoder(kind)
        return [decoder.decode(found[part_id]) for part_id in ids]


def _parts(connection: sql.Connection, ids: Sequence[int]) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(ids), _IDS_IN_A_QUERY):
        query = sql.select(SPAN_PARTS).where(SPAN_PARTS.c.id.in_(ids[start : start + _IDS_IN_A_QUERY]))
        yield from ((row.id, row.part) for row in connection.execute(query))


def _append(connection: sql.Connection, data: bytes) -> None:
    """Fills the last block first, so that blocks do not depend on how the log was cut into steps."""
    last = connection.execute(sql.select(SPAN_BLOCKS).order_by(SPAN_BLOCKS.c.number.desc()).limit(1)).first()
    if last:
        connection.execute(sql.delete(SPAN_BLOCKS).where(SPAN_BLOCKS.c.number == last.number))
    spans = np.frombuffer(last.spans + data if last else data, _SPAN)
    blocks = (spans[start : start + _SPANS_IN_A_BLOCK] for start in range(0, len(spans), _SPANS_IN_A_BLOCK))
    rows = [
        (number, int(block["start"].min()), int(block["end"].max()), block.tobytes())
        for number, block in enumerate(blocks, last.number if last else 0)
    ]
    insert_rows(connection, SPAN_BLOCKS, rows)
