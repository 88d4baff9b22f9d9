"""The Python client. It imports no server code, so it is quick to load."""

from ..schemas.cluster import ClusterBody, NodeBody, PoolBody, ProjectBody
from ..schemas.common import ConstraintBody
from ..schemas.jobs import AdoptionBody, JobBody
from ..schemas.tokens import TokenBody
from .client import Client
from .errors import (
    ApiError,
    ClientError,
    Conflict,
    Forbidden,
    Invalid,
    LeaseLost,
    NotConfigured,
    NotFound,
    NotGranted,
    Unauthenticated,
    Unavailable,
    Unreachable,
)
from .lease import Lease

__all__ = [
    "AdoptionBody",
    "ApiError",
    "Client",
    "ClientError",
    "ClusterBody",
    "Conflict",
    "ConstraintBody",
    "Forbidden",
    "Invalid",
    "JobBody",
    "Lease",
    "LeaseLost",
    "NodeBody",
    "NotConfigured",
    "NotFound",
    "NotGranted",
    "PoolBody",
    "ProjectBody",
    "TokenBody",
    "Unauthenticated",
    "Unavailable",
    "Unreachable",
]
