"""Finds a driver by its name, among Tenure's own and those of other installed packages."""

from importlib.metadata import entry_points

from .driver import Account, Driver
from .options import unknown

GROUP = "tenure.providers"


def load_driver(name: str, account: Account) -> Driver:
    """Contacts nothing. Raises `ValueError` for an unknown name, a missing package or bad options."""
    known = entry_points(group=GROUP)
    if name not in known.names:
        raise ValueError(unknown("driver", name, known.names))
    try:
        construct = known[name].load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"The driver {name!r} is installed but does not load: {error}.") from error
    return construct(account)
