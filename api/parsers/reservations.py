"""Requests for reservations."""

from ...domain import limits
from ...domain.calendar import make_calendar, make_repeat
from ...domain.errors import Invalid, bad_value
from ...domain.reservation import ReservationSettings
from ...domain.text import check_range
from ...domain.times import parse_instant, parse_positive_duration
from ..schemas.reservations import ReservationBody
from .values import parse_node_constraints, parse_words


def parse_reservation(body: ReservationBody) -> ReservationSettings:
    if body.count is None and not body.nodes:
        raise Invalid("missing_field", "nodes or count is required. Add one.", {"field": "nodes"})
    constraints = parse_node_constraints(body.constraints)
    if body.count is None and constraints:
        raise bad_value("constraints", str(constraints[0]), "goes with a count, not with named nodes.")
    repeat = body.repeat and make_repeat(body.repeat.every, body.repeat.zone, "repeat")
    start, duration = parse_instant(body.start, "start"), parse_positive_duration(body.duration, "duration")
    return ReservationSettings(
        nodes=parse_words(body.nodes or [], "nodes", limits.GANG_SIZE),
        calendar=make_calendar(start, duration, repeat, ""),
        count=None if body.count is None else check_range(body.count, "count", 1, limits.GANG_SIZE),
        constraints=constraints,
        projects=parse_words(body.projects, "projects"),
        users=parse_words(body.users, "users"),
        force=body.force,
    )
