"""Reservations."""

from functools import partial

from ...service.commands.reservations import defer_occurrence, release_reservation
from ..call import Call
from ..kinds import RESERVATION
from ..routing import Routes
from ..schemas.common import Page
from ..schemas.queries import DeferQuery, NamesQuery, WriteQuery
from ..schemas.reservations import OccurrenceView, ReservationView
from ..views.reservations import occurrence_page
from .settings import add_collection_routes, change

routes = Routes()
add_collection_routes(routes, RESERVATION)


@routes.add(
    "GET /v1/reservations/{name}/occurrences",
    "List the occurrences that are still to end; the cursor is a time",
    Page[OccurrenceView],
    query=NamesQuery,
)
async def list_occurrences(call: Call[NamesQuery]) -> object:
    return await call.read(partial(occurrence_page, call.name, call.query), call.query.at)


@routes.add("POST /v1/reservations/{name}/defer", "Skip one occurrence", ReservationView, query=DeferQuery)
async def defer(call: Call[DeferQuery]) -> object:
    return await change(
        call, RESERVATION, call.name, partial(defer_occurrence, occurrence_id=call.query.occurrence)
    )


@routes.add("POST /v1/reservations/{name}/release", "End a reservation early, for good", ReservationView)
async def release(call: Call[WriteQuery]) -> object:
    return await change(call, RESERVATION, call.name, release_reservation)
