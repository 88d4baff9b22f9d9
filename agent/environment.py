"""The variables that a member starts with. None comes from the agent's own environment."""

from collections.abc import Sequence

from ..api.schemas.agents import LaunchView
from ..domain.amounts import CPU, MEMORY
from ..domain.text import TOKEN_VARIABLES
from .accounts import Account

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Below the ports that Linux gives to outgoing connections, and below torchrun's own defaults.
_LEADER_PORTS = range(20_000, 29_000)
# Linux refuses to start a program that has a longer variable.
_VALUE_BYTES = 128_000


def environment_of(
    launch: LaunchView, rank: int, account: Account, directory: str, devices: Sequence[str]
) -> dict[str, str]:
    size, nodes = len(launch.nodes), ",".join(launch.nodes)
    address, port = launch.leader_address, _LEADER_PORTS[launch.job % len(_LEADER_PORTS)]
    defaults = {
        "PATH": _DEFAULT_PATH,
        "HOME": account.home,
        "USER": account.name,
        "LOGNAME": account.name,
        "SHELL": account.shell,
    }
    # None removes a variable, which a job that was submitted by another job would otherwise inherit.
    granted: dict[str, object] = {
        **dict.fromkeys(TOKEN_VARIABLES),
        "PWD": directory,
        "TENURE_JOB_ID": launch.job,
        "TENURE_JOB_NAME": launch.name,
        "TENURE_ATTEMPT": launch.attempt,
        "TENURE_ARRAY_ID": launch.array_id,
        "TENURE_ARRAY_INDEX": launch.array_index,
        "TENURE_RANK": rank,
        "TENURE_SIZE": size,
        "TENURE_NODE": launch.nodes[rank],
        "TENURE_NODES": nodes if len(nodes.encode()) < _VALUE_BYTES else None,
        "TENURE_LEADER_ADDRESS": address,
        "TENURE_LEADER_PORT": port,
        "TENURE_CPU": launch.resources.get(CPU),
        "TENURE_MEMORY": launch.resources.get(MEMORY),
        "CUDA_VISIBLE_DEVICES": ",".join(devices),
        # NVML counts in this order. CUDA's own puts the fastest device first.
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "MASTER_ADDR": address,
        "MASTER_PORT": port,
        "RANK": rank,
        "WORLD_SIZE": size,
        # A member sees only its own devices. Libraries take this variable to mean that there are peers.
        "LOCAL_RANK": 0 if size > 1 else None,
        # The defaults of torchrun's options.
        "PET_MASTER_ADDR": address,
        "PET_MASTER_PORT": port,
        "PET_NODE_RANK": rank,
        "PET_NNODES": size,
    }
    variables: dict[str, object] = {**defaults, **(launch.environment or {}), **granted}
    return {name: str(value) for name, value in variables.items() if value is not None}
