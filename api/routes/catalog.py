"""Every route under /v1."""

from . import agents, arrays, cluster, jobs, nodes, output, reservations, tokens

ROUTES = [
    *jobs.routes,
    *output.routes,
    *arrays.routes,
    *cluster.routes,
    *nodes.routes,
    *agents.routes,
    *reservations.routes,
    *tokens.routes,
]
