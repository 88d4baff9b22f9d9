"""Finds the nodes for a reservation, or says what is in the way and when it would fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ..domain.calendar import Calendar, first_clash
from ..domain.errors import Conflict, Invalid, bad_value, unknown
from ..domain.instance import instance_id_in
from ..domain.node import NodeState
from ..domain.reservation import Reservation, ReservationSettings
from ..domain.text import plural
from ..domain.times import HORIZON, SECOND, format_instant, to_datetime
from ..projections.state import State

# A one-off is passed for good, and cheaply, so those get tries of their own.
_LATER_STARTS_TRIED = 32
_ONE_OFFS_PASSED = 256


class Blocker(NamedTuple):
    """What holds a node `at` an instant of the booking. Starting `delay` later would get past it."""

    at: int
    delay: int
    kind: str
    name: str | int


def book(state: State, now: int, name: str, wanted: ReservationSettings) -> ReservationSettings:
    """All or nothing. With a `count`, it keeps the nodes that it has, and then prefers those with no work."""
    candidates = _candidates(state, name, wanted)
    count = wanted.count or len(candidates)
    blockers = _blockers(state, now, name, wanted, wanted.calendar, candidates)
    free = [node for node in candidates if node not in blockers]
    if len(free) >= count:
        return wanted if wanted.count is None else structs.replace(wanted, nodes=tuple(sorted(free[:count])))
    node, (at, _, kind, blocker) = min(
        ((node, min(found)) for node, found in blockers.items()), key=lambda pair: (pair[1].at, pair[0])
    )
    earliest = _earliest_start(state, now, name, wanted, candidates, blockers)
    detail = f"Node {node} is held by {kind} {blocker} at {format_instant(at)}."
    if wanted.count:
        detail = f"Only {len(free):,} of the {plural(count, 'node')} asked for would be free. {detail}"
    detail += (
        f" The earliest start that fits is {format_instant(earliest)}."
        if earliest
        else " No later start was found that fits."
    )
    if any(one.kind == "job" for found in blockers.values() for one in found):
        detail += " `force` books over running work."
    facts: dict[str, object] = {
        "node": node,
        "blocker": {"kind": kind, "name" if kind == "reservation" else "id": blocker},
        "first_conflict_at": to_datetime(at),
        "earliest_start": to_datetime(earliest) if earliest else None,
    }
    raise Conflict("reservation_conflict", detail, facts)


def _candidates(state: State, name: str, wanted: ReservationSettings) -> list[str]:
    old = state.reservations.get(name)
    kept = set(old.settings.nodes if old and old.is_live else ())
    if wanted.count is None:
        for node in wanted.nodes:
            if node not in state.nodes and node not in kept:
                raise unknown("node", node, state.nodes)
            if instance_id_in(node) is not None:
                raise bad_value("nodes", node, "is rented, and may be gone at any time. Name owned nodes.")
        return list(wanted.nodes)
    table = state.table
    matching = ~(table.in_state[NodeState.REMOVED] | table.is_rented)
    for constraint in wanted.constraints:
        matching = matching & table.classes.matching(constraint)
    columns: list[int] = np.flatnonzero(matching).tolist()
    nodes = [table.nodes[column] for column in columns]
    meeting = " and ".join(map(str, wanted.constraints))
    ready = [node for node in nodes if node.state is NodeState.READY or node.name in kept]
    if len(ready) < wanted.count:
        have = f"{len(nodes):,} meet {meeting}" if meeting else f"the cluster has {len(nodes):,}"
        asked, facts = f"{plural(wanted.count, 'node')} are asked for, but {have}", {"asked": wanted.count}
        if len(nodes) < wanted.count:
            raise Invalid("impossible", f"{asked}.", {**facts, "nodes": len(nodes)})
        raise Conflict("reservation_conflict", f"{asked}, of which {len(ready):,} are ready.", {**facts})
    busy = state.index.on_node
    ready.sort(
        key=lambda node: (
            node.name not in kept,
            node.settings.owner is not None,
            len(busy.get(node.name, ())),
        )
    )
    return [node.name for node in ready]


def _blockers(
    state: State, now: int, name: str, wanted: ReservationSettings, calendar: Calendar, nodes: Sequence[str]
) -> dict[str, list[Blocker]]:
    blockers: dict[str, list[Blocker]] = {}
    among, old = set(nodes), state.reservations.get(name)
    # A reservation keeps its deferrals for as long as it keeps its calendar.
    deferred = old.deferred if old and old.is_live and old.settings.calendar == calendar else ()
    for other in state.reservations.values():
        shared = among.intersection(other.settings.nodes) if other.is_live and other.name != name else ()
        if shared and (clash := _clash(calendar, deferred, other, now)):
            for node in shared:
                blockers.setdefault(node, []).append(clash)
    first = next((one for one in calendar.occurrences(now) if one.number not in deferred), None)
    if first is None or wanted.force:
        return blockers
    start = max(first.start, now)
    for node in nodes:
        for job in state.index.on_node.get(node, {}).values():
            is_own = job.spec.reservation == name and wanted.admits(job.spec.project, job.spec.user)
            is_inside = is_own and first.start <= now and job.holds_until <= first.end
            if job.holds_until > start and not is_inside:
                blockers.setdefault(node, []).append(
                    Blocker(start, job.holds_until - first.start, "job", job.job_id)
                )
    return blockers


def _clash(calendar: Calendar, deferred: Sequence[int], other: Reservation, now: int) -> Blocker | None:
    after = max(now, other.since)
    while (at := first_clash(calendar, now, other.settings.calendar, after)) is not None:
        ours, theirs = calendar.first_ending_after(at), other.settings.calendar.first_ending_after(at)
        assert ours is not None
        assert theirs is not None
        if ours.number not in deferred and theirs.number not in other.deferred:
            return Blocker(at, theirs.end - ours.start, "reservation", other.name)
        after = min(ours.end, theirs.end)
    return None


def _earliest_start(
    state: State,
    now: int,
    name: str,
    wanted: ReservationSettings,
    nodes: Sequence[str],
    blockers: dict[str, list[Blocker]],
) -> int | None:
    """Moves the whole calendar on by the least that could free enough nodes, until it does."""
    calendar, count = wanted.calendar, wanted.count or len(nodes)
    one_offs = sum(one.is_live and not one.settings.calendar.repeat for one in state.reservations.values())
    for _ in range(_LATER_STARTS_TRIED + min(one_offs, _ONE_OFFS_PASSED)):
        delays = sorted(max((one.delay for one in blockers.get(node, ())), default=0) for node in nodes)
        if not delays[count - 1]:
            return calendar.start
        if calendar.start + delays[count - 1] >= HORIZON // 8:
            break
        # To a whole second, which is how it is shown and will be typed.
        calendar = structs.replace(
            calendar, start=-(-(calendar.start + delays[count - 1]) // SECOND) * SECOND
        )
        blockers = _blockers(state, now, name, wanted, calendar, nodes)
    return None
