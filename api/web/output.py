"""The end of what a job has printed."""

import re
from itertools import groupby
from typing import NamedTuple

from ...service.moment import Moment
from ..call import Call
from ..schemas.queries import Query

_BYTES_SHOWN = 64 * 1024
_CHUNKS_SHOWN = 500
# Colours and cursor moves, and lines that a progress bar has written over.
_FOR_TERMINALS = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|^.*\r(?=[^\r\n])|[\x00-\x08\x0b-\x1f\x7f]", re.MULTILINE
)


class Passage(NamedTuple):
    attempt: int
    rank: int
    stream: str
    text: str


class Output(NamedTuple):
    passages: list[Passage]
    is_cut: bool


async def latest_output(call: Call[Query]) -> Output | None:
    """None for a lease, and for a caller who may not read it."""
    job_id = call.number("job")

    def may_read(live: Moment) -> bool:
        spec = live.job(job_id).spec
        return not spec.is_lease and call.viewer(live).sees_command(spec)

    if not await call.runtime.read(may_read):
        return None
    after = await call.side.start_of_tail(job_id, _CHUNKS_SHOWN, _BYTES_SHOWN)
    chunks, _ = await call.side.output(job_id, after, _CHUNKS_SHOWN, {})
    passages = [
        Passage(*source, _FOR_TERMINALS.sub("", b"".join(one.data for one in run).decode(errors="replace")))
        for source, run in groupby(chunks, lambda chunk: (chunk.attempt, chunk.rank, chunk.stream))
    ]
    return Output(passages, after > 0)
