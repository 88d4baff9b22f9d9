"""The agent's calls to the server. Each tries each server once, since the agent's loop comes round again."""

from ..api.client import ClientError, Forbidden, Unauthenticated
from ..api.client.transport import Transport, route
from ..api.schemas.agents import ChunkBody, JoinBody, JoinedView, LaunchView, MemberBody, ReportBody, WorkView

_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 25
_DISMISSALS = ("node_not_found", "not_joined", "agent_replaced")


class Link:
    def __init__(self, url: str, token: str, node: str, agent_id: str) -> None:
        self._transport = Transport(url, token, _TIMEOUT_SECONDS, retry_for=0)
        self._path, self._agent_id = route("nodes", node), agent_id

    def join(self, body: JoinBody) -> JoinedView:
        return self._transport.write("POST", f"{self._path}/join", JoinedView, body)

    def report(self, members: list[MemberBody], output: list[ChunkBody]) -> WorkView:
        body = ReportBody(agent_id=self._agent_id, members=members, output=output)
        return self._transport.write("POST", f"{self._path}/report", WorkView, body)

    def wait_for_work(self, revision: str | None) -> WorkView:
        query = {"agent_id": self._agent_id, "after": revision, "wait": f"{_POLL_SECONDS}s"}
        return self._transport.read(f"{self._path}/work", WorkView, query, held_seconds=_POLL_SECONDS)

    def launch(self, job: int) -> LaunchView:
        return self._transport.read(f"{self._path}/work/{job}", LaunchView, {"agent_id": self._agent_id})


def is_dismissal(error: ClientError) -> bool:
    """Only Tenure's own word counts: a proxy's 401 or 404 must not end a node's jobs."""
    is_refused = isinstance(error, Unauthenticated | Forbidden)
    return error.code in _DISMISSALS or (is_refused and error.code != "unexpected_reply")
