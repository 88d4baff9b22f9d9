"""Projects, the pool, the cluster as a whole, and its events."""

from functools import partial

from ...domain import limits
from ...service.moment import Moment
from ...service.writer import Repeat
from ..apply import apply_cluster
from ..call import Call
from ..decoding import convert
from ..kinds import POOL, PROJECT
from ..routing import Routes
from ..schemas.cluster import AppliedView, ClusterBody, StatusView
from ..schemas.common import Page
from ..schemas.events import EventView
from ..schemas.queries import ApplyQuery, NumbersQuery, ReadQuery
from ..views.cluster import status_view
from ..views.events import event_page
from .settings import add_collection_routes, add_settings_routes

routes = Routes()
add_collection_routes(routes, PROJECT)
add_settings_routes(routes, POOL)


@routes.add("GET /v1/status", "The cluster at a glance", StatusView)
async def status(call: Call[ReadQuery]) -> object:
    return await call.read(status_view, call.query.at)


@routes.add(
    "POST /v1/apply",
    "Make the cluster match a description, wholly or not at all",
    AppliedView,
    body=ClusterBody,
    query=ApplyQuery,
    body_bytes=limits.CLUSTER_BYTES,
)
async def apply(call: Call[ApplyQuery]) -> object:
    def reply(_: Moment, result: AppliedView | Repeat) -> AppliedView:
        return AppliedView(dry_run=False, changes=[], warnings=[]) if isinstance(result, Repeat) else result

    cluster = convert(call.document, ClusterBody)
    return await call.write(
        partial(apply_cluster, cluster=cluster, dry_run=call.query.dry_run, prune=call.query.prune), reply
    )


@routes.add("GET /v1/events", "List events; the cursor is the position", Page[EventView], query=NumbersQuery)
async def list_events(call: Call[NumbersQuery]) -> object:
    return await call.read_log(partial(event_page, call.query), call.query.at)
