"""Nodes."""

from functools import partial

from ...domain.times import parse_duration
from ...service.commands import nodes
from ...service.moment import Moment
from ..call import Call
from ..kinds import NODE
from ..routing import Routes
from ..schemas.cluster import NodeView
from ..schemas.common import Page
from ..schemas.queries import DrainQuery, ForceQuery, NodesQuery, WriteQuery
from ..views.cluster import node_view
from ..views.common import page_of_names
from ..views.viewer import Viewer
from .settings import add_settings_routes, change

routes = Routes()
add_settings_routes(routes, NODE)


@routes.add("GET /v1/nodes", "List nodes", Page[NodeView], query=NodesQuery)
async def list_nodes(call: Call[NodesQuery]) -> object:
    return await call.read(partial(_page, call.query), call.query.at)


@routes.add("DELETE /v1/nodes/{name}", "Remove a node; with force, its jobs fail", NodeView, query=ForceQuery)
async def remove(call: Call[ForceQuery]) -> object:
    return await change(call, NODE, call.name, partial(nodes.remove_node, force=call.query.force))


@routes.add("POST /v1/nodes/{name}/drain", "Start nothing new on a node", NodeView, query=DrainQuery)
async def drain(call: Call[DrainQuery]) -> object:
    within = None if call.query.deadline is None else parse_duration(call.query.deadline, "deadline")
    return await change(call, NODE, call.name, partial(nodes.drain_node, within=within))


@routes.add("POST /v1/nodes/{name}/undrain", "Let a draining node take work again", NodeView)
async def undrain(call: Call[WriteQuery]) -> object:
    return await change(call, NODE, call.name, nodes.undrain_node)


@routes.add("POST /v1/nodes/{name}/down", "Mark a node as down; its jobs fail or are requeued", NodeView)
async def down(call: Call[WriteQuery]) -> object:
    return await change(call, NODE, call.name, nodes.take_node_down)


@routes.add("POST /v1/nodes/{name}/up", "Mark a node that was down as ready", NodeView)
async def up(call: Call[WriteQuery]) -> object:
    return await change(call, NODE, call.name, nodes.bring_node_up)


def _page(query: NodesQuery, moment: Moment, viewer: Viewer) -> Page[NodeView]:
    known = moment.state.nodes
    names = (name for name, node in known.items() if query.state in (None, node.state))
    return page_of_names(names, query, lambda name: node_view(moment, known[name]))
