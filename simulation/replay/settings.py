"""Repeats what the operators did, and keeps the what-if's changes in force over it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec import structs

from ...api.decoding import convert, merge_patch
from ...api.kinds import KINDS, NODE, PROVIDER, RESERVATION, Kind
from ...api.parsers.cloud import parse_provider
from ...api.schemas.cloud import ProviderBody
from ...domain.cloud import CloudConfigured
from ...domain.errors import Refusal, about, suggest
from ...domain.events import Event, Record
from ...domain.instance import instance_id_in
from ...domain.ledger import WriterStarted
from ...domain.node import NodeConfigured, NodeEvent, NodeFellSilent, NodeState, NodeStateChanged
from ...domain.policy import PolicyConfigured
from ...domain.pool import PoolConfigured
from ...domain.project import ProjectConfigured
from ...domain.provider import VIRTUAL, ProviderConfigured, ProviderSettings
from ...domain.queue import QueueConfigured
from ...domain.rate import RateConfigured
from ...domain.reservation import OccurrenceDeferred, ReservationConfigured, ReservationEnded
from ...service.commands import nodes, projects, providers, queues, rates, reservations
from ...service.deadlines import advance_reservation, end_drain
from ...service.losses import lose_node
from ...service.transaction import Transaction
from ..virtual_cloud import give_agent


def _configure_provider(transaction: Transaction, name: str, settings: ProviderSettings) -> None:
    """No driver is called here, so one may be swapped for another while its instances run."""
    provider = transaction.state.providers.get(name)
    transaction.emit(ProviderConfigured(name, provider.settings if provider else None, settings))


_KINDS = {kind.name: kind for kind in KINDS}
_CONFIGURE: dict[type[Event], Callable[[Transaction, str, Any], None]] = {
    PolicyConfigured: lambda transaction, _, after: queues.configure_scheduler(transaction, after),
    PoolConfigured: lambda transaction, _, after: projects.configure_pool(transaction, after),
    CloudConfigured: lambda transaction, _, after: providers.configure_cloud(transaction, after),
    ProjectConfigured: projects.configure_project,
    NodeConfigured: nodes.configure_node,
    ProviderConfigured: _configure_provider,
    QueueConfigured: queues.configure_queue,
    RateConfigured: rates.configure_rate,
}


class _Patch(NamedTuple):
    """`fields` is None for an object that is to be removed."""

    kind: Kind
    name: str
    fields: dict[str, Any] | None

    @property
    def stream(self) -> str:
        return f"{self.kind.name}:{self.name}"


def is_operators(record: Record) -> bool:
    """Whether it is a change to the cluster that neither the core nor the virtual cloud makes by itself."""
    match event := record.event:
        case NodeEvent():
            is_end_of_drain = isinstance(event, NodeStateChanged) and record.origin.cause.kind == "deadline"
            return instance_id_in(event.node) is None and not is_end_of_drain
        case ReservationEnded():
            return event.released
        case ReservationConfigured() | OccurrenceDeferred() | WriterStarted():
            return True
        case _:
            return type(event) in _CONFIGURE


class Operators:
    """`created_later` are the streams of the objects that the log has yet to make: their patches wait."""

    def __init__(self, changes: Mapping[str, Any], created_later: set[str]) -> None:
        self._patches = {patch.stream: patch for patch in _patches(changes)}
        self._created_later = created_later
        self._waiting = dict(self._patches)
        self._applied: set[str] = set()
        # Why each patch that is waiting could not be applied when it was last tried.
        self.refusals: dict[str, Refusal] = {}
        self.warnings: dict[str, str] = {}
        self.refused_repeats: list[Refusal] = []

    @property
    def is_waiting(self) -> bool:
        """Whether some change has yet to be applied for the first time."""
        return not self._patches.keys() <= self._applied

    def apply_changes(self, transaction: Transaction) -> None:
        """One that is refused may name what the log has yet to make, so it is tried again later."""
        for stream, patch in list(self._waiting.items()):
            try:
                with about(f"{patch.kind.name} {patch.name!r}" if patch.name else patch.kind.name):
                    self._apply(transaction, patch)
            except Refusal as refusal:
                self.refusals[stream] = refusal
            else:
                del self._waiting[stream]
                self.refusals.pop(stream, None)

    def repeat(self, transaction: Transaction, event: Event) -> None:
        patch = self._patches.get(event.stream)
        if patch and patch.fields is None and event.stream not in self._waiting:
            return
        try:
            _repeat(transaction, event)
        except Refusal as refusal:
            self.refused_repeats.append(refusal)
        if patch and (type(event) in _CONFIGURE or isinstance(event, ReservationConfigured)):
            self._created_later.add(event.stream)
            self._waiting[event.stream] = patch
        self.apply_changes(transaction)

    def _apply(self, transaction: Transaction, patch: _Patch) -> None:
        kind, name, fields = patch
        real = kind.settings(transaction, name)
        if real is None and patch.stream in self._created_later:
            return
        if fields is None:
            _remove(transaction, kind, name)
        else:
            self._merge(transaction, patch, real, fields)
        self._applied.add(patch.stream)

    def _merge(
        self, transaction: Transaction, patch: _Patch, real: dict[str, Any] | None, fields: dict[str, Any]
    ) -> None:
        kind, name, state = patch.kind, patch.name, transaction.state
        if real is None and kind not in (NODE, PROVIDER):
            hint = suggest(name, kind.objects(state))
            self.warnings[patch.stream] = f"The log has no {kind.name} {name!r}, so it is added.{hint}"
        document = merge_patch(real, fields, depth=1)
        if kind is PROVIDER:
            document |= {"driver": VIRTUAL, "options": {}}
        elif kind is RESERVATION and fields.keys() & {"nodes", "count"}:
            document |= {"nodes": fields.get("nodes"), "count": fields.get("count")}
        body = convert(document, kind.body)
        if isinstance(body, ProviderBody):
            _configure_provider(transaction, name, parse_provider(name, body))
        else:
            kind.configure(transaction, name, body, state.declared)
        if kind is NODE and real is None:
            give_agent(transaction, name)


def _patches(changes: Mapping[str, Any]) -> Iterator[_Patch]:
    """Each after those that it may refer to, and removals last."""
    patches: list[_Patch] = []
    for kind in KINDS:
        if section := changes.get(kind.section):
            named: dict[str, Any] = section if kind.remove else {"": section}
            patches += (_Patch(kind, name, fields) for name, fields in named.items())
    yield from (patch for patch in patches if patch.fields is not None)
    yield from (patch for patch in reversed(patches) if patch.fields is None)


def _remove(transaction: Transaction, kind: Kind, name: str) -> None:
    kind.show(transaction, name)
    remove = partial(nodes.remove_node, force=True) if kind is NODE else kind.remove
    assert remove is not None
    remove(transaction, name)


def _repeat(transaction: Transaction, event: Event) -> None:
    kind, _, name = event.stream.partition(":")
    after = structs.asdict(event).get("after")
    if isinstance(event, WriterStarted):
        transaction.emit(event)
    elif isinstance(event, ReservationEnded):
        reservations.release_reservation(transaction, name)
    elif isinstance(event, OccurrenceDeferred):
        reservation = reservations.find_reservation(transaction.state, name)
        reservations.defer_occurrence(transaction, name, reservation.occurrence_id(event.index))
    elif isinstance(event, NodeEvent) and not isinstance(event, NodeConfigured):
        _repeat_on_node(transaction, event)
    elif after is None:
        _remove(transaction, _KINDS[kind], name)
    elif isinstance(event, ReservationConfigured):
        _book(transaction, event)
    else:
        _CONFIGURE[type(event)](transaction, name, after)


def _repeat_on_node(transaction: Transaction, event: NodeEvent) -> None:
    node = nodes.find_node(transaction.state, event.node)
    if isinstance(event, NodeStateChanged) and node.drain_deadline == transaction.now:
        end_drain(transaction, node)
    transaction.emit(event)
    if isinstance(event, NodeStateChanged | NodeFellSilent) and node.state is NodeState.DOWN:
        lose_node(transaction, node.name, "went down")


def _book(transaction: Transaction, event: ReservationConfigured) -> None:
    """On the nodes that it really got, whatever runs there now."""
    old = transaction.state.reservations.get(event.reservation)
    assert event.after is not None
    if old and (event.before is None or old.settings.calendar != event.after.calendar):
        transaction.emit(old.end_occurrence(transaction.now))
    before = old.settings if old and event.before else None
    transaction.emit(structs.replace(event, before=before))
    advance_reservation(transaction, transaction.state.reservations[event.reservation])
