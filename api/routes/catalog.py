"""Every route under /v1."""

from . import cluster, jobs, nodes, tokens

ROUTES = [*jobs.routes, *cluster.routes, *nodes.routes, *tokens.routes]
