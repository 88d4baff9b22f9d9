"""Makes the cluster match a description of it, wholly or not at all."""

from collections.abc import Iterator
from typing import Any

from ..domain.amounts import describe_amounts
from ..domain.errors import about
from ..domain.job_spec import DEFAULT_QUEUE
from ..domain.provider import VIRTUAL
from ..domain.text import check_name
from ..projections.state import State
from ..service.moment import Moment
from ..service.transaction import Transaction
from .kinds import KINDS, NODE, QUEUE, RATE, RESERVATION, Kind
from .schemas.cluster import AppliedView, ChangeView, ClusterBody
from .schemas.queues import QueueBody
from .views.projects import warnings_about
from .views.reservations import warnings_about_reservation


def apply_cluster(
    transaction: Transaction, cluster: ClusterBody, *, dry_run: bool = False, prune: bool = False
) -> AppliedView:
    """Tries it on a copy first, which both finds any refusal and shows the difference."""
    trial = transaction.trial()
    _configure(trial, cluster, prune)
    changed = dict.fromkeys(record.originator_id.partition(":")[::2] for record in trial.records)
    kinds = {kind.name: kind for kind in KINDS}
    changes = [_change(kinds[kind], name, transaction, trial) for kind, name in changed if kind in kinds]
    if not dry_run:
        _configure(transaction, cluster, prune)
    return AppliedView(
        dry_run=dry_run, changes=changes, warnings=list(_warnings(trial.state, trial.now, cluster))
    )


def _configure(transaction: Transaction, cluster: ClusterBody, prune: bool) -> None:
    state = transaction.state
    types = [kind for provider in cluster.providers.values() for kind in provider.types.values()]
    declared = state.declared | {
        name: 0 for one in (*cluster.nodes.values(), *types) for name in one.resources
    }
    if prune:
        # Before the rest, since a reservation or a rate that takes its place would clash with it.
        _prune(transaction, RESERVATION, cluster)
        _prune(transaction, RATE, cluster)
    for kind in KINDS:
        for name, body in _bodies(kind, cluster).items():
            with about(f"{kind.name} {name[:80]!r}" if kind.remove else kind.name):
                kind.configure(transaction, check_name(name, "name") if kind.remove else name, body, declared)
    for kind in reversed(KINDS) if prune else ():
        _prune(transaction, kind, cluster)


def _prune(transaction: Transaction, kind: Kind, cluster: ClusterBody) -> None:
    for name in sorted(kind.objects(transaction.state).keys() - _bodies(kind, cluster).keys()):
        if kind is QUEUE and name == DEFAULT_QUEUE:
            kind.configure(transaction, name, QueueBody(), {})
        elif kind.remove and not (kind is NODE and transaction.state.nodes[name].is_rented):
            kind.remove(transaction, name)


def _bodies(kind: Kind, cluster: ClusterBody) -> dict[str, Any]:
    section = getattr(cluster, kind.section)
    return section if kind.remove else {} if section is None else {"": section}


def _change(kind: Kind, name: str, now: Moment, then: Moment) -> ChangeView:
    before, after = kind.settings(now, name), kind.settings(then, name)
    action = "create" if before is None else "remove" if after is None else "update"
    return ChangeView(kind=kind.name, name=name, action=action, before=before, after=after)


def _warnings(state: State, now: int, cluster: ClusterBody) -> Iterator[str]:
    for name in cluster.projects:
        yield from warnings_about(state.projects[name])
    for name in cluster.reservations:
        yield from warnings_about_reservation(state, state.reservations[name], now)
    for name, provider in cluster.providers.items():
        if provider.join_url is None and provider.driver not in ("local", VIRTUAL):
            yield f"Provider {name} has no join_url, so its instances call the servers' own addresses."
    if cluster.providers and not any(queue.settings.cloud for queue in state.queues.values()):
        yield "No queue has `cloud: true`, so no job will use the providers."
    if excess := state.pool.overpromised:
        yield f"Private quotas promise more than the ready nodes have, by {describe_amounts(excess)}."
