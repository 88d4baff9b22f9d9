"""Whom a job may evict, and the room that there would be without them all."""

from typing import NamedTuple

import numpy as np

from ..domain.amounts import add
from ..domain.job_events import JobState
from ..domain.job_spec import JobSpec
from ..domain.project import Tier
from ..projections.state import State
from .demand import Terms
from .plan import Holding, Plan, holding_of
from .rooms import Draw, Limit

PRIORITY_GAP = 10

# The lower a job's rank, the sooner it is evicted. Jobs that are stopping anyway rank lowest.
Rank = tuple[int, int, int]
STOPPING: Rank = (-1, 0, 0)


class Victim(NamedTuple):
    holding: Holding
    rank: Rank
    rule: str | None


class Candidates:
    """The same all through a pass for every job with the same rights, and mostly not enough for any."""

    def __init__(self, plan: Plan, terms: Terms) -> None:
        self._plan = plan
        self.victims = _victims(plan, terms)
        self._can_evict = any(victim.rule for victim in self.victims)
        self._on_nodes = np.zeros_like(plan.free)
        self._in_limits: dict[Limit, dict[str, int]] = {}
        for victim in self.victims if self._can_evict else ():
            victim.holding.usage.add_to(self._on_nodes, 1)
            for limit, amounts in victim.holding.debits:
                add(self._in_limits.setdefault(limit, {}), amounts)

    def make_room_for(self, terms: Terms) -> bool:
        if not self._can_evict:
            return False
        rooms = self._plan.rooms.working_copy()
        rooms.take((Draw(limit, self._in_limits.get(limit, {})) for limit, _ in terms.draws), -1)
        return terms.fits(rooms, self._plan.free + self._on_nodes, terms.footprint.usable)


def candidates_for(plan: Plan, terms: Terms) -> Candidates:
    spec = terms.spec
    rights = terms.tier, spec.queue, spec.priority, spec.project if terms.tier is Tier.PRIVATE else None
    if (candidates := plan.candidates.get(rights)) is None:
        candidates = plan.candidates[rights] = Candidates(plan, terms)
    return candidates


def could_preempt(plan: Plan, terms: Terms) -> bool:
    """Whether it would fit if all whom it may evict were gone."""
    state = plan.state
    if not any(rule_to_evict(state, terms.spec, terms.tier, key) for key in state.index.preemptible):
        return False
    # Only a project's own private jobs can make room in its quota.
    lacks_quota = terms.tier is Tier.PRIVATE and plan.rooms.first_short(terms.draws[:1])
    if lacks_quota and terms.spec.project not in plan.projects_with_private_victims:
        return False
    return candidates_for(plan, terms).make_room_for(terms)


def rule_to_evict(state: State, spec: JobSpec, tier: Tier, victims: tuple[Tier, str, int]) -> str | None:
    """The rule by which a job may evict those of a tier, queue and priority. Each is a strict order."""
    their_tier, their_queue, their_priority = victims
    if their_tier is Tier.PRIVATE and tier is not Tier.PRIVATE:
        return None
    if tier is Tier.PRIVATE and their_tier is Tier.SHARED:
        return "reclaim"
    lead = state.queues[spec.queue].settings.priority - state.queues[their_queue].settings.priority
    if lead:
        return "queue_priority" if lead > 0 else None
    return "job_priority" if spec.priority - their_priority >= PRIORITY_GAP else None


def _victims(plan: Plan, terms: Terms) -> list[Victim]:
    state, spec = plan.state, terms.spec
    rules = {key: rule_to_evict(state, spec, terms.tier, key) for key in state.index.preemptible}
    victims: list[Victim] = []
    for key, jobs in state.index.preemptible.items():
        tier, queue, priority = key
        rank = int(tier is Tier.PRIVATE), state.queues[queue].settings.priority, priority
        for job in jobs.values():
            rule = rules[key] if tier is not Tier.PRIVATE or job.spec.project == spec.project else None
            protected_until = job.run.started_at + job.spec.min_run if job.run else 0
            if job.state is JobState.STOPPING:
                left = plan.unclaimed.get(job.job_id) or holding_of(state, job)
                victims.append(Victim(left, STOPPING, rule))
            elif rule and plan.now < protected_until:
                plan.run_again(protected_until)
            elif rule:
                victims.append(Victim(holding_of(state, job), rank, rule))
    return victims
