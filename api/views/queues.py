"""Queues, and the scheduler's own settings."""

from ...domain.amounts import to_numbers
from ...domain.job_events import LIVE, JobState
from ...domain.queue import Queue
from ...domain.times import to_seconds
from ...scheduler.groups import nodes_of_queue
from ...service.moment import Moment
from ..schemas.queues import QueueView, SchedulerView
from .common import constraint_views, seconds_or_none


def queue_view(moment: Moment, queue: Queue) -> QueueView:
    settings, in_queue = queue.settings, moment.state.index.in_queue
    return QueueView(
        name=queue.name,
        priority=settings.priority,
        order=settings.order.value,
        urgent=settings.urgent,
        state=settings.state.value,
        constraints=constraint_views(settings.constraints),
        projects=None if settings.projects is None else list(settings.projects),
        default_time_limit=seconds_or_none(settings.default_time_limit),
        max_time_limit=seconds_or_none(settings.max_time_limit),
        default_resources=to_numbers(settings.default_resources),
        default_resources_per_gpu=to_numbers(settings.default_resources_per_gpu),
        min_size=to_numbers(settings.min_size),
        max_size=to_numbers(settings.max_size),
        max_running_per_user=settings.max_running_per_user,
        min_run=to_seconds(settings.min_run),
        cloud=settings.cloud,
        jobs={one.value: count for one in JobState if one in LIVE and (count := in_queue[queue.name, one])},
        nodes=int(nodes_of_queue(moment.state, queue).sum()),
    )


def scheduler_view(moment: Moment) -> SchedulerView:
    policy = moment.state.policy
    return SchedulerView(
        enabled=policy.enabled,
        backfill=policy.backfill.value,
        backfill_depth=policy.backfill_depth,
        placement=policy.placement.value,
        half_life=to_seconds(policy.half_life),
        reservation_margin=to_seconds(policy.reservation_margin),
        max_grace=to_seconds(policy.max_grace),
        max_min_run=to_seconds(policy.max_min_run),
        node_timeout=to_seconds(policy.node_timeout),
        output_limit=policy.output_limit,
        output_retention=to_seconds(policy.output_retention),
    )
