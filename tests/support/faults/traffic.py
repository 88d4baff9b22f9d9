"""What a set of runs must have met to count."""

from support.faults.database import FAILPOINTS
from tenure.domain.catalog import EVENTS

FAULTS = (
    *FAILPOINTS,
    *("lost reply", "repeat", "failover", "fenced append", "race for the log", "request to a deposed leader"),
    *("lost tables", "recovery from a snapshot", "clock jumps forward", "clock jumps back"),
    *("late report", "late orders", "agent: fall_silent", "agent: restart", "agent: replace"),
    *("cloud at_capacity", "cloud at_quota", "cloud throttled", "cloud refused", "cloud unknown"),
    *("lost reply of a cloud", "late visibility", "failed build", "machine with no agent", "spot loss"),
)


def never_met(seen):
    """Every fault and every type of event is expected, so a new type must be given traffic."""
    return [what for what in (*FAULTS, *EVENTS) if not seen[what]]
