"""Why a job is waiting. What depends on other waiting jobs is read from the real pass."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from ..domain.job import Job
from ..domain.job_events import JobState
from ..domain.project import Tier
from ..domain.times import format_instant, to_datetime
from ..projections.lanes import shape_of
from ..projections.state import State
from .admission import why_never
from .claims import still_stopping
from .cloud_plan import BOOTING
from .cloud_reasons import cloud_reason
from .demand import Demand, Terms, demand_of
from .funnel import NodeFunnel
from .passes import Pass
from .plan import BEHIND, Obstacle
from .reasons import Reason, limit_reasons
from .reserved import Reserved
from .rooms import Kind

_GATES = {
    "scheduler_disabled": "Scheduling is disabled.",
    "queue_paused": "Queue {queue} is paused.",
    "no_agent": "Commands run only on nodes with an agent, and no node has one.",
}
_DEPENDENCIES_NAMED = 5


class Explainer:
    """Answers for any waiting jobs at one moment. A `newcomer` is one that has not been submitted."""

    def __init__(self, state: State, now: int, newcomer: Job | None = None) -> None:
        self._state, self._now, self._newcomer = state, now, newcomer
        self._reserved = Reserved(state, now)
        self._main: dict[Hashable, Reason] = {}

    @cached_property
    def real_pass(self) -> Pass:
        real_pass = Pass(self._state, self._now, self._newcomer)
        real_pass.run()
        return real_pass

    def main_reason(self, job: Job) -> Reason:
        if own := next(self._own_reasons(job), None):
            return own
        if booting := self._booting(job):
            return booting
        if (shape := shape_of(job.spec)) not in self._main:
            self._main[shape] = next(self._shared_reasons(job, with_holders=False))
        return self._main[shape]

    def reasons(self, job: Job, *, with_holders: bool = True) -> list[Reason]:
        """Each thing that stops it, the main one first."""
        own = list(self._own_reasons(job))
        if job.fault:
            return own
        if own:
            demand = demand_of(self._state, job.spec)
            return own if job.claim else [*own, *self._settings_reasons(demand)]
        if booting := self._booting(job):
            return [booting]
        return list(
            {
                reason.message: reason for reason in self._shared_reasons(job, with_holders=with_holders)
            }.values()
        )

    def funnel(self, job: Job) -> NodeFunnel | None:
        if job.fault:
            return None
        demand = demand_of(self._state, job.spec)
        terms = demand.terms or demand.offered
        return NodeFunnel(self._state, terms[-1], self._reserved) if terms else None

    def _own_reasons(self, job: Job) -> Iterator[Reason]:
        if job.fault:
            message = (
                f"It made the scheduler fail ({job.fault}), and is set aside until an admin resumes it. "
                "The server's log has the details."
            )
            yield Reason("set_aside", message, {"fault": job.fault})
        elif job.state is JobState.HELD:
            by = " by an admin" if job.held_by_admin else ""
            yield Reason("held", f"It is held{by}, until it is resumed.", {})
        if job.awaiting:
            names = [str(dependency) for dependency in job.awaiting[:_DEPENDENCIES_NAMED]]
            if more := len(job.awaiting) - len(names):
                names.append(f"{more:,} more")
            yield Reason("dependency", f"It waits for {', '.join(names)}.", {"unmet": len(job.awaiting)})
        if job.claim:
            stopping = still_stopping(self._state, job.claim)
            message = f"Its room is kept while the jobs there stop, by {format_instant(job.claim.start)}."
            yield Reason("evicting", message, {"jobs": stopping})

    def _settings_reasons(self, demand: Demand) -> Iterator[Reason]:
        for reason in why_never(self._state, self._now, demand):
            yield Reason(
                "impossible", f"It cannot start on this cluster as it is. {reason.message}", reason.facts
            )
        if demand.gate in _GATES:
            yield Reason(demand.gate, _GATES[demand.gate].format(queue=demand.spec.queue), {})

    def _shared_reasons(self, job: Job, *, with_holders: bool) -> Iterator[Reason]:
        """Those that hold for every job of its shape. There is always one."""
        demand = demand_of(self._state, job.spec)
        yield from self._settings_reasons(demand)
        has_room = False
        for terms in demand.terms:
            reasons = list(self._lack_of_room(terms, with_holders=with_holders))
            has_room |= not reasons
            yield from reasons
        if has_room and not demand.gate:
            yield self._held_back(job, demand)
        for terms in demand.offered if demand.terms else ():
            if terms.tier is Tier.SHARED and not terms.is_possible:
                # Or an idle pool beside a full private quota would look like a fault.
                yield from limit_reasons(self._state, terms, idle=True)
        if demand.could_rent and not self._state.pool.settings.enabled:
            yield Reason("pool_disabled", "The shared pool is disabled.", {})
        elif demand.could_rent and not demand.gate:
            yield self._in_cloud(job)

    def _booting(self, job: Job) -> Reason | None:
        if not (self._state.providers and demand_of(self._state, job.spec).could_rent):
            return None
        wait = self.real_pass.plan.cloud.waits.get(job.job_id)
        return cloud_reason(self._state, self._now, wait) if wait and wait.code == BOOTING else None

    def _in_cloud(self, job: Job) -> Reason:
        lane, waits = self._state.index.lanes.get(shape_of(job.spec)), self.real_pass.plan.cloud.waits
        found = map(waits.get, (*(lane.job_ids if lane else ()), job.job_id))
        if wait := next((wait for wait in found if wait and wait.code != BOOTING), None):
            return cloud_reason(self._state, self._now, wait)
        return Reason(BEHIND, "The room in the cloud goes to jobs that are ahead of it.", {})

    def _lack_of_room(self, terms: Terms, *, with_holders: bool) -> Iterator[Reason]:
        state, name = self._state, terms.spec.reservation
        if name and ((window := self._reserved.window(terms, self._now)) is None or window.start > self._now):
            when = (
                f"next has time for it at {format_instant(window.start)}"
                if window
                else "has no time left for it"
            )
            yield Reason("outside_occurrence", f"Reservation {name} {when}.", {"reservation": name})
            return
        if terms.tier is Tier.SHARED and not state.pool.settings.enabled:
            yield Reason("pool_disabled", "The shared pool is disabled.", {})
        funnel = NodeFunnel(state, terms, self._reserved)
        limits = list(limit_reasons(state, terms, idle=False, with_holders=with_holders))
        if funnel.fits:
            yield from limits
        elif (nodes := funnel.reason()).code == "nodes_full":
            yield from (*limits, nodes)
        else:
            # Nodes that are away or reserved are also why the pool is small.
            yield from (reason for reason in limits if reason.code != Kind.POOL.value)
            yield nodes

    def _held_back(self, job: Job, demand: Demand) -> Reason:
        """There is room for it now, so the pass must have kept that room for someone or something else."""
        real_pass, lane = self.real_pass, self._state.index.lanes.get(shape_of(job.spec))
        obstacles = real_pass.plan.obstacles
        found = next(
            (obstacles[job_id] for job_id in (lane.job_ids if lane else ()) if job_id in obstacles), None
        )
        found = found or obstacles.get(job.job_id)
        first = real_pass.promises.first.get(real_pass.promises.group_of(demand.spec))
        code, ahead = found[-1] if found else Obstacle(BEHIND, first)
        if code == "reserved":
            return self._pool_shrinks(demand.terms[-1])
        if ahead is None:
            return Reason(BEHIND, "The room that is free goes to jobs that are ahead of it.", {})
        if code == "urgent_job_waiting":
            return Reason(
                code, f"Urgent job {ahead} is waiting for the nodes that it would use.", {"job": ahead}
            )
        what = "room" if code == BEHIND else f"room in the {code.replace('_', ' ')}"
        start = real_pass.promises.starts.get(ahead)
        if start is None or start <= self._now:
            shorter = "" if demand.terms[-1].time_limit or start else " With a time limit it could go first."
            message = f"Job {ahead} is ahead of it, and needs the same {what}.{shorter}"
            return Reason(code, message, {"job": ahead})
        message = f"It would take {what} that job {ahead} is promised at {format_instant(start)}."
        return Reason(code, message, {"job": ahead, "promised_start": to_datetime(start)})

    def _pool_shrinks(self, terms: Terms) -> Reason:
        window = self._reserved.window(terms, self._now)
        in_the_way = self._reserved.in_the_way(terms, window) if window else ()
        names = [booked.reservation.name for booked, _ in in_the_way]
        message = f"The shared pool would be too small for it during reservation {', '.join(names)}."
        return Reason("reserved", message, {"reservations": names})
