"""HTTP for the client: retries, failover, idempotency keys and paging."""

import os
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from http.client import HTTPException
from typing import Any, TypedDict, TypeVar, Unpack
from urllib.parse import quote, urlencode

import msgspec

from ...domain import limits
from ..schemas.common import Page
from .errors import ApiError, ClientError, NotConfigured, Unavailable, Unreachable, error_from_reply
from .server import Request, Server
from .trust import CaFile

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


def new_key() -> str:
    return os.urandom(16).hex()


def route(*segments: str | int) -> str:
    """A path in which each name stays one segment, whatever it holds."""
    return "".join(f"/{quote(str(segment), safe='')}" for segment in segments)


class Transport:
    """Safe to share among threads. `url` may name several servers, with commas between them."""

    def __init__(self, url: str, token: str, timeout: float, retry_for: float, ca: CaFile = None) -> None:
        urls = url.split(",")
        self._servers = [Server(one, timeout, is_alone=len(urls) == 1, ca=ca) for one in urls]
        if not (token.isascii() and token.isprintable()):
            raise NotConfigured("bad_token", "The token holds characters that no token has. Copy it again.")
        self._current = self._servers[0]
        self._token = token
        self._retry_for = retry_for

    @property
    def url(self) -> str:
        """The server that answered last."""
        return self._current.url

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
        request = Request("GET", f"/v1{path}{_encode_query(query)}", None, headers, _SILENT_SECONDS)
        while True:
            with suppress(OSError, HTTPException), self._current.stream(request) as response:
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
            else:
                self._current = self._servers[(self._servers.index(self._current) + 1) % len(self._servers)]
            time.sleep(_RESUME_SECONDS)

    def sign_in_path(self) -> str:
        return self._decode(self._call("POST", "/links", {}, None, {}, 0, "/sign-in"), dict[str, str])["path"]

    def close(self) -> None:
        for server in self._servers:
            server.close()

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
        headers = {**headers, "Authorization": f"Bearer {self._token}"}
        request = Request(method, f"{root}{path}{_encode_query(query)}", content, headers, held_seconds)
        give_up_at, pause = None, _FIRST_PAUSE_SECONDS
        while True:
            failures: list[ClientError] = []
            is_hopeless = True
            first = self._servers.index(self._current)
            for server in self._servers[first:] + self._servers[:first]:
                try:
                    answer = server.exchange(request)
                except (OSError, HTTPException) as cause:
                    why = getattr(cause, "strerror", None) or cause
                    detail = f"Cannot reach the server at {server.url}: {why}."
                    failures.append(Unreachable("unreachable", detail))
                    is_hopeless &= isinstance(cause, ssl.SSLCertVerificationError)
                    continue
                self._current, is_hopeless = server, False
                if 200 <= answer.status < 300:
                    return answer.content
                error = error_from_reply(server.url, answer.status, answer.content)
                if not isinstance(error, Unavailable):
                    raise error
                failures.append(error)
                pause = max(pause, answer.retry_after_seconds)
            give_up_at = give_up_at or time.monotonic() + self._retry_for
            if is_hopeless or (left := give_up_at - time.monotonic()) <= 0:
                raise _most_telling(failures, "untrusted_certificate" if is_hopeless else "unreachable")
            time.sleep(min(pause, left))
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _decode(self, content: bytes, reply: type[Reply]) -> Reply:
        try:
            return msgspec.json.decode(content, type=reply)
        except (msgspec.DecodeError, UnicodeError) as error:
            detail = f"{self.url} sent a reply that this client cannot read ({error}). Check the URL."
            raise ApiError("unexpected_reply", detail, 200) from None


def _most_telling(failures: list[ClientError], code: str) -> ClientError:
    """What a server said, or else why none could be reached."""
    said = next((failure for failure in failures if isinstance(failure, Unavailable)), None)
    return said or Unreachable(code, " ".join(failure.detail for failure in failures))


def _encode_query(query: Query) -> str:
    def spell(value: object) -> Any:
        if isinstance(value, datetime):
            return value.astimezone().isoformat()
        return str(value).lower() if isinstance(value, bool) else value

    given = {name: spell(value) for name, value in query.items() if value is not None}
    text = urlencode(given, doseq=True, quote_via=quote)
    return text and f"?{text}"
