"""The options and the set-up that commands share."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ..api.client import Client
from ..api.client.discovery import state_folder
from ..api.client.trust import CA_VARIABLE

# A person at a prompt would rather hear that the server is down than wait for it.
_RETRY_SECONDS = 3


def text_option(flag: str, metavar: str, help: str, *short: str) -> Any:
    return typer.Option(flag, *short, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print JSON, with the API's fields and units.")]
At = Annotated[
    str | None, text_option("--at", "WHEN", "Show the past: a log position, '2027-03-01 09:00' or '2h ago'.")
]
Reason = Annotated[str | None, text_option("--reason", "TEXT", "Why; kept in the audit trail.")]
Name = Annotated[str, typer.Argument(metavar="NAME", show_default=False)]

Names = Annotated[list[str], typer.Argument(metavar="NAME", show_default=False)]
Cpu = Annotated[str | None, text_option("--cpu", "N", "CPUs, such as 4 or 500m.")]
Memory = Annotated[str | None, text_option("--memory", "SIZE", "Memory, with a unit, such as 8GiB.")]
Gpu = Annotated[list[str] | None, text_option("--gpu", "N", "GPUs, such as 2, 0.5 or A100:2.")]
Disk = Annotated[str | None, text_option("--disk", "SIZE", "Disk, with a unit, such as 100GiB.")]
Resource = Annotated[list[str] | None, text_option("--resource", "NAME=N", "Any other resource. Repeatable.")]
Constraints = Annotated[
    list[str] | None, text_option("--constraint", "TEXT", "Such as 'gpu.model = A100'. Repeatable.")
]

Data = Annotated[
    Path | None, text_option("--data", "DIR", "The folder of the log. Default: `data` in your state folder.")
]
Db = Annotated[
    str | None, text_option("--db", "URL", "The SQLAlchemy URL of the log, in place of SQLite in DIR.")
]
Ca = Annotated[
    Path | None, text_option("--ca", "FILE", "Trust servers signed by this authority. Default: TENURE_CA.")
]


def connect() -> Client:
    return Client(retry_for=_RETRY_SECONDS)


def trust(ca: Path | None) -> None:
    """Through the environment, so that the agents that a server starts believe it too."""
    if ca:
        os.environ[CA_VARIABLE] = str(ca.expanduser().absolute())


def unwind_on_signals() -> None:
    """A closed terminal or a `kill` withdraws the request, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))


def data_folder(data: Path | None) -> Path:
    return data.expanduser() if data else state_folder() / "data"


class _Noun(TyperGroup):
    """With no verb, `tenure node` means `tenure node list`, and `tenure node NAME` means `show`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        first = args[0] if args else "-"
        if ctx.resilient_parsing or first in self.commands or first in ctx.help_option_names:
            verb = []
        elif first.startswith("-"):
            verb = ["list" if "list" in self.commands else "show"]
        else:
            # `node drian gpu-01` has a misspelt verb, but `project demo` only resembles `project remove`.
            has_object = len(args) > 1 and not args[1].startswith("-")
            verb = [] if has_object else ["show"]
        return super().parse_args(ctx, [*verb, *args])


def noun(app: typer.Typer, name: str, help: str) -> typer.Typer:
    """Adds a command that has verbs of its own."""
    verbs = typer.Typer(cls=_Noun, help=help)
    app.add_typer(verbs, name=name)
    return verbs
