"""What an agent is told."""

from hashlib import sha256

from ...domain.amounts import to_numbers
from ...domain.job import Job
from ...domain.job_events import JobState
from ...domain.node import Node
from ...domain.times import to_seconds
from ...service.commands.agents import HEARTBEATS_IN_A_TIMEOUT, members_on
from ...service.moment import Moment
from ..schemas.agents import LaunchView, OrderView, PlaceView, WorkView


def work_view(moment: Moment, node: Node) -> WorkView:
    state = moment.state
    members = members_on(state, node.name)
    orders = [(member, job.state, job.stop_by) for member, job in members.items()]
    return WorkView(
        revision=sha256(repr((orders, state.policy.node_timeout)).encode()).hexdigest()[:16],
        position=state.position,
        report_every=to_seconds(state.policy.node_timeout // HEARTBEATS_IN_A_TIMEOUT),
        orders=[_order_view(job, rank, moment.now) for (_, _, rank), job in members.items()],
    )


def launch_view(moment: Moment, job: Job, node: Node) -> LaunchView:
    assert job.run is not None
    spec, allocations = job.spec, job.run.allocations
    leader = moment.state.nodes.get(allocations[0].node)
    return LaunchView(
        job=job.job_id,
        attempt=job.attempt,
        project=spec.project,
        user=spec.user,
        name=spec.name,
        command=list(spec.command or ()),
        directory=spec.directory,
        environment=None,
        resources=to_numbers(spec.resources),
        array_id=spec.array.array_id if spec.array else None,
        array_index=spec.array.index if spec.array else None,
        nodes=[allocation.node for allocation in allocations],
        leader_address=(leader and leader.settings.address) or allocations[0].node,
        places=[PlaceView(rank=rank, gpus=list(allocations[rank].gpus)) for rank in job.ranks_on(node.name)],
        output_limit=moment.state.policy.output_limit,
    )


def _order_view(job: Job, rank: int, now: int) -> OrderView:
    is_stopping, grace, stop_in = job.state is JobState.STOPPING, job.spec.grace, None
    if job.stop_by is not None:
        stop_in = 0 if is_stopping else to_seconds(max(0, job.stop_by - grace - now))
        grace = min(grace, max(0, job.stop_by - now))
    return OrderView(
        job=job.job_id,
        attempt=job.attempt,
        rank=rank,
        is_stopping=is_stopping,
        stop_in=stop_in,
        grace=to_seconds(grace),
    )
