"""Query parameters. They are checked, and documented, from these types."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ...domain import limits

Position = Annotated[int, Meta(ge=0, le=2**62)]
At = Annotated[str, Meta(description="A log position (the state just after that event) or an RFC 3339 time.")]
Wait = Annotated[str, Meta(description="How long to hold the reply, such as 30s; at most 1h.")]
Order = Literal["asc", "desc"]


class Query(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class WriteQuery(Query, kw_only=True):
    reason: Annotated[str, Meta(description="Kept in the events of this request.")] | None = None


class ReadQuery(Query, kw_only=True):
    at: At | None = None


class ListQuery(ReadQuery, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)] = 100


class NamesQuery(ListQuery, kw_only=True):
    after: str | None = None


class NumbersQuery(ListQuery, kw_only=True):
    after: Position | None = None
    order: Order = "asc"


class NodesQuery(NamesQuery, kw_only=True):
    state: Literal["ready", "draining", "down"] | None = None


class ForceQuery(WriteQuery, kw_only=True):
    force: bool = False


class DrainQuery(WriteQuery, kw_only=True):
    deadline: Annotated[str, Meta(description="How long its jobs may go on, such as 2h.")] | None = None


class DeferQuery(WriteQuery, kw_only=True):
    occurrence: (
        Annotated[str, Meta(description="Its id. By default, the current or else the next.")] | None
    ) = None


class ApplyQuery(WriteQuery, kw_only=True):
    dry_run: bool = False
    prune: bool = False


class SubmitQuery(WriteQuery, kw_only=True):
    wait: Wait | None = None


class JobQuery(ReadQuery, kw_only=True):
    wait: Wait | None = None
    until: Literal["started", "stopped", "finished"] = "started"


class InstancesQuery(NumbersQuery, kw_only=True):
    provider: str | None = None


class OutputQuery(Query, kw_only=True):
    after: Position = 0
    limit: Annotated[int, Meta(ge=1, le=limits.PAGE_ITEMS)] = 100
    attempt: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    rank: Annotated[int, Meta(ge=0, le=limits.GANG_SIZE)] | None = None
    wait: Wait | None = None


class AgentQuery(Query, kw_only=True):
    agent_id: str


class WorkQuery(AgentQuery, kw_only=True):
    after: (
        Annotated[str, Meta(description="With `wait`, holds the reply while this is the revision.")] | None
    ) = None
    wait: Wait | None = None


class ArraysQuery(NumbersQuery, kw_only=True):
    project: str | None = None
    user: str | None = None


class JobsQuery(ArraysQuery, kw_only=True):
    queue: str | None = None
    array: Position | None = None
    state: Annotated[
        list[str], Meta(description="States, or `live` or `finished`; commas may separate them.")
    ] = []
    label: Annotated[list[str], Meta(description="KEY or KEY=VALUE. A job must have all.")] = []
