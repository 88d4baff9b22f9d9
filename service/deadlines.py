"""What falls due with time: limits, lapsed leases, silent agents, drains and reservations."""

from ..domain.events import DEADLINE
from ..domain.job_events import WAITING
from ..domain.node import Node, NodeFellSilent, NodeState
from ..domain.reservation import Reservation
from ..projections.state import State
from .liveness import Liveness
from .losses import lose_node
from .transaction import Transaction


def next_deadline(state: State, liveness: Liveness) -> int | None:
    times = [*state.reservation_deadlines.values(), *state.drain_deadlines.values()]
    if first := state.index.first_deadline:
        times.append(first[0])
    if lapse := liveness.leases.first():
        times.append(lapse[0])
    if heard := liveness.agents.first():
        times.append(heard[0] + state.policy.node_timeout)
    return min(times) if times else None


def meet_deadlines(transaction: Transaction) -> None:
    state, now = transaction.state, transaction.now
    transaction.origin = DEADLINE
    while (first := state.index.first_deadline) and first[0] <= now:
        job = state.jobs[first[1]]
        transaction.change_job(job, job.meet_deadline(now))
    while (lapse := transaction.liveness.leases.first()) and lapse[0] <= now:
        job = state.jobs[lapse[1]]
        transaction.change_job(job, job.lapse())
    agents = transaction.liveness.agents
    while (heard := agents.first()) and heard[0] + state.policy.node_timeout <= now:
        agents.drop(name := heard[1])
        if (node := state.nodes.get(name)) and node.agent_digest and node.state is not NodeState.DOWN:
            transaction.emit(NodeFellSilent(name))
            lose_node(transaction, name, "fell silent")
    for name in _due(state.drain_deadlines, now):
        end_drain(transaction, state.nodes[name])
    for name in _due(state.reservation_deadlines, now):
        advance_reservation(transaction, state.reservations[name])


def end_drain(transaction: Transaction, node: Node) -> None:
    transaction.emit(node.meet_deadline())
    for job in transaction.state.index.held_on(node.name):
        transaction.change_job(job, job.leave_node(node.name, transaction.now))


def advance_reservation(transaction: Transaction, reservation: Reservation) -> None:
    """Starts and ends the occurrences that are due. Once it has none left, the jobs that wait for it end."""
    while event := reservation.meet_deadline(transaction.now):
        transaction.emit(event)
    if not reservation.is_live:
        for _, job in sorted(transaction.state.index.in_reservation.get(reservation.name, {}).items()):
            if job.state in WAITING:
                transaction.change_job(job, job.outlive_reservation())


def _due(deadlines: dict[str, int], now: int) -> list[str]:
    return sorted(name for name, deadline in deadlines.items() if deadline <= now) if deadlines else []
