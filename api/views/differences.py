"""What differs between two moments."""

from collections.abc import Iterator
from typing import Any

import msgspec

from ...domain.amounts import to_numbers
from ...domain.errors import Invalid
from ...domain.job import Job
from ...domain.times import to_datetime
from ...service.moment import Moment
from ...service.reader import At, Reader
from ..kinds import KINDS
from ..schemas.audit import DiffView, JobChangeView, JobStandingView, PointView
from ..schemas.cluster import ChangeView
from .common import seconds_or_none
from .viewer import Viewer

# What is compared besides settings, where an object has it.
_STANDING = ("state", "used", "size")

_Objects = dict[tuple[str, str], dict[str, Any]]


def diff_view(since: At, limit: int, reader: Reader, until: At, viewer: Viewer) -> DiffView:
    if reader.position(since) > reader.position(until):
        raise Invalid("invalid_value", "since is later than until. Swap them.", {"field": "since"})
    # All that is needed of the first moment is copied now: the reader may turn its state into the second.
    moment = reader.moment(since)
    start, last_id = _point(moment), moment.state.last_job_id
    objects, jobs = dict(_objects(moment, viewer)), _live_jobs(moment)
    moment = reader.moment(until)
    later = _live_jobs(moment)
    changed = sorted(job_id for job_id in jobs.keys() | later.keys() if jobs.get(job_id) != later.get(job_id))
    return DiffView(
        since=start,
        until=_point(moment),
        changes=list(_changes(objects, dict(_objects(moment, viewer)))),
        jobs=[_job_change(moment.job(job_id), jobs.get(job_id)) for job_id in changed[:limit]],
        jobs_changed=len(changed),
        jobs_passed=moment.state.last_job_id - last_id - sum(job_id > last_id for job_id in later),
    )


def _point(moment: Moment) -> PointView:
    return PointView(position=moment.state.position, time=to_datetime(moment.now))


def _objects(moment: Moment, viewer: Viewer) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
    for kind in KINDS:
        fields = [*kind.body.__struct_fields__, *_STANDING]
        for name in kind.objects(moment.state):
            shown = msgspec.to_builtins(kind.show(moment, name))
            yield (kind.name, name), {field: shown[field] for field in fields if field in shown}
    for token in moment.state.tokens.values():
        if viewer.sees_token_of(token.user) and token.revoked_at is None and not token.is_expired(moment.now):
            yield ("token", str(token.token_id)), {"user": token.user, "role": token.role.value}


def _changes(before: _Objects, after: _Objects) -> Iterator[ChangeView]:
    for kind, name in sorted(before.keys() | after.keys()):
        old, new = before.get((kind, name)), after.get((kind, name))
        if old != new:
            action = "create" if old is None else "remove" if new is None else "update"
            yield ChangeView(kind=kind, name=name, action=action, before=old, after=new)


def _live_jobs(moment: Moment) -> dict[int, JobStandingView]:
    return {job_id: _standing(job) for job_id, job in moment.state.jobs.items() if not job.is_finished}


def _standing(job: Job) -> JobStandingView:
    return JobStandingView(
        state=job.state.value,
        attempt=job.attempt,
        priority=job.spec.priority,
        time_limit=seconds_or_none(job.adjustable.time_limit),
        resources=to_numbers(job.spec.resources),
        nodes=list(dict.fromkeys(one.node for one in job.held.allocations)) if job.held else [],
    )


def _job_change(job: Job, before: JobStandingView | None) -> JobChangeView:
    return JobChangeView(
        id=job.job_id, project=job.spec.project, user=job.spec.user, before=before, after=_standing(job)
    )
