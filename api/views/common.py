"""Pages, and the values that most views have."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from heapq import nsmallest
from typing import TypeVar

from ...domain.constraints import Constraint
from ...domain.times import to_datetime, to_seconds
from ..schemas.common import ConstraintBody, Page
from ..schemas.queries import NamesQuery, NumbersQuery

Item = TypeVar("Item")
Shown = TypeVar("Shown")


def page(
    items: Sequence[Item], limit: int, view: Callable[[Item], Shown], cursor: Callable[[Item], str | int]
) -> Page[Shown]:
    """`items` has one more than `limit` if there is another page."""
    return Page(
        [view(item) for item in items[:limit]], cursor(items[limit - 1]) if len(items) > limit else None
    )


def page_of_names(names: Iterable[str], query: NamesQuery, view: Callable[[str], Shown]) -> Page[Shown]:
    later = (name for name in names if query.after is None or name > query.after)
    return page(nsmallest(query.limit + 1, later), query.limit, view, str)


def page_of_numbers(numbers: Iterable[int], query: NumbersQuery, view: Callable[[int], Shown]) -> Page[Shown]:
    direction = -1 if query.order == "desc" else 1
    later = (number for number in numbers if query.after is None or (number - query.after) * direction > 0)
    return page(sorted(later)[::direction], query.limit, view, int)


def seconds_or_none(duration: int | None) -> int | float | None:
    return None if duration is None else to_seconds(duration)


def time_or_none(instant: int | None) -> datetime | None:
    return None if instant is None else to_datetime(instant)


def constraint_views(constraints: Iterable[Constraint]) -> list[ConstraintBody]:
    return [
        ConstraintBody(attribute=one.attribute, operator=one.operator, value=one.value) for one in constraints
    ]
