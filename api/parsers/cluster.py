"""The settings of projects, nodes and the pool."""

from collections.abc import Mapping

from ...domain import limits
from ...domain.amounts import GPU, ONE, check_resource, is_model, parse_ratio
from ...domain.constraints import NODE_NAME
from ...domain.errors import bad_value
from ...domain.node import NodeSettings, parse_capacity
from ...domain.pool import PoolSettings
from ...domain.project import HIGHEST_PRIORITY, ProjectSettings
from ...domain.quota import parse_quota
from ...domain.text import check_range, check_texts, check_word
from ..schemas.cluster import NodeBody, PoolBody, ProjectBody
from .values import duration_or_none, parse_words


def parse_project(body: ProjectBody, declared: Mapping[str, int]) -> ProjectSettings:
    return ProjectSettings(
        private=parse_quota(body.private, "private", declared),
        shared_limit=parse_quota(body.shared_limit, "shared_limit", declared),
        share=parse_ratio(body.share, "share", limits.UNITS),
        lend=body.lend,
        max_lifetime=duration_or_none(body.max_lifetime, "max_lifetime"),
        max_priority=check_range(body.max_priority, "max_priority", 0, HIGHEST_PRIORITY),
        members=parse_words(body.members, "members"),
    )


def parse_node(body: NodeBody) -> NodeSettings:
    if NODE_NAME in body.attributes:
        raise bad_value("attributes", NODE_NAME, "is always the node's own name. Leave it out.")
    return NodeSettings(
        resources=parse_capacity(body.resources, "resources"),
        attributes=check_texts(body.attributes, "attributes"),
        address=None if body.address is None else check_word(body.address, "address"),
        owner=body.owner,
    )


def parse_pool(body: PoolBody, declared: Mapping[str, int]) -> PoolSettings:
    ratios: dict[str, int] = {}
    for resource, value in body.overcommit.items():
        check_resource(resource, "overcommit", declared)
        ratios[resource] = parse_ratio(value, f"overcommit.{resource}", limits.OVERCOMMIT)
        if ratios[resource] != ONE and (resource == GPU or is_model(resource)):
            raise bad_value(
                f"overcommit.{resource}",
                value,
                "is refused: GPUs are never overcommitted. Share them as fractions.",
            )
    return PoolSettings(body.enabled, ratios)
