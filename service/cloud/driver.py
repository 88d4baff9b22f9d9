"""What Tenure needs of a cloud. A driver is found by its name in the entry point group `tenure.providers`.

Its methods block, and are called from one thread at a time. They never retry: the caller knows what is safe.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol

from ...domain.provider import Fault as Fault


class Account(NamedTuple):
    """`options` are the provider's settings, and hold no credentials. `folder` is for a driver's files."""

    cluster_id: str
    provider: str
    options: Mapping[str, str]
    folder: Path


class Launch(NamedTuple):
    """One instance. A repeat of a launch has exactly the same fields.

    `name` is the instance's in Tenure, such as `aws@17`, and `flavor` is the cloud's name for its type.
    `zone` is a subnet or an availability zone. `user_data` is a script that runs `tenure agent` with the
    arguments and the environment below, which a driver that starts no machine can use instead.
    """

    name: str
    client_token: str
    flavor: str
    is_spot: bool
    zone: str | None
    user_data: str
    agent_arguments: Sequence[str]
    agent_environment: Mapping[str, str]


class CloudError(Exception):
    """`message` is stored in the log, so it must hold no secret."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault
        self.message = message


class Phase(StrEnum):
    """A `failed` machine still exists, and must be terminated. One that is `ending` may still be paid for."""

    ALIVE = "alive"
    FAILED = "failed"
    ENDING = "ending"
    GONE = "gone"


class Machine(NamedTuple):
    """`name` is from its tag. `fault` says why it failed; `was_reclaimed` is for a lost spot."""

    external_id: str
    name: str
    phase: Phase
    fault: Fault | None = None
    message: str = ""
    was_reclaimed: bool = False


class Driver(Protocol):
    """Is constructed from an `Account`, which contacts nothing and raises `ValueError` for bad options.

    The methods raise `CloudError` and nothing else.
    """

    # How long a new machine can be missing from a listing.
    visibility_seconds: float

    def launch(self, launch: Launch) -> str:
        """Creates one machine, tagged with the cluster, the provider and its name. Returns its id."""
        ...

    def machines(self) -> list[Machine]:
        """Every machine with this cluster's and provider's tags, and no other. All pages, or an error."""
        ...

    def terminate(self, external_id: str) -> None:
        """Asks for its end, which only a listing confirms. A machine that is not found is no error."""
        ...
