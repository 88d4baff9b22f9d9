"""A standby answers plain reads itself, and passes everything else on to the leader."""

import asyncio
import logging
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web
from yarl import URL

from ..domain.errors import Unavailable
from ..domain.events import Record
from ..domain.ledger import WriterStarted
from ..projections.state import State
from ..service.leadership import Standing
from ..service.runtime import Runtime
from .decoding import Malformed
from .responses import problem_response

_logger = logging.getLogger(__name__)

_FORWARDED = "Tenure-Forwarded"
_OWN_PATHS = ("/healthz", "/readyz", "/openapi.json", "/metrics")
_OF_ONE_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te", "upgrade"}
_CONNECT_SECONDS = 2

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Forwarding:
    """A request that is with a leader when it is replaced is given up, since a frozen one never answers."""

    def __init__(self, runtime: Runtime, trust: ssl.SSLContext | None) -> None:
        self._runtime, self._trust = runtime, trust
        self._session: aiohttp.ClientSession | None = None
        self._under_way: dict[asyncio.Timeout, web.Request] = {}
        self._complaint = ""
        runtime.observers.append(self._observe)

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        try:
            yield
        finally:
            if self._session:
                await self._session.close()

    def stop(self) -> None:
        """Sends home those who only wait, as a leader does when it stops. The rest are finished."""
        _give_up(patience for patience, request in self._under_way.items() if "wait" in request.query)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        runtime = self._runtime
        if runtime.is_leader or request.path in _OWN_PATHS:
            return await handler(request)
        is_plain_read = (
            request.method == "GET" and request.path.startswith("/v1/") and "wait" not in request.query
        )
        if is_plain_read or runtime.standing is Standing.CUT_OFF:
            try:
                # Catches up first, or a token that has just been revoked would be let in.
                await runtime.read(lambda _: None)
            except Unavailable as refusal:
                return problem_response(refusal)
        if is_plain_read or runtime.is_leader or _is_garbled(request):
            return await handler(request)
        return await self._pass_on(request)

    async def _pass_on(self, request: web.Request) -> web.StreamResponse:
        ledger, response = self._runtime.writer.state.ledger, web.StreamResponse()
        if ledger and ledger.url and _FORWARDED not in request.headers:
            with suppress(aiohttp.ClientError, TimeoutError, ConnectionError):
                async with asyncio.timeout(None) as patience:
                    self._under_way[patience] = request
                    try:
                        return await self._forward(request, ledger.url, response)
                    except aiohttp.ClientConnectorError as error:
                        self._complain(f"The leader at {ledger.url} cannot be called: {error}")
                    finally:
                        del self._under_way[patience]
        if response.prepared and request.transport:
            # Half a reply must not look like a whole one.
            request.transport.abort()
            return response
        if request.content.exception():
            return problem_response(
                Malformed("malformed_body", "The body was cut short, or its encoding is broken.")
            )
        return problem_response(
            Unavailable("no_leader", "No leader answers now. Retry with the same Idempotency-Key.")
        )

    async def _forward(
        self, request: web.Request, leader: str, response: web.StreamResponse
    ) -> web.StreamResponse:
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust or True),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        # The body has been decompressed on its way in.
        dropped = {*_OF_ONE_HOP, "content-encoding"}
        headers = [(name, value) for name, value in request.headers.items() if name.lower() not in dropped]
        async with self._session.request(
            request.method,
            URL(leader.rstrip("/") + request.rel_url.raw_path_qs, encoded=True),
            headers=[*headers, (_FORWARDED, "1")],
            data=request.content if request.body_exists else None,
            allow_redirects=False,
        ) as answer:
            response.set_status(answer.status)
            response.headers.extend(
                (name, value) for name, value in answer.headers.items() if name.lower() not in _OF_ONE_HOP
            )
            response.content_length = answer.content_length
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
            return response

    def _complain(self, complaint: str) -> None:
        """Once, not for each request. A wrong --advertise or --ca shows nowhere else."""
        if complaint != self._complaint:
            self._complaint = complaint
            _logger.warning("%s", complaint)

    def _observe(self, state: State, records: Sequence[Record]) -> None:
        if self._under_way and any(isinstance(record.event, WriterStarted) for record in records):
            _give_up(self._under_way)


def _is_garbled(request: web.Request) -> bool:
    """Bytes that are not UTF-8 would be dropped on the way, leaving another key. Any server refuses them."""
    values = "".join(request.headers.get(name, "") for name in ("Authorization", "Idempotency-Key"))
    return values.encode(errors="ignore").decode() != values


def _give_up(timeouts: Iterable[asyncio.Timeout]) -> None:
    for patience in timeouts:
        if not patience.expired():
            patience.reschedule(asyncio.get_running_loop().time())
