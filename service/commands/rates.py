"""Changing the rates that price usage."""

from ...domain.errors import Conflict, not_found
from ...domain.rate import RateConfigured, RateSettings
from ...domain.times import format_instant
from ..transaction import Transaction


def configure_rate(transaction: Transaction, name: str, settings: RateSettings) -> None:
    rates = transaction.state.rates
    for other in rates.values():
        if other.name != name and other.settings.start == settings.start:
            detail = f"Rate {other.name} also starts at {format_instant(settings.start)}. Change that one."
            raise Conflict("rate_conflict", detail)
    before = rates[name].settings if name in rates else None
    if settings != before:
        transaction.emit(RateConfigured(name, before, settings))


def remove_rate(transaction: Transaction, name: str) -> None:
    rates = transaction.state.rates
    if name not in rates:
        raise not_found("rate", name, rates)
    transaction.emit(RateConfigured(name, rates[name].settings, None))
