"""Slurm's spellings of times, durations, sizes and arrays."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from ..domain.errors import quote
from .trace import Unreadable

ARRAY_TASKS = 1_000_000

_NO_VALUE = {"", "unknown", "none", "n/a", "(null)", "invalid", "partition_limit"}
_UNIX_TIME = re.compile(r"[0-9]{1,12}")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})[T ]+([0-9]{1,2})(:.+)")
_DAY_FIRST = re.compile(r"([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{4})[T ]+([0-9]{1,2})(:.+)")
_DURATION = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,12}(?::[0-9]{1,2}){0,2})(?:[.,][0-9]+)?")
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9}|,[0-9]{1,2})?) ?([kmgtp]?)(?:i?b)?([nc?]?)")
_GRES_GPUS = re.compile(r"(?:^|,)(?:gres[/:])?gpu(?::[^:,]+)??(?::([0-9]{1,9}))?(?=$|[,(])")
_TASKS = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10})(?::([1-9][0-9]{0,9}))?)?")
_MEBIBYTE = 1 << 20
# Some releases print memory for each CPU with the flag that marks it as such still set.
_PER_CPU_FLAG = (1 << 31) * _MEBIBYTE


class Tres(NamedTuple):
    cpus: int
    memory_bytes: int
    gpus: int
    nodes: int


def has_value(text: str) -> bool:
    return text.lower() not in _NO_VALUE


def parse_time(text: str, column: str) -> int:
    """Unix seconds. A time with no offset is taken as UTC, since a dump does not name its zone."""
    if _UNIX_TIME.fullmatch(text):
        return int(text)
    spelling = text.upper().removesuffix(" UTC")
    if match := _YEAR_FIRST.fullmatch(spelling):
        spelling = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*match.groups())
    elif match := _DAY_FIRST.fullmatch(spelling):
        spelling = "{2}-{1:0>2}-{0:0>2}T{3:0>2}{4}".format(*match.groups())
    try:
        moment = datetime.fromisoformat(spelling)
    except ValueError:
        raise Unreadable(f"{column} is {quote(text)}. Write a time like 2027-03-01T09:00:00.") from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def parse_seconds(text: str, column: str, unit_seconds: int) -> int:
    """Reads `D-HH[:MM[:SS]]`, `[HH:]MM:SS`, or a bare number of units."""
    if not (match := _DURATION.fullmatch(text)):
        raise Unreadable(f"{column} is {quote(text)}. Write a duration like 01:30:00 or 2-12:00:00.")
    parts = [int(part) for part in match[2].split(":")]
    if match[1] is None and len(parts) == 1:
        return parts[0] * unit_seconds
    hours, minutes, seconds = [*parts, 0, 0][:3] if match[1] else [0, *parts][-3:]
    return int(match[1] or 0) * 86_400 + hours * 3600 + minutes * 60 + seconds


def parse_count(text: str, column: str) -> int:
    """Slurm shortens large counts, as `1.50K`. Of a range of nodes, `2-4`, the least is taken."""
    return _size(text.partition("-")[0] or text, column, "")[0]


def parse_requested_memory(text: str, cpus: int, nodes: int) -> int:
    """The job's total, from an amount for each node (`4Gn`), for each CPU (`500Mc`) or in all."""
    amount, per = _size(text, "ReqMem", "m")
    if amount >= _PER_CPU_FLAG:
        amount, per = amount - _PER_CPU_FLAG, "c"
    return amount * {"c": cpus, "n": nodes}.get(per, 1)


@lru_cache(maxsize=10_000)
def parse_tres(text: str, column: str) -> Tres:
    """Reads `cpu=12,mem=31000M,node=1,gres/gpu=2`. What it does not name is 0."""
    pairs = [part.strip().partition("=") for part in text.lower().split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise Unreadable(f"{column} is {quote(text)}. Write it like cpu=4,mem=8G,node=1.")
    values = {name.strip(): value.strip() for name, _, value in pairs}
    # Where a total is given too, it includes the GPUs of each model.
    models = ["gres/gpu"] if "gres/gpu" in values else [n for n in values if n.startswith("gres/gpu:")]
    return Tres(
        cpus=parse_count(values.get("cpu", "0"), column),
        memory_bytes=_size(values.get("mem", "0"), column, "m")[0],
        gpus=sum(parse_count(values[name], column) for name in models),
        nodes=parse_count(values.get("node", "0"), column),
    )


def gpus_in_gres(text: str) -> int:
    """Reads `gpu:2` or `gpu:v100:2`, as dumps had it before TRES."""
    return sum(int(number or 1) for number in _GRES_GPUS.findall(text.lower()))


def expand_array(job_id: str) -> list[str]:
    """`7_[1-3,9%2]` stands for four jobs. Any other id stands for itself."""
    array, bracket, tasks = job_id.partition("_[")
    if not bracket:
        return [job_id]
    ranges: list[range] = []
    for part in tasks.removesuffix("]").partition("%")[0].split(","):
        match = _TASKS.fullmatch(part.strip())
        indexes = match and range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))
        if not indexes:
            raise Unreadable(f"JobID is {quote(job_id)}. Write an array like 7_[1-3,9].")
        ranges.append(indexes)
    if sum(map(len, ranges)) > ARRAY_TASKS:
        raise Unreadable(f"The array {quote(job_id)} has over {ARRAY_TASKS:,} tasks.")
    return [f"{array}_{index}" for indexes in ranges for index in indexes]


def _size(text: str, column: str, default_prefix: str) -> tuple[int, str]:
    if not (match := _SIZE.fullmatch(text.lower())):
        raise Unreadable(f"{column} has {quote(text)}, which is not an amount such as 4 or 1.5G.")
    power = ["", *"kmgtp"].index(match[2] or default_prefix)
    return ceil(float(match[1].replace(",", ".")) * 1024**power), match[3]
