"""Periods and time zones, as people type them."""

import os
from pathlib import Path
from zoneinfo import ZoneInfo

from ..domain import times
from ..domain.calendar import make_repeat
from ..domain.errors import Invalid


def zone_of(name: str) -> ZoneInfo:
    return ZoneInfo(str(_repeat("day", name)["zone"]))


def read_repeat(every: str, zone: str | None, zone_so_far: str | None) -> dict[str, object] | None:
    """Days and weeks follow the clocks of `zone`, or else the same as before, or else this machine's."""
    if every.strip().lower() == "never":
        return None
    if zone is None and _repeat(every, None)["zone"]:
        zone = zone_so_far or _local_zone()
    return _repeat(every, zone)


def _repeat(every: str, zone: str | None) -> dict[str, object]:
    try:
        repeat = make_repeat(every, zone, "-")
    except Invalid as refusal:
        raise Invalid(refusal.code, refusal.detail.replace("-.", "--", 1)) from None
    return {"every": times.to_seconds(repeat.every), "zone": repeat.zone}


def _local_zone() -> str:
    setting = os.environ.get("TZ", "/etc/localtime").lstrip(":") or "UTC"
    if setting.startswith("/"):
        path = Path(setting)
        setting = str(path.resolve()).rpartition("zoneinfo/")[2] if path.exists() else "UTC"
    try:
        return zone_of(setting).key
    except Invalid:
        detail = "This machine's time zone has no IANA name. Add --zone, such as --zone Europe/Paris."
        raise Invalid("zone_needed", detail) from None
