"""The codes of the reasons for a wait, in few words."""

from ..api.schemas.jobs import ReasonView

# What a reason is about, which heads its line in `why`, and what a row of `jobs` says.
_WORDS = {
    "private_quota": ("private quota", "private quota is full"),
    "shared_limit": ("shared limit", "shared limit is reached"),
    "pool_full": ("shared pool", "shared pool is full"),
    "pool_disabled": ("shared pool", "shared pool is disabled"),
    "user_limit": ("queue", "user's limit in the queue is reached"),
    "array_limit": ("array", "array's limit is reached"),
    "queue_paused": ("queue", "queue is paused"),
    "scheduler_disabled": ("scheduler", "scheduling is disabled"),
    "nodes_full": ("nodes", "nodes are full"),
    "no_nodes": ("nodes", "no suitable node is ready"),
    "no_agent": ("agents", "no node has an agent"),
    "reserved": ("reservation", "nodes are reserved"),
    "outside_occurrence": ("reservation", "waits for its reservation"),
    "behind": ("order", "behind other jobs"),
    "urgent_job_waiting": ("order", "behind an urgent job"),
    "evicting": ("eviction", "waits for evicted jobs to stop"),
    "held": ("hold", "held"),
    "set_aside": ("hold", "set aside: it made the scheduler fail"),
    "impossible": ("cluster", "cannot start on this cluster"),
    "dependency_failed": ("dependency", "a dependency cannot be met"),
}


def subject_of(code: str) -> str:
    return _WORDS[code][0] if code in _WORDS else code.replace("_", " ")


def in_short(reason: ReasonView) -> str:
    if reason.code in _WORDS:
        return _WORDS[reason.code][1]
    return reason.message.removeprefix("It ").removesuffix(".")
