"""Rates."""

from ...domain.money import to_currency
from ...domain.rate import Rate
from ...domain.times import to_datetime
from ...service.moment import Moment
from ..schemas.common import Numbers
from ..schemas.usage import RateView


def rate_view(moment: Moment, rate: Rate) -> RateView:
    settings = rate.settings
    return RateView(
        name=rate.name,
        start=to_datetime(settings.start),
        private=_prices(settings.private),
        shared=_prices(settings.shared),
        reserved=_prices(settings.reserved),
    )


def _prices(prices: dict[str, int]) -> Numbers:
    return {resource: to_currency(price) for resource, price in prices.items()}
