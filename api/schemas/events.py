"""The audit trail."""

from datetime import datetime
from typing import Any

from .common import View


class ActorView(View):
    """`kind` is `user` for a request, and `scheduler` or `system` for what Tenure does by itself."""

    kind: str
    user: str | None
    token_id: int | None


class CauseView(View):
    """`kind` is `request`, `pass`, `deadline`, `startup`, `recovery`, `fault`, `cloud` or `simulation`."""

    kind: str
    request: str | None
    position: int | None
    scheduler_version: int | None


class EventView(View):
    """`version` is that of the event's type; `stream` names its aggregate. `data` uses the API's units."""

    position: int
    time: datetime
    type: str
    version: int
    stream: str
    actor: ActorView
    cause: CauseView
    reason: str | None
    data: dict[str, Any]
    hash: str
