"""Chooses the jobs to evict so that a blocked one can start."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..domain.job import Job
from .demand import Terms
from .endings import running_totals
from .fitting import Fitting
from .plan import Eviction, Plan, Start
from .victims import STOPPING, Victim, candidates_for, could_preempt

_SOONER_STOPS_TRIED = 4


class Preemption(NamedTuple):
    """The job starts `at`, once the `awaited` jobs have stopped: its victims, and any already stopping."""

    start: Start
    at: int
    evictions: list[Eviction]
    awaited: tuple[int, ...]
    is_at_once: bool


def preempt(fitting: Fitting, job: Job, terms: Terms) -> Preemption | None:
    """Finds the lowest rank up to which evictions suffice, and then the fewest jobs up to that rank."""
    plan = fitting.plan
    if not could_preempt(plan, terms):
        return None
    victims = candidates_for(plan, terms).victims

    def stop_time(chosen: Sequence[Victim]) -> int:
        return max([plan.now, *(victim.holding.job.stops_by(plan.now) for victim in chosen)])

    def place(chosen: Sequence[Victim]) -> Start | None:
        at = stop_time(chosen)
        window = fitting.outlook.reserved.window(terms, at)
        if window is None or window.start > at or fitting.outlook.reserved.window(terms, plan.now) is None:
            return None
        placed = fitting.fit_in(job, terms, window, [victim.holding for victim in chosen])
        return placed if isinstance(placed, Start) else None

    if (allowed := next(filter(place, _circles(plan, terms, victims)), None)) is None:
        return None
    chosen = _fewest(_most_useful_first(fitting, terms, allowed), lambda chosen: place(chosen) is not None)
    if (start := place(chosen)) is None:
        return None
    evictions = [
        Eviction(victim.holding.job.job_id, job.job_id, victim.rule)
        for victim in chosen
        if victim.rule and victim.rank != STOPPING
    ]
    awaited = tuple(sorted(victim.holding.job.job_id for victim in chosen))
    is_at_once = all(victim.holding.job.stops_at_once for victim in chosen)
    return Preemption(start, stop_time(chosen), sorted(evictions), awaited, is_at_once)


def _circles(plan: Plan, terms: Terms, victims: list[Victim]) -> Iterator[list[Victim]]:
    """The sets to choose from, up to each rank in turn.

    One long grace puts off the start, perhaps into a reservation or a promise. So each set is tried again
    with only those that stop sooner.
    """

    def make_room(circle: list[Victim]) -> bool:
        freed = [victim.holding for victim in circle]
        return terms.fits(plan.rooms_without(freed), plan.free_without(freed), terms.footprint.usable)

    for ceiling in sorted({victim.rank for victim in victims}):
        timed = [(one, one.holding.job.stops_by(plan.now)) for one in victims if one.rank <= ceiling]
        *sooner, last = sorted({time for _, time in timed})
        for latest in (last, *reversed(sooner[:_SOONER_STOPS_TRIED])):
            if not make_room(circle := [victim for victim, time in timed if time <= latest]):
                break
            yield circle


def _most_useful_first(fitting: Fitting, terms: Terms, victims: list[Victim]) -> list[Victim]:
    """By how much of the shortage each makes up; then the lowest, the smallest, and the last to start."""
    plan, footprint = fitting.plan, terms.footprint
    shortfalls = [
        (limit, resource, amount - plan.rooms[limit][resource])
        for limit, resource, amount in plan.rooms.shortfalls(terms.draws)
    ]

    def merit(victim: Victim) -> tuple[object, ...]:
        job, debits = victim.holding.job, dict(victim.holding.debits) if shortfalls else {}
        relief = sum(
            min(debits.get(limit, {}).get(name, 0), lack) * 1000 // lack for limit, name, lack in shortfalls
        )
        size = [job.spec.resources.get(name, 0) * job.spec.count for name in footprint.resources]
        started_at = job.run.started_at if job.run else 0
        return victim.rank != STOPPING, -relief, victim.rank, size, -started_at, -job.job_id

    victims = sorted(victims, key=merit)
    if plan.slots_now(footprint) is not None and shortfalls:
        return victims
    return _cheapest_nodes_first(fitting, terms, victims)


def _cheapest_nodes_first(fitting: Fitting, terms: Terms, victims: list[Victim]) -> list[Victim]:
    """Puts first the victims on those nodes where the fewest evictions make room for one more allocation."""
    footprint, free = terms.footprint, fitting.plan.free
    usages = [victim.holding.usage for victim in victims]
    owners = np.arange(len(victims)).repeat([len(usage.columns) for usage in usages])
    columns = np.concatenate([usage.columns for usage in usages])
    amounts = np.concatenate([usage.amounts for usage in usages], axis=1)
    is_evicted = np.array([victim.rank != STOPPING for victim in victims])[owners]
    slots = footprint.slots(free, footprint.usable)
    relief = np.zeros(len(columns))
    for row, amount in footprint.needs:
        lack = np.maximum(amount * np.minimum(slots + 1.0, footprint.most_on_a_node) - free[row], 0)[columns]
        relief += np.minimum(amounts[row], lack) / np.maximum(lack, 1)
    order = np.lexsort((owners, -np.rint(relief * 1000), is_evicted, columns))
    owners, columns = owners[order], columns[order]
    room = free.take(columns, axis=1) + running_totals(amounts.take(order, axis=1), columns)
    evictions = running_totals(is_evicted[order].astype(np.int64)[None], columns)[0]
    gains = footprint.slots(room, footprint.usable[columns]) - slots[columns]
    # A node's price is the fewest evictions for each slot gained. The merit of the last one breaks ties.
    useful = gains > 0
    prices = np.full(free.shape[1], np.iinfo(np.int64).max)
    np.minimum.at(
        prices, columns[useful], evictions[useful] * 1000 // gains[useful] * len(victims) + owners[useful]
    )
    by_price: list[int] = owners[np.lexsort((columns, prices[columns]))].tolist()
    return [victims[index] for index in dict.fromkeys(by_price)]


def _fewest(ordered: list[Victim], suffice: Callable[[list[Victim]], bool]) -> list[Victim]:
    """A set from which none can be spared, drawn from as near the front as can be. All of them suffice.

    The shortest prefix that suffices ends with a victim that is needed. Keep it, and ask again of the rest.
    """
    needed: list[Victim] = []
    while ordered and not suffice(needed):
        length = len(ordered)
        if not needed:
            # The first prefix is mostly short, and each later one mostly all that is left.
            lengths = (1 << power for power in range(length.bit_length()))
            length = next((size for size in lengths if suffice(ordered[:size])), length)
        if length > 1 and suffice(needed + ordered[: length - 1]):
            length = bisect_left(
                range(length), True, 1, key=lambda size, rest=ordered: suffice(needed + rest[:size])
            )
        needed.append(ordered[length - 1])
        ordered = ordered[: length - 1]
    return needed
