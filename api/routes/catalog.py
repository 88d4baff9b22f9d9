"""Every route under /v1."""

from . import arrays, cluster, jobs, nodes, reservations, tokens

ROUTES = [*jobs.routes, *arrays.routes, *cluster.routes, *nodes.routes, *reservations.routes, *tokens.routes]
