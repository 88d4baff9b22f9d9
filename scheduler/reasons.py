"""Puts into words and numbers the tiers and limits that stop a job, now or for ever."""

from collections.abc import Iterator
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from ..domain.amounts import (
    GPU,
    MODEL_ATTRIBUTE,
    MODEL_PREFIX,
    ONE,
    describe_amount,
    format_amount,
    to_number,
)
from ..domain.project import Tier
from ..domain.text import plural
from ..domain.times import format_duration, to_seconds
from ..projections.state import State
from .demand import Demand, Terms
from .plan import holding_of
from .rooms import FIRM_POOL, POOL, Kind, Limit, Rooms, empty_rooms, rooms_now
from .selection import select

_HOLDERS_NAMED = 5


class Reason(NamedTuple):
    """`facts` are the numbers in `message`, in the API's units."""

    code: str
    message: str
    facts: dict[str, object]

    def as_dict(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, **self.facts}


def tier_reasons(state: State, demand: Demand) -> Iterator[Reason]:
    """Why a tier that the job would accept is not open to it at all."""
    spec, project = demand.spec, demand.project
    offered = {terms.tier for terms in demand.offered}
    if spec.reservation:
        if not offered:
            yield _not_offered_by_reservation(state, demand, spec.reservation)
        return
    if spec.tier is Tier.PRIVATE and not offered:
        message = f"{project.name} has no private quota of {' or '.join(spec.resources)}."
        yield Reason("no_private_quota", message, {"project": project.name})
    if spec.tier is not Tier.PRIVATE and Tier.SHARED not in offered:
        asked, cap = spec.time_limit or 0, project.settings.max_lifetime or 0
        message = (
            f"A time_limit of {format_duration(asked)} is above the max_lifetime of {project.name}'s "
            f"shared jobs, {format_duration(cap)}."
        )
        yield Reason("max_lifetime", message, {"limit": to_seconds(cap), "asked": to_seconds(asked)})


def _not_offered_by_reservation(state: State, demand: Demand, name: str) -> Reason:
    spec, reservation = demand.spec, state.reservations.get(name)
    if not (reservation and reservation.is_live and reservation.admits(spec.project, spec.user)):
        message = f"Reservation {name} is not for {spec.user} or project {spec.project}."
        return Reason("not_in_reservation", message, {"reservation": name})
    length = reservation.settings.calendar.duration
    asked = (spec.time_limit or 0) + spec.grace + state.policy.reservation_margin
    message = (
        f"Reservation {name} lasts {format_duration(length)} at a time; "
        f"with its grace and the margin, this needs {format_duration(asked)}."
    )
    facts: dict[str, object] = {"reservation": name, "limit": to_seconds(length), "asked": to_seconds(asked)}
    return Reason("longer_than_reservation", message, facts)


def limit_reasons(state: State, terms: Terms, *, idle: bool, with_holders: bool = False) -> Iterator[Reason]:
    """The limits that fall short now or, with `idle`, even with nothing running and every node up."""
    rooms = empty_rooms(state, state.pool.installed) if idle else rooms_now(state)
    shortfalls = _shortfalls(terms, rooms, idle=idle)
    short_of_firm = {resource for limit, resource, _ in shortfalls if limit == FIRM_POOL}
    for limit, resource, asked in shortfalls:
        if limit == POOL and resource in short_of_firm:
            continue
        left = rooms[limit][resource]
        if limit.kind is Kind.POOL:
            reason = _pool_reason(state, terms, resource, asked, max(0, left), idle=idle)
        else:
            reason = _own_limit_reason(limit, resource, asked, left, empty_rooms(state, {})[limit][resource])
        yield _name_holders(state, reason, limit, resource) if with_holders else reason


