"""`tenure apply`: makes the cluster match a file."""

from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from ..api.cluster_file import read_cluster_file
from ..api.schemas.cluster import AppliedView, ChangeView
from ..domain.text import plural
from .changes import MARKS, differences, spell
from .formats import with_local_times
from .options import Json, Reason, connect
from .output import print_json, say, warn

app = typer.Typer()


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A cluster file, in YAML, TOML or JSON.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference and change nothing.")
    ] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Also remove whatever the file omits.")] = False,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Make the cluster match a file, all or nothing, and show the difference."""
    cluster = read_cluster_file(file)
    applied = connect().apply(cluster, dry_run=dry_run, prune=prune, reason=reason)
    if as_json:
        print_json(applied)
        return
    # A range of nodes that all change alike is shown once.
    for (action, kind, lines), alike in groupby(applied.changes, lambda c: (c.action, c.kind, _details(c))):
        names = [change.name for change in alike]
        mark, color = MARKS[action]
        kinds = kind if len(names) == 1 else f"{plural(len(names), kind)}:"
        say(f"{mark} {kinds} {', '.join(names)}".rstrip(), color)
        for line in lines:
            say(f"    {line}")
    warn(map(with_local_times, applied.warnings))
    say(_summary(applied))


def _details(change: ChangeView) -> list[str]:
    if change.action == "update":
        return list(differences(change.before, change.after))
    settings = (change.after or {}).items()
    shown = ((name, value) for name, value in settings if value is not False and value not in (None, [], {}))
    return [f"{name}: {spell(name, value)}" for name, value in shown]


def _summary(applied: AppliedView) -> str:
    if not applied.changes:
        return "The cluster already matches the file."
    counts = Counter(change.action for change in applied.changes)
    if applied.dry_run:
        return f"Dry run: would {', '.join(f'{action} {count:,}' for action, count in counts.items())}."
    return f"Applied: {', '.join(f'{count:,} {action}d' for action, count in counts.items())}."
