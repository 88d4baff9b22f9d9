"""One server as the client sees it: kept connections, and a way to tell a slow reply from a frozen server."""

import io
import os
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from .errors import NotConfigured
from .trust import CaFile, trusting

# With another server to go to: the silence after which this one must show that it lives, and how soon.
_SILENCE_SECONDS = 1.0
_HELD_SILENCE_SECONDS = 5.0
_SIGN_OF_LIFE_SECONDS = 2.0


class Request(NamedTuple):
    """`held_seconds` is how long the server is asked to hold its reply."""

    method: str
    target: str
    content: bytes | None
    headers: dict[str, str]
    held_seconds: float


class Answer(NamedTuple):
    status: int
    content: bytes
    retry_after_seconds: float


class Server:
    """Safe to share among threads: a call has a connection to itself while it lasts."""

    def __init__(self, url: str, timeout: float, *, is_alone: bool, ca: CaFile = None) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.port != 0 and " " not in url
        except ValueError:
            parts, usable = urlsplit(""), False
        if not (usable and parts.hostname and url.isprintable()) or "@" in parts.netloc:
            raise NotConfigured("bad_url", f"{url!r} is not a server's URL. Write it like http://host:7460.")
        self.url = url
        self._parts = parts
        self._prefix = quote(parts.path, safe="/%")
        self._timeout = timeout
        self._is_alone = is_alone
        self._tls = trusting(ca) if parts.scheme == "https" else None
        self._idle: deque[HTTPConnection] = deque()
        self._process = os.getpid()

    def exchange(self, request: Request) -> Answer:
        kept = self._take_idle()
        connection = kept or self._connect()
        try:
            connection.sock.settimeout(self._timeout)
            connection.request(
                request.method, self._prefix + request.target, request.content, request.headers
            )
            response = self._await_response(connection, request.held_seconds)
            retry_after = response.getheader("Retry-After", "")
            answer = Answer(response.status, response.read(), float(retry_after.isdecimal() and retry_after))
        except BaseException as error:
            connection.close()
            if not kept or not isinstance(error, ConnectionError | ssl.SSLEOFError):
                raise
            # The server closed a connection while it lay idle, which is no failure. The rest are as old.
            self.close()
            return self.exchange(request)
        if not response.will_close:
            self._idle.append(connection)
        return answer

    @contextmanager
    def stream(self, request: Request) -> Generator[HTTPResponse]:
        """A reply that goes on, with a connection of its own. It may be silent for `held_seconds`."""
        with closing(self._connect()) as connection:
            connection.request(request.method, self._prefix + request.target, None, request.headers)
            connection.sock.settimeout(max(self._timeout, request.held_seconds))
            yield connection.getresponse()

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _connect(self) -> HTTPConnection:
        timeout = self._timeout if self._is_alone else min(self._timeout, _SIGN_OF_LIFE_SECONDS)
        kind = partial(HTTPSConnection, context=self._tls) if self._tls else HTTPConnection
        connection = kind(self._parts.netloc, timeout=timeout)
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        return connection

    def _await_response(self, connection: HTTPConnection, held_seconds: float) -> HTTPResponse:
        timeout = self._timeout + held_seconds
        if self._is_alone:
            connection.sock.settimeout(timeout)
            return connection.getresponse()
        give_up_at = time.monotonic() + timeout

        def is_worth_waiting() -> bool:
            return time.monotonic() < give_up_at and self._is_alive()

        def watched(source: socket.socket, **options: Any) -> HTTPResponse:
            response = HTTPResponse(source, **options)
            response.fp = io.BufferedReader(_Patient(source, response.fp, is_worth_waiting))
            return response

        connection.sock.settimeout(min(timeout, _HELD_SILENCE_SECONDS if held_seconds else _SILENCE_SECONDS))
        connection.response_class = watched  # pyright: ignore[reportAttributeAccessIssue]
        return connection.getresponse()

    def _is_alive(self) -> bool:
        """The kernel accepts connections for a frozen process, so only an answer counts."""
        try:
            with closing(self._connect()) as connection:
                connection.request("GET", f"{self._prefix}/healthz")
                connection.getresponse().close()
        except (OSError, HTTPException):
            return False
        return True

    def _take_idle(self) -> HTTPConnection | None:
        if self._process != os.getpid():
            # After a fork, the kept sockets are the parent's too.
            self._idle, self._process = deque(), os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return None


class _Patient(io.RawIOBase):
    """Reads on past a time-out, which a socket's own file cannot. That file only keeps the socket open."""

    def __init__(self, source: socket.socket, file: io.IOBase, is_worth_waiting: Callable[[], bool]) -> None:
        self._source, self._file, self._is_worth_waiting = source, file, is_worth_waiting

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            try:
                return self._source.recv_into(buffer)
            except TimeoutError:
                if not self._is_worth_waiting():
                    raise

    def close(self) -> None:
        self._file.close()
        super().close()
