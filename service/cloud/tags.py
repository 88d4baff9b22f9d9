"""How a machine is known to be ours, and which request it answers."""

from collections.abc import Mapping
from hashlib import sha256

from .driver import Account, Launch

NAME = "tenure:name"
LAUNCH = "tenure:launch"


def owner_tags(account: Account) -> dict[str, str]:
    return {"tenure:cluster": account.cluster_id, "tenure:provider": account.provider}


def launch_tags(account: Account, launch: Launch) -> dict[str, str]:
    return {**owner_tags(account), NAME: launch.name, LAUNCH: launch_key(account, launch)}


def is_ours(account: Account, tags: Mapping[str, str]) -> bool:
    return owner_tags(account).items() <= tags.items()


def launch_key(account: Account, launch: Launch) -> str:
    """The client token in a form that any cloud takes, and that no other cluster in the account can share."""
    return sha256(
        "\n".join([account.cluster_id, account.provider, launch.client_token]).encode()
    ).hexdigest()[:32]
