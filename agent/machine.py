"""What this machine offers as a node."""

import os
import platform
import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from ..api.schemas.common import Amount
from ..domain.amounts import CPU, DISK, GPU, MEMORY, ONE, describe_amount, to_number
from .errors import AgentError
from .gpus import Gpus


def offered_resources(
    data: Path, gpus: Gpus, declared: Mapping[str, int], held_back: Mapping[str, int]
) -> dict[str, Amount]:
    """What is found, or `declared` in its place, less what is `held_back`."""
    amounts = {
        CPU: len(os.sched_getaffinity(0)) * ONE,
        MEMORY: psutil.virtual_memory().total,
        DISK: psutil.disk_usage(str(data)).total,
        GPU: len(gpus.offered) * ONE,
        **declared,
    }
    for resource, amount in held_back.items():
        if amount > (total := amounts.get(resource, 0)):
            asked, has = describe_amount(resource, amount), describe_amount(resource, total)
            raise AgentError(f"--hold-back: cannot hold back {asked}, since the node has {has}.")
        amounts[resource] = total - amount
    return {resource: to_number(resource, amount) for resource, amount in amounts.items() if amount}


def found_attributes(gpus: Gpus) -> dict[str, str]:
    return {"cpu.arch": platform.machine(), **gpus.attributes()}


def own_address(url: str) -> str:
    """The address from which the server is reached, unless other machines could not use it."""
    with suppress(OSError, ValueError):
        family, kind, _, _, server = socket.getaddrinfo(urlsplit(url).hostname, 1, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            # This only looks up the route: nothing is sent.
            probe.connect(server)
            if not ip_address(address := probe.getsockname()[0]).is_loopback:
                return address
    return socket.gethostname()
