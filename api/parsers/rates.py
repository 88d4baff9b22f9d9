"""The settings of rates."""

from collections.abc import Mapping

from ...domain import limits
from ...domain.amounts import MODEL_PREFIX, check_resource, is_model
from ...domain.money import parse_money
from ...domain.rate import RateSettings
from ...domain.text import check_size, check_word
from ...domain.times import parse_instant
from ..schemas.usage import RateBody


def parse_rate(body: RateBody, declared: Mapping[str, int]) -> RateSettings:
    return RateSettings(
        start=parse_instant(body.start, "start"),
        private=_prices(body.private, "private", declared),
        shared=_prices(body.shared, "shared", declared),
        reserved=_prices(body.reserved, "reserved", declared),
    )


def _prices(values: Mapping[str, float | str], field: str, declared: Mapping[str, int]) -> dict[str, int]:
    check_size(values, field, limits.RESOURCE_NAMES)
    for resource in values:
        if is_model(resource):
            check_word(resource.removeprefix(MODEL_PREFIX), field)
        else:
            check_resource(resource, field, declared)
    return {resource: parse_money(value, f"{field}.{resource}") for resource, value in values.items()}
