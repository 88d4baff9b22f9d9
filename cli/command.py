"""The options that say how a command runs: its environment, its directory and its shell."""

import os
from dataclasses import dataclass
from typing import Annotated

import typer
from msgspec import structs

from ..api.client import JobBody
from ..domain.errors import Invalid, bad_value
from ..domain.text import TOKEN_VARIABLES
from .options import text_option
from .output import warn
from .values import read_list

# Whatever follows the command's first word is the command's own, with or without `--`.
TAKES_A_COMMAND = {"allow_interspersed_args": False}


@dataclass(frozen=True, kw_only=True)
class CommandOptions:
    export: Annotated[
        list[str] | None,
        text_option("--export", "NAMES", "Which of your variables it gets: all (the default), none, or A,B."),
    ] = None
    env: Annotated[list[str] | None, text_option("--env", "NAME=VALUE", "Set a variable. Repeatable.")] = None
    chdir: Annotated[str | None, text_option("--chdir", "DIR", "Where it runs. Default: here.")] = None
    shell: Annotated[bool, typer.Option("--shell", help="Run the command as a script of /bin/sh.")] = False
    retries: Annotated[int | None, text_option("--retries", "N", "Requeue it so often if it fails.")] = None


def with_command(job: JobBody, words: list[str] | None, options: CommandOptions) -> JobBody:
    """With no `words` the job stays a lease."""
    if not words:
        if given := [name for name, value in vars(options).items() if value]:
            raise typer.BadParameter(f"--{given[0]} is for a command. Give one after --.")
        return job
    return structs.replace(
        job,
        command=["/bin/sh", "-c", " ".join(words)] if options.shell else words,
        environment=_exported(read_list(options.export)) | dict(map(_read_variable, options.env or ())),
        directory=_directory(options.chdir),
        retries=options.retries or 0,
    )


def _exported(names: list[str]) -> dict[str, str]:
    chosen = [name for name in names if name.lower() not in ("all", "none")]
    for name in chosen:
        if name in TOKEN_VARIABLES:
            raise bad_value("--export", name, "never reaches a job. Leave it out.")
        if name not in os.environ:
            raise bad_value("--export", name, "is not a variable that is set. Set one with --env NAME=VALUE.")
    if not names or "all" in map(str.lower, names):
        chosen = [name for name in os.environ if name and name not in TOKEN_VARIABLES]
    variables: dict[str, str] = {}
    for name in chosen:
        try:
            variables[os.fsencode(name).decode()] = os.fsencode(os.environ[name]).decode()
        except UnicodeDecodeError:
            warn([f"The variable {name} is not valid UTF-8, so the job does not get it."])
    return variables


def _read_variable(text: str) -> tuple[str, str]:
    """The value is kept as it is, spaces and all."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise bad_value("--env", name, "is not like NAME=VALUE. To pass on one of yours, use --export.")
    if name in TOKEN_VARIABLES:
        raise bad_value("--env", name, "never reaches a job. Leave it out.")
    return name, value


def _directory(given: str | None) -> str:
    """It need exist only on the node."""
    try:
        return os.path.abspath(os.path.expanduser(given or "."))
    except FileNotFoundError:
        detail = "The current directory has been removed. Leave it, or name another with --chdir."
        raise Invalid("no_directory", detail) from None
