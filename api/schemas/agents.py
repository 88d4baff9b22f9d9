"""What an agent and the server say to each other. A member is one allocation of one attempt of a job."""

from typing import Literal

from .common import Amount, Body, Number, Numbers, View

Stream = Literal["stdout", "stderr"]


class JoinBody(Body, kw_only=True):
    """`agent_id` is made once and kept with its records. With a new one, earlier work counts as lost."""

    agent_id: str
    resources: dict[str, Amount]
    attributes: dict[str, str] = {}
    address: str | None = None


class JoinedView(View):
    """`warnings` say where the operator's settings for the node differ from what was reported, and win."""

    cluster_id: str
    warnings: list[str]


class ExitBody(Body, kw_only=True):
    """Sent once all of a member's processes are gone, and all of its output has been sent.

    `exit_code` is 128 plus the number of a fatal signal. `stopped` is why the agent signalled it, if it did.
    `fault` is for an end that the code alone does not explain, and `message` then says what happened.
    """

    exit_code: int | None = None
    stopped: Literal["asked", "time_limit"] | None = None
    fault: Literal["signal", "out_of_memory", "cannot_start", "lost"] | None = None
    message: str | None = None


class MemberBody(Body, kw_only=True):
    job: int
    attempt: int
    rank: int
    exit: ExitBody | None = None


class ChunkBody(Body, kw_only=True):
    """Bytes of one stream from `offset` on. Sending them again does no harm."""

    job: int
    attempt: int
    rank: int
    stream: Stream
    offset: int
    data: bytes


class ReportBody(Body, kw_only=True):
    """A heartbeat, with every member of which the agent has a record. Output is stored before exits are."""

    agent_id: str
    members: list[MemberBody] = []
    output: list[ChunkBody] = []


class OrderView(View):
    """A member that should be on the node. Times are in seconds from now, since clocks differ.

    It gets SIGTERM after `stop_in`, where 0 is at once and null is never, and SIGKILL `grace` later.
    """

    job: int
    attempt: int
    rank: int
    is_stopping: bool
    stop_in: Number | None
    grace: Number


class WorkView(View):
    """All that should be on the node. Any other member is stale, or its exit has been recorded.

    `revision` changes whenever the orders do. `position` is that of the log: of two replies, trust the later.
    """

    revision: str
    position: int
    report_every: Number
    orders: list[OrderView]


class PlaceView(View):
    rank: int
    gpus: list[int]


class LaunchView(View):
    """How to start a job's members on one node. `nodes` has an entry for each rank.

    `environment` is null if the submitter sent none. `output_limit` is in bytes, for each stream of a member.
    """

    job: int
    attempt: int
    project: str
    user: str
    name: str | None
    command: list[str]
    directory: str | None
    environment: dict[str, str] | None
    resources: Numbers
    array_id: int | None
    array_index: int | None
    nodes: list[str]
    leader_address: str
    places: list[PlaceView]
    output_limit: int
