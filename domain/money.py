"""Money as exact integers: millionths of the operator's currency."""

from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Annotated

from .errors import bad_value
from .times import HOUR, from_datetime, to_datetime

Money = Annotated[int, "money"]

MILLIONTHS = 10**6
_MOST = 10**9


def parse_money(value: float | str, field: str) -> int:
    try:
        amount = Decimal(str(value).strip())
    except InvalidOperation:
        raise bad_value(
            field, value, "is not an amount of money. Write it like 0.096, with no currency."
        ) from None
    if not (amount.is_finite() and 0 <= amount <= _MOST):
        raise bad_value(field, value, f"is out of range. Give 0 to {_MOST:,}.")
    if amount != round(amount, 6):
        raise bad_value(field, value, "is finer than a millionth. Round it to six decimals.")
    return int(amount * MILLIONTHS)


def to_currency(millionths: int) -> int | float:
    return millionths / MILLIONTHS if millionths % MILLIONTHS else millionths // MILLIONTHS


def format_money(millionths: int) -> str:
    whole, part = divmod(millionths, MILLIONTHS)
    return f"{whole:,}.{f'{part:06}'.rstrip('0'):0<2}"


def cost(hourly_price: int, duration: int) -> int:
    """Rounded up to a millionth."""
    return -(-hourly_price * max(duration, 0) // HOUR)


def month_of(instant: int) -> tuple[str, int, int]:
    """Its name, its start and its end, in UTC."""
    start = to_datetime(instant).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    end = start.replace(year=start.year + start.month // 12, month=start.month % 12 + 1)
    return f"{start:%Y-%m}", from_datetime(start), from_datetime(end)


def costs_by_month(hourly_price: int, start: int, end: int) -> Iterator[tuple[str, int]]:
    while start < end:
        month, _, month_end = month_of(start)
        yield month, cost(hourly_price, min(end, month_end) - start)
        start = month_end
