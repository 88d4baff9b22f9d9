"""Projects, and what they could hold at most."""

from collections.abc import Iterator, Mapping

from ...domain.amounts import (
    CPU,
    INSTANCES,
    MEMORY,
    MODEL_ATTRIBUTE,
    from_thousandths,
    is_model,
    to_number,
    to_numbers,
)
from ...domain.project import Project
from ...domain.quota import UNLIMITED, Quota
from ...scheduler.rooms import FIRM_POOL, POOL, empty_rooms
from ...service.moment import Moment
from ..schemas.cluster import CeilingView, ProjectView, QuotaNumbers, UseView
from ..schemas.common import Numbers
from .common import seconds_or_none


def project_view(moment: Moment, project: Project) -> ProjectView:
    settings = project.settings
    return ProjectView(
        name=project.name,
        private=quota_numbers(settings.private),
        shared_limit=quota_numbers(settings.shared_limit),
        share=from_thousandths(settings.share),
        lend=settings.lend,
        max_lifetime=seconds_or_none(settings.max_lifetime),
        max_priority=settings.max_priority,
        members=list(settings.members),
        used=UseView(
            private=_use(project.private_use, project.private),
            shared=_use(project.shared_use, project.shared_limit),
        ),
        over_quota=project.is_over_quota,
        ceiling=dict(_ceilings(moment, project)),
        warnings=list(warnings_about(project)),
    )


def quota_numbers(amounts: Mapping[str, int]) -> QuotaNumbers:
    return {
        name: "unlimited" if amount == UNLIMITED else to_number(name, amount)
        for name, amount in amounts.items()
    }


def warnings_about(project: Project) -> Iterator[str]:
    if project.private.named and (
        unnamed := [name for name in (CPU, MEMORY) if name not in project.private.named]
    ):
        yield (
            f"The private quota of {project.name} does not name {' or '.join(unnamed)}, "
            "so its jobs can be held up when the shared pool has none free."
        )


def _use(used: Mapping[str, int], quota: Quota) -> Numbers:
    """Allocations are always counted, but are worth showing only where a quota bounds them."""
    return to_numbers({name: used[name] for name in sorted(used) if name != INSTANCES or name in quota.named})


def _ceilings(moment: Moment, project: Project) -> Iterator[tuple[str, CeilingView]]:
    state = moment.state
    rooms = empty_rooms(state, state.pool.installed)
    shared_limit = project.shared_limit.room({}, state.table.classes.grouped_by(MODEL_ATTRIBUTE)[0])
    for resource, pool in sorted(rooms[FIRM_POOL].items()):
        installed = state.pool.settings.stretch(resource, state.pool.installed[resource])
        shared = min(pool, shared_limit.get(resource, pool)) if state.pool.settings.enabled else 0
        with_lent = min(rooms[POOL][resource], shared_limit.get(resource, installed), installed)
        if resource in project.private.bounds:
            private = min(project.private.bounds[resource], installed)
            total = min(private + shared, installed)
        elif resource in project.private.named:
            private = total = pool + project.private.promise.get(resource, 0)
        elif is_model(resource) and not project.private.by_model:
            continue
        else:
            private, total = 0, shared
        parts = {"private": private, "shared": shared, "total": total, "largest_job": max(private, shared)}
        parts["borrowable"] = max(0, with_lent - shared) if state.pool.settings.enabled else 0
        yield resource, CeilingView(**{name: to_number(resource, amount) for name, amount in parts.items()})
