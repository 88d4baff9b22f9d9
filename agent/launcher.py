"""Turns what the server granted into a running member, on this node's terms."""

import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from ..api.schemas.agents import LaunchView, PlaceView
from .accounts import Accounts
from .cgroups import Cgroups
from .environment import environment_of
from .errors import AgentError
from .gpus import Gpus
from .member import Member, Traces
from .strays import TAG_VARIABLE, boot_id
from .supervisor.protocol import Launch, Order


@dataclass(frozen=True)
class Launcher:
    accounts: Accounts
    gpus: Gpus
    cgroups: Cgroups | None

    def start(self, member: Member, view: LaunchView, place: PlaceView, order: Order) -> None:
        account, tag, cgroups = self.accounts.of(view.user), secrets.token_hex(8), self.cgroups
        directory = view.directory or (account.home if os.path.isdir(account.home) else "/")
        devices = {index: self.gpus.device(index) for index in place.gpus}
        environment = environment_of(view, place.rank, account, directory, list(devices.values()))
        launch = Launch(
            command=view.command,
            directory=directory,
            environment=environment | {TAG_VARIABLE: tag},
            uid=account.uid,
            groups=account.groups,
            cgroup=str(cgroups.folder / f"job-{view.job}-{tag}") if cgroups else None,
            limits=cgroups.limits(view.resources) if cgroups else {},
            output_limit=view.output_limit,
        )
        member.start(launch, order, Traces(boot_id(), tag, launch.cgroup, devices))

    def check_devices(self, running: Iterable[Member]) -> None:
        """If the server's indexes came to mean other devices, it would give a busy one to a second job."""
        for member in running:
            for index, device in member.traces.devices.items() if member.traces else ():
                if self.gpus.device(index) != device:
                    mend = "Offer the same GPUs as before, until the node is drained."
                    raise AgentError(f"{member.key} is using GPU {device}, whose place would change. {mend}")
