"""A state as bytes. Only what cannot be derived is kept; the projections are rebuilt on loading."""

from typing import Generic, TypeVar

from msgspec import Raw, Struct, msgpack

from ..domain import catalog
from ..domain.job import Job
from .fair_share import FairShare
from .request_mix import RequestMix
from .state import State

# Raise this whenever an aggregate's fields change. Snapshots of another version are ignored.
SNAPSHOT_VERSION = 7

# An aggregate as it is written. As it is read, bytes: only its stream says what type it has.
Fields = TypeVar("Fields")

_DECODERS = {kind: msgpack.Decoder(kind) for kind in catalog.AGGREGATES.values()}


class _Snapshot(Struct, Generic[Fields]):
    position: int
    time: int
    last_ids: tuple[int, int, int]
    aggregates: list[tuple[str, int, Fields]]
    fair_share: FairShare
    request_mix: RequestMix


def dump(state: State) -> bytes:
    """Leaves out finished jobs and receipts, which the audit tables hold."""
    aggregates = [
        (stream, aggregate.version, aggregate)
        for stream, aggregate in state.aggregates.items()
        if not (type(aggregate) is Job and aggregate.is_finished)
    ]
    last_ids = state.last_job_id, state.last_instance_id, state.last_token_id
    return msgpack.encode(
        _Snapshot(state.position, state.time, last_ids, aggregates, state.fair_share, state.request_mix)
    )


def load(data: bytes) -> State:
    snapshot = msgpack.decode(data, type=_Snapshot[Raw])
    state = State()
    state.position, state.time = snapshot.position, snapshot.time
    state.last_job_id, state.last_instance_id, state.last_token_id = snapshot.last_ids
    # In the order of their first events, so a job's project is there before the job.
    for stream, version, fields in snapshot.aggregates:
        state.add(_DECODERS[catalog.aggregate_type(stream)].decode(fields).identify(stream, version))
    state.fair_share, state.forgotten = snapshot.fair_share, snapshot.position
    state.request_mix = snapshot.request_mix
    return state
