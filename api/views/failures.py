"""Keeps why a command could not start within its project, since the words name its program or directory."""

from collections.abc import Callable

from msgspec import structs

from ...domain.events import Event, Record
from ...domain.job_events import JobEnded, JobExited, JobRequeued, JobStopping, JobSubmitted, Outcome
from ...domain.job_spec import JobSpec
from .viewer import Viewer

_CANNOT_START = "cannot_start"
_FOR_OUTSIDERS = "Its command could not be started. Members of its project can see why."


def visible_outcome(outcome: Outcome, spec: JobSpec, viewer: Viewer) -> Outcome:
    if outcome.code != _CANNOT_START or viewer.sees_command(spec):
        return outcome
    return structs.replace(outcome, message=_FOR_OUTSIDERS)


def visible_event(event: Event, first: Callable[[str], Record | None], viewer: Viewer) -> Event:
    """`first` gives a stream's first record, which alone says whose job it is."""

    def is_hidden() -> bool:
        record = first(event.stream)
        assert record is not None
        assert isinstance(record.event, JobSubmitted)
        return not viewer.sees_command(record.event.spec)

    match event:
        case JobExited() if event.exit.fault == _CANNOT_START and is_hidden():
            return structs.replace(event, exit=structs.replace(event.exit, message=_FOR_OUTSIDERS))
        case JobStopping() | JobRequeued() | JobEnded() if (
            event.outcome.code == _CANNOT_START and is_hidden()
        ):
            return structs.replace(event, outcome=structs.replace(event.outcome, message=_FOR_OUTSIDERS))
        case _:
            return event
