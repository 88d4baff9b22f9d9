"""The one writer: a synchronous state machine from requests to durable events."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from ..domain.errors import Invalid, Refusal, Unavailable
from ..domain.events import Origin, Record, RequestKey
from ..domain.token import TokenEvent
from ..projections.state import RECEIPT_LIFETIME, Receipt, State
from .cloud_faults import CloudFaults
from .deadlines import meet_deadlines, next_deadline
from .liveness import Liveness
from .moment import Archive, Moment
from .scheduling import schedule
from .transaction import Transaction

_logger = logging.getLogger(__name__)

Clock = Callable[[], int]
Command = Callable[[Transaction], Any]


class Store(Archive, Protocol):
    def recover(self) -> State:
        """Takes the right to write, and returns the state at the head of the log."""
        ...

    def append(self, records: Sequence[Record]) -> None: ...

    def receipts(self, keys: Sequence[str]) -> dict[tuple[str, str], Receipt]: ...


class Request(NamedTuple):
    command: Command
    origin: Origin
    key: RequestKey | None = None


class Repeat(NamedTuple):
    """The result of a request that had already taken effect. `stream` is what it first touched then."""

    stream: str

    @property
    def number(self) -> int:
        """The id of what the request created."""
        return int(self.stream.partition(":")[2])


class Commit(NamedTuple):
    """For each request, its command's result, a `Repeat`, or the exception that stopped it."""

    results: list[Any]
    records: list[Record]
    faults: Sequence[Exception] = ()


class Writer:
    """Live state runs ahead of the log only inside `process`. If that fails, `recover` rebuilds it."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self.state = State()
        self.liveness = Liveness()
        self._cloud_faults = CloudFaults()
        self.is_sound = False
        self._pass_due_at: int | None = None
        # A server on the real clock sets these.
        self.was_interrupted: Callable[[], bool] = lambda: False
        self.on_timed: Callable[[str, float], None] = lambda _stage, _seconds: None

    def recover(self) -> None:
        self.is_sound = False
        self.state, self.liveness = self._store.recover(), Liveness()
        self.is_sound, self._pass_due_at = True, self._renew_all()

    def _renew_all(self) -> int:
        now = self.now()
        for job in self.state.jobs.values():
            self.liveness.renew(job, now)
        for node in self.state.nodes.values():
            self.liveness.hear(node, now)
        return now

    def now(self) -> int:
        return max(self._clock(), self.state.time)

    def moment(self) -> Moment:
        return Moment(self.state, self.now(), self._store)

    def wake_at(self) -> int | None:
        """When `process` has work even with no requests."""
        due, deadline = self._pass_due_at, next_deadline(self.state, self.liveness)
        return due if deadline is None else deadline if due is None else min(due, deadline)

    def process(self, requests: Sequence[Request] = ()) -> Commit:
        """Meets deadlines, runs the commands and a pass, and commits all their events in one append."""
        try:
            if not self.is_sound:
                self.recover()
            keys = [request.key.key for request in requests if request.key]
            receipts = self._store.receipts(keys) if keys else {}
            now = self.now()
            # Silence while the server could not hear is nobody's fault.
            while self.was_interrupted():
                now = self._renew_all()
            transaction = Transaction(
                self.state, now, self._store, self.liveness, cloud_faults=self._cloud_faults
            )
            meet_deadlines(transaction)
            results = [self._run(transaction, request, receipts) for request in requests]
            is_due = self._pass_due_at is not None and self._pass_due_at <= transaction.now
            if is_due or any(not isinstance(record.event, TokenEvent) for record in transaction.records):
                began = time.perf_counter()
                self._pass_due_at = schedule(transaction)
                self.on_timed("pass", time.perf_counter() - began)
            if transaction.records:
                began = time.perf_counter()
                self._store.append(transaction.records)
                self.on_timed("commit", time.perf_counter() - began)
        except Exception as error:
            _logger.exception("A commit failed; state will be rebuilt from the log.")
            self.is_sound = False
            refusal = Unavailable(
                "log_unavailable", "The log cannot be written now. Retry with the same Idempotency-Key."
            )
            refusal.__cause__ = error
            return Commit([refusal] * len(requests), [])
        return Commit(results, transaction.records, transaction.faults)

    def _run(
        self, transaction: Transaction, request: Request, receipts: dict[tuple[str, str], Receipt]
    ) -> Any:
        if key := request.key:
            whose = request.origin.actor.user or "", key.key
            receipt = self.state.receipts.get(whose) or receipts.get(whose)
            if receipt and transaction.now < receipt.time + RECEIPT_LIFETIME:
                return Repeat(receipt.stream) if receipt.fingerprint == key.fingerprint else _reused(key)
        emitted = len(transaction.records)
        transaction.origin, transaction.request_key = request.origin, request.key
        try:
            return request.command(transaction)
        except Exception as error:
            # A command that stops halfway has left state that must not be stored.
            if len(transaction.records) > emitted:
                raise
            return error.with_traceback(None) if isinstance(error, Refusal) else error
        finally:
            transaction.request_key = None


def _reused(key: RequestKey) -> Invalid:
    detail = f"Idempotency-Key: {key.key!r} was used for a different request. Use a new key for each request."
    return Invalid("idempotency_key_reused", detail, {"field": "Idempotency-Key"})
