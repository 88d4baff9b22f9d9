"""The settings of queues and of the scheduler."""

from collections.abc import Mapping

from ...domain import limits
from ...domain.amounts import DISK, GPU, INSTANCES, check_resource, is_model, parse_amount
from ...domain.errors import bad_value
from ...domain.policy import Backfill, PolicySettings, Scoring
from ...domain.queue import Order, QueueSettings, QueueState
from ...domain.text import check_range, check_size
from ...domain.times import SECOND, parse_duration, parse_positive_duration
from ..schemas.queues import QueueBody, SchedulerBody
from .values import duration_or_none, parse_node_constraints, parse_words


def parse_queue(body: QueueBody, declared: Mapping[str, int]) -> QueueSettings:
    cap, sizes = body.max_running_per_user, {**declared, INSTANCES: 0}
    settings = QueueSettings(
        priority=check_range(body.priority, "priority", -limits.QUEUE_PRIORITY, limits.QUEUE_PRIORITY),
        order=Order(body.order),
        urgent=body.urgent,
        state=QueueState(body.state),
        constraints=parse_node_constraints(body.constraints),
        projects=None if body.projects is None else parse_words(body.projects, "projects"),
        default_time_limit=duration_or_none(body.default_time_limit, "default_time_limit"),
        max_time_limit=duration_or_none(body.max_time_limit, "max_time_limit"),
        default_resources=_defaults(body.default_resources, "default_resources", declared),
        default_resources_per_gpu=_defaults(
            body.default_resources_per_gpu, "default_resources_per_gpu", declared
        ),
        min_size=_amounts(body.min_size, "min_size", sizes),
        max_size=_amounts(body.max_size, "max_size", sizes),
        max_running_per_user=None
        if cap is None
        else check_range(cap, "max_running_per_user", 1, limits.UNITS),
        min_run=parse_duration(body.min_run, "min_run"),
        cloud=body.cloud,
    )
    if settings.max_time_limit and (settings.default_time_limit or 0) > settings.max_time_limit:
        raise bad_value("default_time_limit", body.default_time_limit, "is above max_time_limit. Shorten it.")
    for resource, least in settings.min_size.items():
        if least > settings.max_size.get(resource, least):
            raise bad_value(f"min_size.{resource}", body.min_size[resource], "is above max_size. Lower it.")
    return settings


def parse_scheduler(body: SchedulerBody) -> PolicySettings:
    node_timeout = parse_duration(body.node_timeout, "node_timeout")
    if node_timeout < SECOND:
        raise bad_value("node_timeout", body.node_timeout, "is too short for heartbeats. Give 1s or more.")
    output_limit = parse_amount(DISK, body.output_limit, "output_limit")
    if not 1024 <= output_limit <= limits.OUTPUT_BYTES:
        raise bad_value("output_limit", body.output_limit, "is out of range. Give 1KiB to 1TiB.")
    return PolicySettings(
        enabled=body.enabled,
        backfill=Backfill(body.backfill),
        backfill_depth=check_range(body.backfill_depth, "backfill_depth", 1, limits.BACKFILL_DEPTH),
        placement=Scoring(body.placement),
        half_life=parse_positive_duration(body.half_life, "half_life"),
        reservation_margin=parse_duration(body.reservation_margin, "reservation_margin"),
        max_grace=parse_duration(body.max_grace, "max_grace"),
        max_min_run=parse_duration(body.max_min_run, "max_min_run"),
        node_timeout=node_timeout,
        output_limit=output_limit,
        output_retention=parse_positive_duration(body.output_retention, "output_retention"),
    )


def _amounts(values: Mapping[str, float | str], field: str, declared: Mapping[str, int]) -> dict[str, int]:
    check_size(values, field, limits.RESOURCE_NAMES)
    for resource in values:
        if is_model(resource):
            raise bad_value(field, resource, "names a model. Bound gpu, and pick models with constraints.")
        check_resource(resource, field, declared)
    return {
        resource: parse_amount(resource, value, f"{field}.{resource}") for resource, value in values.items()
    }


def _defaults(values: Mapping[str, float | str], field: str, declared: Mapping[str, int]) -> dict[str, int]:
    if GPU in values:
        raise bad_value(field, GPU, "has no default: a job gets GPUs only by asking. Leave it out.")
    return _amounts(values, field, declared)
