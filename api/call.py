"""One authenticated request, as a route's handler sees it."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from hashlib import sha256
from typing import Any, Generic, TypeVar

from aiohttp import web
from msgspec import json

from ..domain import limits
from ..domain.errors import bad_value, not_found
from ..domain.events import Cause, Origin, RequestKey
from ..domain.text import check_text, check_word
from ..domain.times import SECOND, parse_duration
from ..domain.token import Token
from ..service.moment import Moment
from ..service.reader import At, Reader
from ..service.runtime import Runtime
from ..service.side_store import SideStore
from ..service.transaction import Transaction
from ..service.writer import Request
from .parsers.history import parse_at
from .parties import party_of_read, party_of_write
from .racing import first_answer
from .schemas.queries import Query
from .views.viewer import Viewer

Parameters = TypeVar("Parameters", bound=Query, covariant=True)
Answer = TypeVar("Answer")

# It may be sent to the reader's process, so it must be a module's function or a partial of one.
Question = Callable[[Moment, Viewer], object]
LogQuestion = Callable[[Reader, At, Viewer], object]

_PATIENCE_SECONDS = 0.1


class Call(Generic[Parameters]):
    """`document` is the body as plain JSON values, or None for a route that takes none."""

    def __init__(
        self,
        request: web.Request,
        runtime: Runtime,
        side: SideStore,
        token: Token,
        query: Parameters,
        document: Any,
    ) -> None:
        self.request = request
        self.runtime = runtime
        self.side = side
        self.token = token
        self.query = query
        self.document = document

    @property
    def name(self) -> str:
        return check_text(self.request.match_info["name"], "name", limits.NAME_CHARACTERS)

    def number(self, kind: str) -> int:
        text = self.request.match_info["id"]
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise not_found(kind, text)
        return int(text)

    def viewer(self, moment: Moment) -> Viewer:
        return Viewer.of(self.token, moment.state)

    async def read(self, question: Question, at: str | None, *, from_history: bool = False) -> object:
        """Asks live state, or the reader for the past. Either way the caller's rights are those of today."""
        if at is not None or from_history:
            return await self.read_log(partial(_ask_moment, question), at)
        runtime = self.runtime
        live = runtime.read(lambda moment: question(moment, self.viewer(moment)))
        if not runtime.is_writing:
            return await live
        # A deep plan can keep the writer for seconds. The reader has all that is durable too.
        return await first_answer(live, partial(self._read_present, question), _PATIENCE_SECONDS)

    async def _read_present(self, question: Question) -> bytes:
        runtime = self.runtime
        party, now = self._party(), At(runtime.position, runtime.writer.now(), True)

        def ask(function: Callable[[Reader], Answer]) -> Awaitable[Answer]:
            return runtime.reader_turns.take(party, self.token.user, partial(runtime.reader.call, function))

        # A step at a time, so that the reader is let go once the writer has answered.
        while await ask(partial(_step_towards, now)):
            pass
        return await ask(partial(_ask_present, question, self.token, now))

    async def read_log(self, question: LogQuestion, at: str | None, *, needs_tables: bool = True) -> bytes:
        """The answer as JSON, or as it is if it is bytes."""
        viewer, moment = await self.runtime.read(lambda live: (self.viewer(live), parse_at(at, live)))
        # A step at a time, so that others get their turns while the reader has far to go.
        while needs_tables and await self.ask_reader(viewer, partial(_step_towards, moment)):
            pass
        return await self.ask_reader(viewer, partial(_answer, moment, question, viewer))

    async def ask_reader(self, viewer: Viewer, function: Callable[[Reader], Answer]) -> Answer:
        ask = partial(self.runtime.reader.call, function)
        return await self.runtime.reader_turns.take(party_of_read(self.token, viewer), viewer.user, ask)

    def storing(self, environment: dict[str, str] | None) -> AbstractAsyncContextManager[str | None]:
        if environment is None:
            return nullcontext()
        return self.side.environment_for_submission(environment, self._party(), self.token.user)

    async def write(
        self, command: Callable[[Transaction], Any], reply: Callable[[Moment, Any], Answer]
    ) -> Answer:
        """`reply` is given the command's result, or a `Repeat`, once that is durable."""
        request, token_id = self.request, self.token.token_id

        def authorized(transaction: Transaction) -> Any:
            # The token may have been revoked while this request stood in the queue.
            transaction.state.tokens.get(token_id, self.token).check_valid(transaction.now)
            return command(transaction)

        cause = Cause("request", f"{request.method} {request.rel_url.raw_path}"[: limits.TEXT_CHARACTERS])
        origin = Origin(self.token.actor, cause, request.query.get("reason") or None)
        party = self._party()
        return await self.runtime.execute(Request(authorized, origin, self._request_key(cause)), reply, party)

    def _party(self) -> str:
        return party_of_write(self.request, self.document, self.token, self.runtime.writer.state)

    def _request_key(self, cause: Cause) -> RequestKey | None:
        key = self.request.headers.get("Idempotency-Key")
        if key is None:
            return None
        # How long the caller waits, and why they ask, may differ between tries of one request.
        query = sorted(pair for pair in self.request.query.items() if pair[0] not in ("wait", "reason"))
        fingerprint = sha256(json.encode([cause.request, query, self.document], order="sorted"))
        return RequestKey(check_word(key, "Idempotency-Key"), fingerprint.hexdigest()[:32])


def parse_wait(text: str | None) -> float:
    seconds = 0 if text is None else parse_duration(text, "wait") / SECOND
    if seconds > limits.WAIT_SECONDS:
        raise bad_value("wait", text, "is too long. Wait for at most 1h, and then ask again.")
    return seconds


def _step_towards(at: At, reader: Reader) -> bool:
    return at.position > reader.stored and reader.position(at) > reader.stored and reader.step()[1]


def _ask_moment(question: Question, reader: Reader, at: At, viewer: Viewer) -> object:
    return question(reader.moment(at), viewer)


def _ask_present(question: Question, token: Token, at: At, reader: Reader) -> bytes:
    moment = reader.moment(at)
    # If this server has been deposed, its successor may have revoked the token.
    moment.state.tokens.get(token.token_id, token).check_valid(moment.now)
    try:
        return json.encode(question(moment, Viewer.of(token, moment.state)))
    finally:
        # What keeps the writer may be a recovery, which can empty the tables of finished jobs.
        reader.check_cursor()


def _answer(at: At, question: LogQuestion, viewer: Viewer, reader: Reader) -> bytes:
    answer = question(reader, at, viewer)
    return answer if isinstance(answer, bytes) else json.encode(answer)
