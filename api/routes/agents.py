"""The routes that an agent calls. It only ever calls out."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ...domain import limits
from ...domain.errors import Conflict
from ...domain.events import Record
from ...domain.job_events import Exit, JobChanged, JobEnded, JobRequeued, JobStarted, JobStopping
from ...domain.node import Node, NodeEvent
from ...domain.policy import PolicyConfigured
from ...domain.text import check_name, check_range, check_text, check_word
from ...domain.token import TokenRevoked
from ...projections.state import State
from ...service.commands import agents
from ...service.moment import Moment
from ...service.runtime import Runtime
from ...service.side_tables import Chunk
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call, parse_wait
from ..decoding import convert
from ..parsers.cluster import parse_node
from ..routing import NODES, Routes
from ..schemas.agents import ExitBody, JoinBody, JoinedView, LaunchView, ReportBody, WorkView
from ..schemas.cluster import NodeBody
from ..schemas.queries import AgentQuery, WorkQuery, WriteQuery
from ..views.agents import launch_view, work_view

routes = Routes()

_CHANGES_OF_WORK = frozenset({JobStarted, JobStopping, JobChanged, JobEnded, JobRequeued})


@routes.add("POST /v1/nodes/{name}/join", "Join as a node's agent", JoinedView, body=JoinBody, roles=NODES)
async def join(call: Call[WriteQuery]) -> object:
    body, name = convert(call.document, JoinBody), check_name(call.name, "name")
    reported = parse_node(
        NodeBody(resources=body.resources, attributes=body.attributes, address=body.address)
    )
    agent_id = check_word(body.agent_id, "agent_id")

    def reply(moment: Moment, warnings: list[str] | Repeat) -> JoinedView:
        assert moment.state.ledger is not None
        return JoinedView(
            cluster_id=moment.state.ledger.cluster_id,
            warnings=[] if isinstance(warnings, Repeat) else warnings,
        )

    return await call.write(
        lambda transaction: agents.join(transaction, call.token.token_id, name, agent_id, reported), reply
    )


@routes.add(
    "POST /v1/nodes/{name}/report",
    "A heartbeat, with the state and the output of an agent's members",
    WorkView,
    body=ReportBody,
    roles=NODES,
    body_bytes=limits.REPORT_BYTES,
)
async def report(call: Call[WriteQuery]) -> object:
    body = convert(call.document, ReportBody)
    members = {(one.job, one.attempt, one.rank): one.exit and _parse_exit(one.exit) for one in body.members}
    node_in = partial(_node_in, call, body.agent_id)
    if body.output:
        wanted = await call.runtime.read(lambda moment: agents.members_on(moment.state, node_in(moment).name))
        chunks = [
            Chunk(
                one.job,
                one.attempt,
                one.rank,
                one.stream,
                check_range(one.offset, "offset", 0, 2**62),
                one.data,
            )
            for one in body.output
            if (one.job, one.attempt, one.rank) in wanted
        ]
        await call.side.add_output(chunks)

    def command(transaction: Transaction) -> None:
        agents.take_report(transaction, node_in(transaction), members)

    return await call.write(command, lambda moment, _: work_view(moment, node_in(moment)))


@routes.add("GET /v1/nodes/{name}/work", "What should run on a node", WorkView, query=WorkQuery, roles=NODES)
async def work(call: Call[WorkQuery]) -> object:
    def current(moment: Moment) -> WorkView:
        return work_view(moment, _node_in(call, call.query.agent_id, moment))

    if seconds := parse_wait(call.query.wait):
        await call.runtime.wait_until(
            _work_stream(call.name), lambda moment: current(moment).revision != call.query.after, seconds
        )
    return await call.runtime.read(current)


@routes.add(
    "GET /v1/nodes/{name}/work/{id}",
    "How to start a job on a node",
    LaunchView,
    query=AgentQuery,
    roles=NODES,
)
async def launch(call: Call[AgentQuery]) -> object:
    job_id = call.number("job")

    def find(moment: Moment) -> tuple[LaunchView, str | None]:
        node, job = _node_in(call, call.query.agent_id, moment), moment.state.index.holding.get(job_id)
        if job is None or job.spec.is_lease or not job.ranks_on(node.name):
            raise Conflict("not_granted", f"Job {job_id} has nothing to start on {node.name}.")
        return launch_view(moment, job, node), job.spec.environment_key

    view, key = await call.runtime.read(find)
    view.environment = await call.side.environment(key)
    if key and view.environment is None:
        raise Conflict("environment_lost", f"The environment of job {job_id} is no longer stored.")
    return view


def wake_agents(runtime: Runtime, state: State, records: Sequence[Record]) -> None:
    """Ends the long polls of the nodes whose work a commit has changed."""
    for record in records:
        event: Any = record.event
        if type(event) in _CHANGES_OF_WORK:
            job = state.jobs[event.job_id]
            for allocation in job.run.allocations if job.run and not job.spec.is_lease else ():
                runtime.watchers.notify(_work_stream(allocation.node))
        elif isinstance(event, NodeEvent):
            runtime.watchers.notify(_work_stream(event.node))
        elif isinstance(event, TokenRevoked):
            # That of an instance may be gone already.
            if (token := state.tokens.get(event.token_id)) and token.node:
                runtime.watchers.notify(_work_stream(token.node))
        elif isinstance(event, PolicyConfigured) and event.after.node_timeout != event.before.node_timeout:
            for node in state.nodes.values():
                runtime.watchers.notify(_work_stream(node.name))


def _work_stream(node: str) -> str:
    return f"work:{node}"


def _node_in(call: Call[Any], agent_id: str, moment: Moment) -> Node:
    # A long poll outlasts the check that was made when it began.
    agents.token_of(moment.state, call.token.token_id).check_valid(moment.now)
    return agents.node_of_agent(moment.state, call.token.token_id, call.name, agent_id)


def _parse_exit(body: ExitBody) -> Exit:
    exit_code = None if body.exit_code is None else check_range(body.exit_code, "exit_code", 0, 255)
    return Exit(exit_code, body.stopped, body.fault, body.message and check_text(body.message, "message"))
