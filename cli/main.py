"""Finds the command, runs it, and turns what it raises into a message and an exit code."""

import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ..api.client import ClientError, Conflict, NotGranted, Unauthenticated, Unreachable
from ..domain.errors import Refusal
from .formats import with_local_times
from .options import Ca, trust
from .output import EXIT_ERROR, EXIT_NOT_GRANTED, complain

# Each command's module, in the order of the help page. Only the one that is used gets imported.
_MODULES = {
    "run": "run",
    "submit": "submit",
    "allocate": "allocate",
    "adopt": "allocate",
    "jobs": "jobs",
    "logs": "logs",
    "why": "explanations",
    "release": "steering",
    "cancel": "steering",
    "hold": "steering",
    "resume": "steering",
    "change": "steering",
    "renew": "steering",
    "status": "status",
    "quota": "quota",
    "apply": "apply",
    "project": "project",
    "node": "node",
    "pool": "pool",
    "queue": "queue",
    "reservation": "reservation",
    "provider": "provider",
    "cloud": "cloud",
    "scheduler": "scheduler",
    "token": "token",
    "events": "events",
    "story": "history",
    "diff": "history",
    "usage": "usage",
    "rate": "rate",
    "ui": "ui",
    "demo": "demo",
    "serve": "serve",
    "agent": "agent",
    "verify": "verify",
    "rebuild": "verify",
    "export": "transfer",
    "import": "transfer",
    "backup": "transfer",
    "simulate": "simulate",
    "replay": "replay",
}


class _LazyCommands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            # A name that is not known loads them all, so that the nearest can be suggested.
            for module in {_MODULES[cmd_name]} if cmd_name in _MODULES else set(_MODULES.values()):
                self.commands.update(
                    typer.main.get_group(import_module(f".{module}", __package__).app).commands
                )
        return self.commands.get(cmd_name)


app = typer.Typer(
    cls=_LazyCommands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tenure {version('tenure')}")
        raise typer.Exit


@app.callback()
def tenure(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
    ca: Ca = None,
) -> None:
    """Share CPU and GPU machines among teams, and know who held what, when and why.

    Commands call the server at TENURE_URL with TENURE_TOKEN, or else the one that you run on this machine.
    """
    trust(ca)


def main(arguments: list[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else arguments
    try:
        app([*words[1:], "--help"] if words[:1] == ["help"] else words, prog_name="tenure")
    except NotGranted as refusal:
        complain(with_local_times(refusal.detail), "Not granted")
        sys.exit(EXIT_NOT_GRANTED)
    except Unreachable as error:
        if error.code == "untrusted_certificate":
            complain(f"{error} If the certificate is your site's own, set TENURE_CA to its authority's file.")
        else:
            complain(f"{error} Check TENURE_URL, or start a server with `tenure serve`.")
        sys.exit(EXIT_ERROR)
    except Unauthenticated as error:
        complain(f"{error} Set TENURE_TOKEN to one from `tenure token create`.")
        sys.exit(EXIT_ERROR)
    except Conflict as conflict:
        complain(with_local_times(conflict.detail))
        sys.exit(EXIT_ERROR)
    except (ClientError, Refusal) as error:
        complain(error.detail)
        sys.exit(EXIT_ERROR)
    except UnicodeEncodeError as error:
        complain(f"{error.object!a:.80} is not valid {error.encoding}. Check your terminal's encoding.")
        sys.exit(EXIT_ERROR)
