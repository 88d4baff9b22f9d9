"""Projects, queues, the pool, the scheduler, and the cluster as a whole."""

from functools import partial

from ...domain import limits
from ...service.moment import Moment
from ...service.writer import Repeat
from ..apply import apply_cluster
from ..call import Call
from ..decoding import convert
from ..kinds import POOL, PROJECT, QUEUE, SCHEDULER
from ..routing import Routes
from ..schemas.cluster import AppliedView, ClusterBody, StatusView
from ..schemas.common import Page
from ..schemas.queries import ApplyQuery, NamesQuery, ReadQuery
from ..schemas.shares import ShareView
from ..views.cluster import status_view
from ..views.shares import share_by_name, share_page
from .settings import add_collection_routes, add_settings_routes

routes = Routes()
add_collection_routes(routes, PROJECT)
add_collection_routes(routes, QUEUE)
add_settings_routes(routes, POOL)
add_settings_routes(routes, SCHEDULER)


@routes.add("GET /v1/status", "The cluster at a glance", StatusView)
async def status(call: Call[ReadQuery]) -> object:
    return await call.read(status_view, call.query.at)


@routes.add(
    "GET /v1/shares", "List where projects stand in the fair-share order", Page[ShareView], query=NamesQuery
)
async def list_shares(call: Call[NamesQuery]) -> object:
    return await call.read(partial(share_page, call.query), call.query.at)


@routes.add("GET /v1/shares/{name}", "Where a project and its users stand in the fair-share order", ShareView)
async def read_share(call: Call[ReadQuery]) -> object:
    return await call.read(partial(share_by_name, call.name), call.query.at)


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
