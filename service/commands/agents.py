"""What an agent tells the writer: that it has joined, that it is alive, and how its members are."""

from collections.abc import Iterator, Mapping

from ...domain.amounts import GPU, describe_amount
from ...domain.errors import Conflict, Forbidden
from ...domain.job import Job
from ...domain.job_events import Exit, JobLaunched
from ...domain.node import Node, NodeAgentJoined, NodeSettings, NodeState
from ...domain.token import Token, TokenBound
from ...projections.state import State
from ..scheduling import lose_node, record_exit
from ..transaction import Transaction
from .nodes import configure_node, find_node

HEARTBEATS_IN_A_TIMEOUT = 4

# A job, an attempt and a rank.
Member = tuple[int, int, int]


def join(
    transaction: Transaction, token_id: int, name: str, agent_id: str, reported: NodeSettings
) -> list[str]:
    """Returns warnings for the agent to print."""
    state, now = transaction.state, transaction.now
    token, node = state.tokens[token_id], state.nodes.get(name)
    binds = token.node is None
    if binds:
        _check_may_bind(state, token, name, now)
    else:
        token.check_speaks_for(name)
    is_replacement = node is not None and node.agent_id not in (None, agent_id)
    silent_for = now - transaction.liveness.agents.of.get(name, 0)
    if is_replacement and silent_for < state.policy.node_timeout // 2:
        detail = f"Another agent is running as node {name}. Stop it and wait, or choose another --name."
        raise Conflict("agent_running", detail)
    settings = node.settings_with(reported) if node else reported
    configure_node(transaction, name, settings)
    node = state.nodes[name]
    if binds:
        transaction.emit(TokenBound(token_id, name))
    if is_replacement:
        lose_node(transaction, name, "has a new agent, with no record of the job", commands_only=True)
    if (node.agent_id, node.reported) != (agent_id, reported):
        transaction.emit(NodeAgentJoined(name, agent_id, reported))
    transaction.liveness.hear(node, now)
    return list(_differences(settings, reported))


def node_of_agent(state: State, token_id: int, name: str, agent_id: str) -> Node:
    state.tokens[token_id].check_speaks_for(name)
    node = find_node(state, name)
    if node.agent_id != agent_id:
        code, has = ("agent_replaced", "another") if node.agent_id else ("not_joined", "no")
        raise Conflict(code, f"Node {name} has {has} agent.")
    return node


def members_on(state: State, name: str) -> dict[Member, Job]:
    """Those that should be running or stopping there."""
    return {
        (job.job_id, job.attempt, rank): job
        for job in state.index.held_on(name)
        if not job.spec.is_lease
        for rank in job.ranks_on(name)
    }


def take_report(transaction: Transaction, node: Node, members: Mapping[Member, Exit | None]) -> None:
    """`members` is all that the agent has a record of, with None for those that still run."""
    transaction.liveness.hear(node, transaction.now)
    wanted = members_on(transaction.state, node.name)
    for member, job in wanted.items():
        rank = member[2]
        if member not in members:
            if rank in job.launched:
                lost = Exit(fault="lost", message=f"The agent of {node.name} has no record of it.")
                record_exit(transaction, job, rank, lost)
        elif exit := members[member]:
            record_exit(transaction, job, rank, exit)
        elif rank not in job.launched:
            transaction.emit(JobLaunched(job.job_id, rank))
    has_stale_work = any(exit is None and member not in wanted for member, exit in members.items())
    if node.state_before_silence and not has_stale_work:
        transaction.emit(node.change_state(node.state_before_silence, only_from=NodeState.DOWN))


def _check_may_bind(state: State, token: Token, name: str, now: int) -> None:
    """A token that names no node cannot take one over, unless its user is that node's name."""
    is_taken = (name in state.nodes and state.nodes[name].agent_id) or any(
        other.node == name and other.revoked_at is None and not other.is_expired(now)
        for other in state.tokens.values()
    )
    if is_taken and token.user != name:
        detail = f"Node {name} belongs to another token. Issue one with `--node {name}`."
        raise Forbidden("not_your_node", detail)


def _differences(settings: NodeSettings, reported: NodeSettings) -> Iterator[str]:
    for resource, amount in settings.resources.items():
        if resource in reported.resources and amount != reported.resources[resource]:
            found = describe_amount(resource, reported.resources[resource])
            yield f"The operator has set this node to {describe_amount(resource, amount)}, not {found}."
        elif resource == GPU and resource not in reported.resources:
            yield f"The operator has given this node {describe_amount(resource, amount)}, but it has none."
