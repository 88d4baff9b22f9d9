"""What people type in options, read as the API's values. Each refusal names the option."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo

from ..api.schemas.common import Amount, ConstraintBody
from ..domain import amounts, times
from ..domain.constraints import parse_constraint
from ..domain.errors import bad_value, suggest

_TIME_FORMS = (
    "Write it like 2027-03-01T09:00:00Z, '2027-03-01 09:00', now, +2h, '2h ago' or 'yesterday 14:00'."
)
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}


def read_duration(text: str | None, flag: str) -> int | float | None:
    return None if text is None else times.to_seconds(times.parse_positive_duration(text, flag))


def read_delay(text: str | None, flag: str) -> int | float | None:
    """A duration that may be zero."""
    return None if text is None else times.to_seconds(times.parse_duration(text, flag))


def read_time(text: str, flag: str, zone: tzinfo | None = None) -> datetime:
    """A time with no offset is in `zone`, or else local."""
    words = text.strip().lower()
    if words == "now":
        return datetime.now(UTC)
    if words.startswith(("+", "-")) or words.endswith("ago"):
        length = times.parse_duration(re.sub(r"^[+-]|\s*ago$", "", words), flag)
        return datetime.now(UTC) + timedelta(microseconds=length if words.startswith("+") else -length)
    day, _, clock = words.partition(" ")
    if day in _DAYS_AHEAD:
        words = f"{datetime.now(zone).date() + timedelta(days=_DAYS_AHEAD[day])} {clock.strip()}".strip()
    try:
        moment = datetime.fromisoformat(words.upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise bad_value(flag, text, f"is not a time. {_TIME_FORMS}") from None


def read_at(text: str | None, flag: str = "--at") -> int | datetime | None:
    # `now` is the server's present, whatever this machine's clock says.
    if text is None or text.strip().lower() == "now":
        return None
    return int(text) if re.fullmatch(r"\s*[0-9]{1,18}\s*", text) else read_time(text, flag)


def read_pairs(texts: Iterable[str] | None, flag: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise bad_value(flag, text, "is not a pair. Write it like NAME=VALUE.")
        if key in pairs:
            raise bad_value(flag, key, "is given twice. Keep one.")
        pairs[key] = value
    return pairs


def read_list(texts: Iterable[str] | None) -> list[str]:
    """The values of an option that can be repeated, or given once with commas."""
    return [word.strip() for text in texts or () for word in text.split(",") if word.strip()]


def read_constraint(text: str, flag: str = "--constraint") -> ConstraintBody:
    constraint = parse_constraint(text, flag)
    return ConstraintBody(
        attribute=constraint.attribute, operator=constraint.operator, value=constraint.value
    )


def read_amounts(texts: Iterable[str] | None, flag: str) -> dict[str, Amount]:
    """Pairs such as `cpu=4,memory=16GiB`."""
    return {
        name: amounts.to_number(name, amounts.parse_amount(name, text, f"{flag} {name}"))
        for name, text in read_pairs(read_list(texts), flag).items()
    }


def read_resources(
    cpu: str | None,
    memory: str | None,
    gpu: list[str] | None,
    disk: str | None,
    others: list[str] | None,
    *,
    quota: bool = False,
) -> dict[str, Amount]:
    """Amounts by resource. Only a quota's can be unlimited."""
    given = [
        (amounts.CPU, cpu, "--cpu"),
        (amounts.MEMORY, memory, "--memory"),
        (amounts.DISK, disk, "--disk"),
    ]
    for text in gpu or ():
        model, _, count = text.rpartition(":")
        given.append((amounts.MODEL_PREFIX + model if model else amounts.GPU, count, "--gpu"))
    given += [(name, text, f"--resource {name}") for name, text in read_pairs(others, "--resource").items()]
    found: dict[str, Amount] = {}
    for resource, text, flag in given:
        if text is None:
            continue
        if resource in found:
            raise bad_value(flag, text, f"gives {resource} a second time. Keep one.")
        if quota and text.strip().lower() in ("unlimited", "-1"):
            found[resource] = "unlimited"
        else:
            found[resource] = amounts.to_number(resource, amounts.parse_amount(resource, text, flag))
    return found


def read_unset(texts: Iterable[str] | None, fields: Mapping[str, str], kind: str) -> dict[str, None]:
    """A patch that returns settings to their defaults. `fields` gives the setting behind each option."""
    patch: dict[str, None] = {}
    for option in read_list(texts):
        name = option.lower().replace("_", "-").lstrip("-")
        if name not in fields:
            raise bad_value("--unset", option, f"is not a setting of a {kind}.{suggest(name, fields)}")
        patch[fields[name]] = None
    return patch


def only_given(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}
