"""Every route under /v1."""

from . import agents, arrays, audit, cloud, cluster, jobs, nodes, output, reservations, tokens

ROUTES = [
    *jobs.routes,
    *output.routes,
    *arrays.routes,
    *cluster.routes,
    *nodes.routes,
    *agents.routes,
    *cloud.routes,
    *reservations.routes,
    *tokens.routes,
    *audit.routes,
]
