"""One verb over several objects."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import typer

from ..api.client import Conflict, Forbidden, Invalid, NotFound
from .formats import with_local_times
from .output import EXIT_ERROR, complain, print_json, say

Key = TypeVar("Key")
Shown = TypeVar("Shown")


def for_each(
    keys: Sequence[Key], act: Callable[[Key], Shown], describe: Callable[[Shown], str], as_json: bool
) -> None:
    """A refusal of one does not stop the rest, but the command fails. JSON for several is a list."""
    done: list[Shown] = []
    for key in keys:
        try:
            done.append(act(key))
        except (Conflict, Forbidden, Invalid, NotFound) as refusal:
            complain(with_local_times(refusal.detail) if isinstance(refusal, Conflict) else refusal.detail)
        else:
            if not as_json:
                say(describe(done[-1]))
    if as_json and (done or len(keys) > 1):
        print_json(done if len(keys) > 1 else done[0])
    if len(done) < len(keys):
        raise typer.Exit(EXIT_ERROR)
