"""HTTP for the client: kept connections, retries, idempotency keys and paging. It knows no route."""

import os
import ssl
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple, TypedDict, TypeVar, Unpack
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from ...domain import limits
from ..schemas.common import Page
from .errors import ApiError, NotConfigured, Unavailable, Unreachable, error_from_reply

Reply = TypeVar("Reply")
Query = Mapping[str, str | int | datetime | list[str] | None]

# A log position, or a time: a datetime (local if it has no zone) or RFC 3339 text.
At = int | datetime | str | None

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2.0
_RESUME_SECONDS = 0.25
# A stream has a heartbeat well within this.
_SILENT_SECONDS = 60


class WriteOptions(TypedDict, total=False):
    """What every write takes. `reason` is kept in its events; a key is made up unless one is given."""

    reason: str | None
    idempotency_key: str | None


class _Answer(NamedTuple):
    status: int
    content: bytes
    retry_after_seconds: float


def new_key() -> str:
    return os.urandom(16).hex()


def route(*segments: str | int) -> str:
    """A path in which each name stays one segment, whatever it holds."""
    return "".join(f"/{quote(str(segment), safe='')}" for segment in segments)


class Transport:
    """Safe to share among threads: a call has a connection to itself while it lasts."""

    def __init__(self, url: str, token: str, timeout: float, retry_for: float) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.port != 0 and " " not in url
        except ValueError:
            parts, usable = urlsplit(""), False
        if not (usable and parts.hostname and url.isprintable()) or "@" in parts.netloc:
            raise NotConfigured("bad_url", f"{url!r} is not a server's URL. Write it like http://host:7460.")
        if not (token.isascii() and token.isprintable()):
            raise NotConfigured("bad_token", "The token holds characters that no token has. Copy it again.")
        self.url = url
        self._parts = parts
        self._token = token
        self._timeout = timeout
        self._retry_for = retry_for
        self._idle: deque[HTTPConnection] = deque()
        self._process = os.getpid()

    def read(self, path: str, reply: type[Reply], query: Query, *, held_seconds: float = 0) -> Reply:
        """`held_seconds` is how long the server was asked to hold its reply."""
        return self._decode(self._call("GET", path, query, None, {}, held_seconds), reply)

    def write(
        self,
        method: str,
        path: str,
        reply: type[Reply],
        body: object = None,
        query: Query | None = None,
        **options: Unpack[WriteOptions],
    ) -> Reply:
        if unknown := options.keys() - WriteOptions.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        headers = {"Idempotency-Key": options.get("idempotency_key") or new_key()}
        content = None if body is None else msgspec.json.encode(body)
        if content is not None:
            headers["Content-Type"] = (
                "application/merge-patch+json" if method == "PATCH" else "application/json"
            )
        query = {**(query or {}), "reason": options.get("reason")}
        return self._decode(self._call(method, path, query, content, headers, 0), reply)

    def pages(
        self, path: str, page: type[Page[Reply]], query: Query, limit: int | None = None
    ) -> Iterator[Reply]:
        """At most `limit` items of a list, fetched a page at a time as they are used."""
        while limit is None or limit > 0:
            size = min(limit or limits.PAGE_ITEMS, limits.PAGE_ITEMS)
            found = self.read(path, page, {**query, "limit": size})
            yield from found.items
            if found.next is None:
                return
            query = {**query, "after": found.next}
            limit = limit and limit - len(found.items)

    def download(self, path: str, query: Query) -> bytes:
        """A reply that is not JSON."""
        return self._call("GET", path, query, None, {}, 0)

    def follow(self, path: str, item: type[Reply], query: Query) -> Iterator[Reply]:
        """Server-sent events, for ever. A stream that ends or breaks is resumed from its last id."""
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "text/event-stream"}
        target = f"{quote(self._parts.path, safe='/%')}/v1{path}{_encode_query(query)}"
        while True:
            with closing(self._connect()) as connection, suppress(OSError, HTTPException):
                connection.request("GET", target, None, headers)
                connection.sock.settimeout(max(self._timeout, _SILENT_SECONDS))
                response = connection.getresponse()
                if response.status != 200:
                    error = error_from_reply(self.url, response.status, response.read())
                    if not isinstance(error, Unavailable):
                        raise error
                fields: dict[bytes, bytes] = {}
                for line in response:
                    if line.strip():
                        name, _, value = line.partition(b":")
                        fields[name] = value.strip()
                    elif line.endswith(b"\n"):
                        # Only a whole message counts.
                        if b"id" in fields:
                            headers["Last-Event-ID"] = fields[b"id"].decode()
                        if b"data" in fields:
                            yield self._decode(fields[b"data"], item)
                        fields = {}
            if "Last-Event-ID" not in headers:
                # It never began. A plain call says why, if the server is still away.
                self._call("GET", "/me", {}, None, {}, 0)
            time.sleep(_RESUME_SECONDS)

    def sign_in_path(self) -> str:
        return self._decode(self._call("POST", "/links", {}, None, {}, 0, "/sign-in"), dict[str, str])["path"]

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _call(
        self,
        method: str,
        path: str,
        query: Query,
        content: bytes | None,
        headers: dict[str, str],
        held_seconds: float,
        root: str = "/v1",
    ) -> bytes:
        target = f"{quote(self._parts.path, safe='/%')}{root}{path}{_encode_query(query)}"
        headers = {**headers, "Authorization": f"Bearer {self._token}"}
        give_up_at, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            try:
                answer = self._exchange(method, target, content, headers, self._timeout + held_seconds)
            except (OSError, HTTPException) as cause:
                detail = (
                    f"Cannot reach the server at {self.url}: {getattr(cause, 'strerror', None) or cause}."
                )
                error = Unreachable("unreachable", detail)
                if isinstance(cause, ssl.SSLCertVerificationError):
                    raise error from cause
            else:
                if 200 <= answer.status < 300:
                    return answer.content
                error = error_from_reply(self.url, answer.status, answer.content)
                if not isinstance(error, Unavailable):
                    raise error
                pause = max(pause, answer.retry_after_seconds)
            give_up_at = give_up_at or time.monotonic() + self._retry_for
            if (left := give_up_at - time.monotonic()) <= 0:
                raise error
            time.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _exchange(
        self, method: str, target: str, content: bytes | None, headers: dict[str, str], timeout: float
    ) -> _Answer:
        kept = self._take_idle()
        connection = kept or self._connect()
        try:
            connection.request(method, target, content, headers)
            connection.sock.settimeout(timeout)
            response = connection.getresponse()
            retry_after = response.getheader("Retry-After", "")
            answer = _Answer(response.status, response.read(), float(retry_after.isdecimal() and retry_after))
        except BaseException as error:
            connection.close()
            if not kept or not isinstance(error, ConnectionError | ssl.SSLEOFError):
                raise
            # The server closed a connection while it lay idle, which is no failure. The rest are as old.
            self.close()
            return self._exchange(method, target, content, headers, timeout)
        self._idle.append(connection)
        return answer

    def _connect(self) -> HTTPConnection:
        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        return kind(self._parts.netloc, timeout=self._timeout)

    def _take_idle(self) -> HTTPConnection | None:
        if self._process != os.getpid():
            # After a fork, the kept sockets are the parent's too.
            self._idle, self._process = deque(), os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _decode(self, content: bytes, reply: type[Reply]) -> Reply:
        try:
            return msgspec.json.decode(content, type=reply)
        except (msgspec.DecodeError, UnicodeError) as error:
            detail = f"{self.url} sent a reply that this client cannot read ({error}). Check the URL."
            raise ApiError("unexpected_reply", detail, 200) from None


class Calls:
    """The calls on one kind of object."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport


def _encode_query(query: Query) -> str:
    def spell(value: object) -> Any:
        if isinstance(value, datetime):
            return value.astimezone().isoformat()
        return str(value).lower() if isinstance(value, bool) else value

    given = {name: spell(value) for name, value in query.items() if value is not None}
    text = urlencode(given, doseq=True, quote_via=quote)
    return text and f"?{text}"
