"""What an agent tells the writer: that it has joined, that it is alive, and how its members are."""

from collections.abc import Iterator, Mapping

from msgspec import structs

from ...domain.amounts import GPU, describe_amount
from ...domain.errors import Conflict, Forbidden, Unauthenticated
from ...domain.instance import COMING, JOINED, instance_id_in
from ...domain.job import Job
from ...domain.job_events import Exit, JobLaunched
from ...domain.node import Node, NodeAgentJoined, NodeSettings, NodeState
from ...domain.token import Token, TokenBound, digest_of
from ...projections.state import State
from ..instances import make_ready
from ..losses import lose_node, record_exit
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
    token, node, agent_digest = token_of(state, token_id), state.nodes.get(name), digest_of(agent_id)
    if (instance_id := instance_id_in(name)) is not None:
        return _join_rented(transaction, token, name, instance_id, agent_digest, reported)
    binds = token.node is None
    if binds:
        _check_may_bind(state, token, name, now)
    else:
        token.check_speaks_for(name)
    is_replacement = node is not None and node.agent_digest not in (None, agent_digest)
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
    if (node.agent_digest, node.reported) != (agent_digest, reported):
        transaction.emit(NodeAgentJoined(name, agent_digest, reported))
    transaction.liveness.hear(node, now)
    return list(_differences(settings, reported))


def node_of_agent(state: State, token_id: int, name: str, agent_id: str) -> Node:
    token_of(state, token_id).check_speaks_for(name)
    node = find_node(state, name)
    if node.agent_digest != digest_of(agent_id):
        code, has = ("agent_replaced", "another") if node.agent_digest else ("not_joined", "no")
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


def token_of(state: State, token_id: int) -> Token:
    if token_id not in state.tokens:
        raise Unauthenticated("token_revoked", "The instance of this token is gone.")
    return state.tokens[token_id]


def _join_rented(
    transaction: Transaction,
    token: Token,
    name: str,
    instance_id: int,
    agent_digest: str,
    reported: NodeSettings,
) -> list[str]:
    """Any job on an instance can read its token from the cloud, so that admits one agent and no other."""
    state = transaction.state
    instance, node = state.instances.get(instance_id), state.nodes.get(name)
    if not (
        instance and instance.launch and instance.launch.token_id == token.token_id and instance.name == name
    ):
        raise Forbidden("not_your_node", f"This is not the token with which {name} was launched.")
    if instance.state not in COMING | JOINED or (node and node.agent_digest not in (None, agent_digest)):
        raise Forbidden("token_used", f"The token of {name} has been used already.")
    declared = instance.node_settings()
    attributes = reported.attributes | declared.attributes
    make_ready(
        transaction, instance, structs.replace(declared, attributes=attributes, address=reported.address)
    )
    if state.nodes[name].agent_digest is None:
        transaction.emit(NodeAgentJoined(name, agent_digest, reported))
    transaction.liveness.hear(state.nodes[name], transaction.now)
    short = {
        name: amount
        for name, amount in declared.resources.items()
        if amount > reported.resources.get(name, amount)
    }
    return [
        f"Its type promises {describe_amount(*pair)}, which is more than it has." for pair in short.items()
    ]


def _check_may_bind(state: State, token: Token, name: str, now: int) -> None:
    """A token that names no node cannot take one over, unless its user is that node's name."""
    is_taken = (name in state.nodes and state.nodes[name].agent_digest) or any(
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
