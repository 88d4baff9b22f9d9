"""Caches only skip work: each pass decides what one with no caches and no shortcuts would."""

import os
from contextlib import ExitStack
from unittest.mock import patch

from support.random_cluster import RandomCluster
from tenure.projections import snapshot
from tenure.projections.lanes import Lane
from tenure.projections.node_classes import NodeClasses
from tenure.scheduler import preemption
from tenure.scheduler.fitting import Fitting
from tenure.scheduler.floating import Floating
from tenure.scheduler.passes import Pass, run_pass
from tenure.scheduler.plan import Plan
from tenure.scheduler.promises import Promises
from tenure.scheduler.selection import select
from tenure.scheduler.victims import Candidates
from tenure.service import scheduling

SEEDS = range(int(os.environ.get("TENURE_TEST_SEEDS", "15")))


class Forgetful(dict):
    """A memo in which nothing is ever found."""

    def __contains__(self, key):
        return False

    def get(self, key, default=None):
        return default

    def setdefault(self, key, default=None):
        return default


class ClassForEachNode(NodeClasses):
    def __init__(self, nodes):
        super().__init__(nodes)
        self._matches, self._groups = Forgetful(), Forgetful()

    def _number(self, node):
        self._attributes.append(node.settings.attributes)
        return len(self._attributes) - 1


def slots_counted_afresh(plan, footprint):
    slots = footprint.slots(plan.free, footprint.usable)
    return None if select(footprint, slots, None) is None else slots


def room_counted_afresh(plan, terms):
    victims = Candidates(plan, terms).victims
    freed = [victim.holding for victim in victims]
    fits = terms.fits(plan.rooms_without(freed), plan.free_without(freed), terms.footprint.usable)
    return fits and any(victim.rule for victim in victims)


def owe_and_settle(promises, *debt, owe=Promises.owe):
    owe(promises, *debt)
    promises.settle()


def naive_pass(live, now):
    state = snapshot.load(snapshot.dump(live))
    state.memo = Forgetful()
    state.table.classes = ClassForEachNode(state.table.nodes)
    waiting = sorted(job_id for lane in state.index.lanes.values() for job_id in lane.job_ids)
    state.index.lanes.clear()
    for job_id in waiting:
        lane = state.index.lanes[job_id] = Lane(state.jobs[job_id].spec, job_id)
        lane.job_ids.append(job_id)
    with ExitStack() as patches:
        patches.enter_context(patch.object(Plan, "slots_now", slots_counted_afresh))
        patches.enter_context(patch.object(Floating, "is_surely_broken_by", lambda *_: False))
        patches.enter_context(patch.object(Promises, "owe", owe_and_settle))
        patches.enter_context(patch.object(Fitting, "_precedent", lambda *_: None))
        patches.enter_context(patch.object(Pass, "_within_quota", lambda _, turns: turns))
        patches.enter_context(patch.object(preemption, "could_preempt", room_counted_afresh))
        patches.enter_context(patch.object(preemption, "candidates_for", Candidates))
        return Pass(state, now).run()


def decisions(plan):
    starts = [
        (holding.job.job_id, holding.tier, holding.allocations, time_limit, funnel)
        for holding, time_limit, funnel in plan.starts
    ]
    return plan.dropped_claims, plan.evictions, starts, plan.claims


def compared_pass(state, now):
    plan = run_pass(state, now)
    assert decisions(plan) == decisions(naive_pass(state, now))
    return plan


def run_seed(seed):
    with patch.object(scheduling, "run_pass", compared_pass):
        cluster = RandomCluster(seed)
        for _ in range(70):
            cluster.step()
    return cluster.seen


def test_every_pass_decides_as_a_naive_one_does():
    seen = set()
    for seed in SEEDS:
        try:
            seen.update(run_seed(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen >= {"job.started.v1", "job.requeued.v1", "job.claimed.v1", "job.changed.v1"}