def _shortfalls(terms: Terms, rooms: Rooms, *, idle: bool) -> list[tuple[Limit, str, int]]:
    footprint, table = terms.footprint, terms.footprint.table
    shortfalls = list(rooms.shortfalls(terms.draws))
    short_of_gpus = {limit for limit, resource, _ in shortfalls if resource == GPU}
    caps = terms.model_caps(rooms)
    if caps and not short_of_gpus:
        slots = footprint.slots(table.free, footprint.usable)
        # Where no node has room anyway, ask whether the limits would allow it on empty ones.
        if idle or select(footprint, slots, None) is None:
            slots = footprint.slots(table.capacity, footprint.suitable)
        if select(footprint, slots, caps) is None:
            models, model_of = table.classes.grouped_by(MODEL_ATTRIBUTE)
            indexes: list[int] = np.unique(model_of[slots > 0]).tolist()
            for index in indexes:
                shortfalls += rooms.shortfalls(terms.model_draws(models[index], footprint.count))
    return [
        short
        for short in shortfalls
        if short[0] not in short_of_gpus or not short[1].startswith(MODEL_PREFIX)
    ]


def _pool_reason(state: State, terms: Terms, resource: str, asked: int, left: int, *, idle: bool) -> Reason:
    borrows = terms.tier is Tier.SHARED and terms.spec.preemptible and resource in state.pool.lendable
    size = left if idle else state.pool.size.get(resource, 0) + borrows * state.pool.lent.get(resource, 0)
    subject, whole = (
        "The shared pool, with lent quota," if borrows else "The shared pool",
        describe_amount(resource, size),
    )
    has = f"{whole} at most" if idle else f"{format_amount(resource, left)} of its {whole} free"
    message = f"{subject} has {has}; this needs {format_amount(resource, asked)}"
    if terms.tier is Tier.PRIVATE:
        message += ", which its private quota does not bound"
    elif not borrows and resource in state.pool.lendable:
        message += ". A preemptible job could also borrow idle private quota"
    return Reason(Kind.POOL.value, f"{message}.", _numbers(resource, size, left, asked))


def _own_limit_reason(limit: Limit, resource: str, asked: int, left: int, size: int) -> Reason:
    running = f"{plural((size - left) // ONE, 'job')} running"
    if limit.kind is Kind.USER_LIMIT:
        message = (
            f"{limit.owner} has {running} in queue {limit.within}, which allows {size // ONE:,} for a user"
        )
    elif limit.kind is Kind.ARRAY_LIMIT:
        message = f"Array {limit.owner} has {running}, which is its max_running"
    else:
        quota = "private quota" if limit.kind is Kind.PRIVATE_QUOTA else "shared_limit"
        whole = describe_amount(resource, size) if resource != MODEL_PREFIX else "no GPUs without a model"
        has = (
            f"The {quota} of {limit.owner} is {whole}"
            if left == size or not size
            else f"{limit.owner} uses {format_amount(resource, size - left)} of its {quota} of {whole}"
        )
        message = f"{has}; this needs {format_amount(resource, asked)}"
    return Reason(limit.kind.value, f"{message}.", _numbers(resource, size, left, asked))


def _numbers(resource: str, size: int, left: int, asked: int) -> dict[str, object]:
    numbers = {"limit": size, "used": size - left, "asked": asked}
    return {"resource": resource, **{name: to_number(resource, amount) for name, amount in numbers.items()}}


def _name_holders(state: State, reason: Reason, limit: Limit, resource: str) -> Reason:
    held = [
        (amounts[resource], -job_id)
        for job_id, job in state.index.holding.items()
        if limit.kind is not Kind.POOL or (job.run and job.run.tier is not Tier.PRIVATE)
        for drawn, amounts in holding_of(state, job).debits
        if drawn == limit and resource in amounts
    ]
    largest = [(state.jobs[-negated], amount) for amount, negated in nlargest(_HOLDERS_NAMED, held)]
    names = [
        f"job {job.job_id} ({job.spec.user}, {format_amount(resource, amount)})" for job, amount in largest
    ]
    if len(held) > len(largest):
        names.append(f"{len(held) - len(largest):,} more")
    holders = [
        {
            "job": job.job_id,
            "project": job.spec.project,
            "user": job.spec.user,
            "amount": to_number(resource, amount),
        }
        for job, amount in largest
    ]
    message = f"{reason.message} Held by {', '.join(names)}." if names else reason.message
    return Reason(reason.code, message, reason.facts | {"holders": holders})
