"""The load generator shares cores with the server, so it only writes bytes and finds where replies end."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple, Self

import uvloop
from msgspec import json

from .checks import NotDone

_PATIENCE_SECONDS = 1800
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Reply(NamedTuple):
    status: int
    body: bytes
    sent_at: float
    received_at: float

    @property
    def seconds(self) -> float:
        return self.received_at - self.sent_at

    def json(self) -> Any:
        return json.decode(self.body)


def encode(method: str, path: str, body: object = None, token: str | None = None) -> bytes:
    content = b"" if body is None else json.encode(body)
    lines = [f"{method} {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(content)}"]
    lines += ["Content-Type: application/json"] if content else []
    lines += [f"Authorization: Bearer {token}"] if token else []
    return "\r\n".join([*lines, "", ""]).encode() + content


class Clients:
    """Keep-alive connections to a port on loopback. Each sends its next request when it has a reply."""

    def __init__(self, port: int, count: int = 1) -> None:
        self._loop = uvloop.new_event_loop()
        self._connections: list[_Connection] = []
        try:
            for _ in range(count):
                connecting = self._loop.create_connection(_Connection, "127.0.0.1", port)
                self._connections.append(self._loop.run_until_complete(connecting)[1])
        except OSError:
            self.__exit__()
            raise

    def send(self, requests: Sequence[bytes]) -> list[Reply]:
        """The replies are in the order of the requests, and each is a success."""
        batch = _Batch(requests, self._loop.create_future())
        timer = self._loop.call_later(_PATIENCE_SECONDS, batch.fail, TimeoutError("no reply came"))
        for connection in self._connections:
            connection.work_on(batch)
        if requests:
            self._loop.run_until_complete(batch.done)
        timer.cancel()
        return batch.replies

    def call(self, request: bytes) -> Reply:
        return self.send([request])[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for connection in self._connections:
            connection.transport.abort()
        self._loop.run_until_complete(asyncio.sleep(0))
        self._loop.close()


class _Batch:
    def __init__(self, requests: Sequence[bytes], done: asyncio.Future[None]) -> None:
        self.unsent: Iterator[tuple[int, bytes]] = enumerate(requests)
        self.replies: list[Any] = [None] * len(requests)
        self.done = done
        self._awaited = len(requests)

    def take(self, place: int, reply: Reply) -> None:
        self.replies[place] = reply
        self._awaited -= 1
        if reply.status >= 300:
            self.fail(NotDone(f"a request got {reply.status}: {reply.body[:300].decode(errors='replace')}"))
        elif not (self._awaited or self.done.done()):
            self.done.set_result(None)

    def fail(self, error: Exception) -> None:
        if not self.done.done():
            self.done.set_exception(error)


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self._received = bytearray()
        self._batch: _Batch | None = None

    def connection_lost(self, error: Exception | None) -> None:
        if self._batch:
            self._batch.fail(ConnectionError("the server closed a connection"))

    def work_on(self, batch: _Batch) -> None:
        self._place, request = next(batch.unsent, (None, None))
        self._batch = batch if request else None
        if request:
            self._sent_at = perf_counter()
            self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        if (body := _whole_body(received)) is not None:
            self._batch.take(self._place, Reply(int(received[9:12]), body, self._sent_at, perf_counter()))
            received.clear()
            self.work_on(self._batch)


def _whole_body(received: bytearray) -> bytes | None:
    """None until all of it has come. A reply with no length is in chunks."""
    if (start := received.find(b"\r\n\r\n") + 4) < 4:
        return None
    if length := _LENGTH.search(received, 0, start):
        return bytes(received[start:]) if len(received) - start >= int(length[1]) else None
    if not received.endswith(b"0\r\n\r\n"):
        return None
    chunks = []
    while (end := received.find(b"\r\n", start)) >= 0:
        size = int(received[start:end], 16)
        start = end + size + 4
        if size == 0:
            return b"".join(chunks)
        chunks.append(received[end + 2 : start - 2])
    return None
