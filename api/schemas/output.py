"""What a job has printed, and the environment that it was submitted with."""

from .agents import Stream
from .common import View
from .jobs import JobState


class ChunkView(View):
    """`data` is in Base64, since a job may print any bytes. `number` counts the job's chunks from 1."""

    number: int
    attempt: int
    rank: int
    stream: Stream
    data: bytes


class OutputView(View):
    """`next` is null at the end of what there is so far. Once `state` is a final one, no more will come."""

    items: list[ChunkView]
    next: int | None
    state: JobState


class EnvironmentView(View):
    """Null if the job was given none, or has ended."""

    environment: dict[str, str] | None
