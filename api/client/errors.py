"""What the client raises. Everything derives from `ClientError`."""

from typing import Any

import msgspec

from ..schemas.common import Problem
from ..schemas.jobs import JobView


class ClientError(Exception):
    """`code` is stable, and `detail` is a sentence for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class NotConfigured(ClientError):
    """The client cannot tell which server to call, or with which token."""


class Unreachable(ClientError):
    """No answer came. A write may or may not have been stored: repeat it with the same key."""


class NotGranted(ClientError):
    """A job did not start: no room, a wait that ran out, or an early end. `job` is None if refused."""

    def __init__(self, code: str, detail: str, job: JobView | None = None) -> None:
        super().__init__(code, detail)
        self.job = job


class LeaseLost(ClientError):
    """A lease must stop, or has. `code` is its state, such as `stopping` or `evicted`, or else `requeued`."""


class ApiError(ClientError):
    """The server said no. `facts` are its problem's other members, such as the numbers in `detail`."""

    def __init__(self, code: str, detail: str, status: int = 0, facts: dict[str, Any] | None = None) -> None:
        super().__init__(code, detail)
        self.status = status
        self.facts = facts or {}


class Invalid(ApiError):
    """Bad input, or something that can never be granted."""


class Unauthenticated(ApiError):
    """The token is unknown, expired or revoked."""


class Forbidden(ApiError):
    """The token's role does not allow this."""


class NotFound(ApiError):
    """There is no such object."""


class Conflict(ApiError):
    """Something that cannot be granted now, or that clashes with what exists."""


class Unavailable(ApiError):
    """The server stayed unable to answer. A write may have been stored: repeat it with the same key."""


_BY_STATUS: dict[int, type[ApiError]] = {
    **dict.fromkeys((400, 413, 422), Invalid),
    401: Unauthenticated,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    **dict.fromkeys((502, 503, 504), Unavailable),
}


def error_from_reply(url: str, status: int, content: bytes) -> ApiError:
    kind = _BY_STATUS.get(status, ApiError)
    try:
        members = msgspec.json.decode(content, type=dict[str, Any])
        problem = msgspec.convert(members, Problem)
    except (msgspec.DecodeError, UnicodeError):
        detail = f"{url} answered with HTTP {status}, and not as Tenure does. Check the URL and any proxy."
        return kind("unexpected_reply", detail, status)
    facts = {name: value for name, value in members.items() if name not in Problem.__struct_fields__}
    return kind(problem.code, problem.detail, status, facts)
