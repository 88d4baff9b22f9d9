"""The event search."""

from ...domain.events import Event
from ...domain.instance import InstanceEvent
from ...domain.job_events import JobEvent
from ...domain.project import ProjectCharged, ProjectRefunded
from ...projections.event_index import TYPE_NAMES
from ..schemas.audit import EventsQuery
from ..views import sentences
from ..views.events import event_page
from ..views.failures import visible_event
from ..views.viewer import Viewer
from .frame import Frame, with_offset

_EVENTS_IN_A_PAGE = "50"


def events_page(frame: Frame) -> tuple[str, dict[str, object]]:
    visit, reader = frame.visit, frame.reader
    edges = {name: with_offset(visit.query.get(name, ""), visit.zone) for name in ("since", "until")}
    query = frame.parameters(EventsQuery, limit=_EVENTS_IN_A_PAGE, order="desc", **edges)
    page = event_page(query, reader, frame.at, frame.viewer)
    records = reader.records([event.position for event in page.items])
    events = [visible_event(record.event, reader.first, frame.viewer) for record in records]
    types = set(TYPE_NAMES.values())
    return "events.html", {
        "page": page,
        "sentences": [_sentence(event, frame.viewer) for event in events],
        "types": sorted(types | {name.partition(".")[0] for name in types}),
    }


def _sentence(event: Event, viewer: Viewer) -> str:
    if isinstance(event, JobEvent):
        return sentences.job_sentence(event, f"Job {event.job_id}", viewer)
    if isinstance(event, InstanceEvent):
        return sentences.instance_sentence(event, f"instance {event.instance_id}")
    if isinstance(event, ProjectCharged | ProjectRefunded):
        verb = "charged" if isinstance(event, ProjectCharged) else "refunded"
        return f"Project {event.project} was {verb} for job {event.job_id}, in the {event.tier} tier."
    return sentences.sentence(event, viewer)
