"""Moments, ranges of time and groupings, as questions about history give them."""

from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

from ...domain import limits
from ...domain.calendar import check_zone
from ...domain.constraints import parse_constraint
from ...domain.errors import bad_value, suggest
from ...domain.project import Tier
from ...domain.text import check_size
from ...domain.times import parse_instant
from ...projections.usage import DIMENSIONS, PERIODS, UsageQuestion
from ...service.moment import Moment
from ...service.reader import At
from ..schemas.usage import UsageQuery


def parse_at(text: str | None, live: Moment, field: str = "at") -> At:
    head = live.state.position
    if text is None:
        return At(head, live.now, is_present=True)
    if text.isascii() and text.isdigit():
        if len(text) > 18 or int(text) > head:
            raise bad_value(field, text, f"is past the end of the log, which is at position {head}.")
        return At(int(text))
    return At(head, min(_parse_time(text, field), live.now))


def parse_range(
    since: str | None, until: str | None, zone: ZoneInfo | None = None
) -> tuple[int | None, int | None]:
    """With a zone, a time may leave out its offset, and be only a day or a month."""
    start, end = (
        None if text is None else _parse_time(text, field, zone)
        for field, text in (("since", since), ("until", until))
    )
    if start is not None and end is not None and end <= start:
        raise bad_value("until", until, f"is not later than since, {since}. The range leaves out its end.")
    return start, end


def split_words(texts: Iterable[str]) -> list[str]:
    return [word.strip() for text in texts for word in text.split(",") if word.strip()]


def parse_usage(query: UsageQuery) -> UsageQuestion:
    zone, by = ZoneInfo(check_zone(query.zone, "zone")), tuple(dict.fromkeys(split_words(query.by)))
    for word in by:
        if word not in DIMENSIONS:
            hint = suggest(word, DIMENSIONS) or f" Use {', '.join(DIMENSIONS)}."
            raise bad_value("by", word, f"is not something to group by.{hint}")
    if set(PERIODS) <= set(by):
        raise bad_value("by", ",".join(by), "has both day and month. Keep one.")
    check_size(query.constraint, "constraint", limits.CONSTRAINTS)
    constraints = tuple(parse_constraint(text, "constraint") for text in query.constraint)
    for constraint in constraints:
        if constraint.is_for_gang:
            raise bad_value(
                "constraint", str(constraint), "is about gangs. Test an attribute, like rack = a."
            )
    wanted = {
        "project": query.project,
        "user": query.user,
        "queue": query.queue,
        "tier": query.tier and Tier(query.tier),
        "node": query.node,
        "model": query.model,
    }
    return UsageQuestion(
        *parse_range(query.since, query.until, zone),
        zone,
        by or ("project",),
        {name: value for name, value in wanted.items() if value is not None},
        constraints,
    )


def _parse_time(text: str, field: str, zone: ZoneInfo | None = None) -> int:
    # An unescaped + in a query string arrives as a space.
    date, space, offset = text.rpartition(" ")
    text = f"{date}+{offset}" if space and len(offset) == 5 and ":" in date else text.strip()
    if zone:
        try:
            moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("2027-03") else text.upper())
        except ValueError:
            mend = "is not a time. Write it like 2027-03, 2027-03-01 or 2027-03-01T09:00:00Z."
            raise bad_value(field, text, mend) from None
        text = moment.replace(tzinfo=moment.tzinfo or zone).isoformat()
    return parse_instant(text, field)
