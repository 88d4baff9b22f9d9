"""Arrays: jobs that were submitted as one, and differ only in their index."""

import re

from msgspec import Struct

from . import limits
from .errors import bad_value
from .text import check_text

_RANGE = re.compile(r"([0-9]{1,9})(?:\s*-\s*([0-9]{1,9})(?:\s*:\s*([0-9]{1,9}))?)?")


class ArrayMember(Struct, frozen=True, omit_defaults=True):
    """An array's jobs have consecutive ids, from `array_id` on. Only the first keeps `indexes`."""

    array_id: int
    index: int
    size: int
    max_running: int | None = None
    indexes: str | None = None

    @property
    def job_ids(self) -> range:
        return range(self.array_id, self.array_id + self.size)


def parse_indexes(text: str, field: str) -> list[int]:
    """Reads `0-199`, `3,17` or `0-90:10`. The result is sorted."""
    ranges: list[range] = []
    for part in check_text(text, field, limits.BODY_BYTES).split(","):
        match = _RANGE.fullmatch(part.strip())
        if not match:
            hint = " Give the cap as max_running." if "%" in part else ""
            raise bad_value(field, part, f"is not an index or a range. Write 0-199, 3,17 or 0-90:10.{hint}")
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
        if last < first or not step:
            raise bad_value(
                field, part, "is an empty range. Put the smaller index first, and step by 1 or more."
            )
        ranges.append(range(first, last + 1, step))
    if (size := sum(map(len, ranges))) > limits.ARRAY_SIZE:
        raise bad_value(field, text, f"names {size:,} jobs. The limit is {limits.ARRAY_SIZE:,}.")
    return sorted({index for indexes in ranges for index in indexes})
