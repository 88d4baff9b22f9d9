"""What every page is drawn in: a moment, a time zone and a reader's rights."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from ...domain.errors import bad_value
from ...domain.times import HOUR, SECOND, format_instant, from_datetime, to_datetime
from ...service.moment import Moment
from ...service.reader import At, Reader
from ..decoding import convert_query
from ..schemas.queries import Query
from ..views.viewer import Viewer

Parameters = TypeVar("Parameters", bound=Query)

# As the server's messages write a time. One in quotes is a user's own text.
_INSTANT = re.compile(r"(?<= )[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z(?![\w'\"])")


class Visit(NamedTuple):
    """A request for a page. `at` is as the API takes it, and `present` is the server's time."""

    path: str
    query: dict[str, str]
    at: str | None
    zone: ZoneInfo
    user: str
    role: str
    present: int


@dataclass
class Frame:
    visit: Visit
    reader: Reader
    at: At
    viewer: Viewer

    @cached_property
    def moment(self) -> Moment:
        return self.reader.moment(self.at)

    @cached_property
    def now(self) -> int:
        """The time that the page shows."""
        return self.reader.time(self.at) or self.beginning

    @cached_property
    def beginning(self) -> int:
        return self.reader.time(At(1))

    def parameters(self, schema: type[Parameters], **given: str | None) -> Parameters:
        query = self.visit.query | given
        return convert_query([(name, text) for name, text in query.items() if text], schema)

    def choice(self, name: str, choices: list[str], default: str) -> str:
        if (chosen := self.visit.query.get(name, default)) not in choices:
            raise bad_value(name, chosen, f"is not one of {', '.join(choices)}.")
        return chosen

    def link(self, path: str, **query: object) -> str:
        """To another page at the same moment."""
        given = {name: value for name, value in ({"at": self.visit.at} | query).items() if value is not None}
        return f"{path}?{urlencode(given, safe=':')}" if given else path

    def varied(self, **query: object) -> str:
        """To this page, with some parameters changed."""
        return self.link(self.visit.path, **(self.visit.query | query))

    def stepped(self, hours: int) -> str:
        time = max(self.now + hours * HOUR, self.beginning + SECOND)
        return self.varied(at=format_instant(time) if time < self.visit.present else None, after=None)

    def local(self, time: datetime | int) -> datetime:
        return (to_datetime(time) if isinstance(time, int) else time).astimezone(self.visit.zone)

    def clock(self, time: datetime | int, *, seconds: bool = False) -> str:
        """With no more of the date than differs from the page's."""
        local, today = self.local(time), self.local(self.now)
        day = "" if local.date() == today.date() else f"{local:%a} {local.day} {local:%b} "
        year = "" if local.year == today.year else f"{local.year} "
        return day + year + local.strftime("%H:%M:%S" if seconds else "%H:%M")

    def since(self, time: datetime) -> float:
        return max(self.now - from_datetime(time), 0) / SECOND

    def with_local_times(self, message: str) -> str:
        def spell(match: re.Match[str]) -> str:
            try:
                return self.clock(datetime.fromisoformat(match[0]))
            except (ValueError, OverflowError):
                return match[0]

        return _INSTANT.sub(spell, message)


# Gives its template's name and context. It is sent to the reader's process, so it must pickle.
Page = Callable[[Frame], tuple[str, dict[str, object]]]


def with_offset(text: str, zone: ZoneInfo) -> str:
    """A browser's forms send times by the clock on its wall. Anything else is left for the API to judge."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return text
    return text if time.tzinfo or text.isdigit() else time.replace(tzinfo=zone).isoformat()
