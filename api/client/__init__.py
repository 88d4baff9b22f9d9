"""The Python client. It imports no server code, so it is quick to load."""

from ..schemas.arrays import ArrayBody
from ..schemas.cloud import CloudBody, InstanceTypeBody, ProviderBody, WarmPoolBody
from ..schemas.cluster import ClusterBody, NodeBody, PoolBody, ProjectBody
from ..schemas.common import ConstraintBody
from ..schemas.jobs import AdoptionBody, AffinityBody, DependencyBody, JobBody
from ..schemas.queues import QueueBody, SchedulerBody
from ..schemas.reservations import RepeatBody, ReservationBody
from ..schemas.tokens import TokenBody
from ..schemas.usage import RateBody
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
    "AffinityBody",
    "ApiError",
    "ArrayBody",
    "Client",
    "ClientError",
    "CloudBody",
    "ClusterBody",
    "Conflict",
    "ConstraintBody",
    "DependencyBody",
    "Forbidden",
    "InstanceTypeBody",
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
    "ProviderBody",
    "QueueBody",
    "RateBody",
    "RepeatBody",
    "ReservationBody",
    "SchedulerBody",
    "TokenBody",
    "Unauthenticated",
    "Unavailable",
    "Unreachable",
    "WarmPoolBody",
]
