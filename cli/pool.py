"""`tenure pool`: the shared pool."""

from typing import Annotated

import typer

from ..api.schemas.cluster import PoolView
from ..domain import amounts
from ..domain.errors import bad_value
from . import formats
from .options import At, Json, Reason, connect, noun, text_option
from .output import note, print_json, print_table, say, warn
from .values import read_at, read_pairs

app = typer.Typer()
verbs = noun(app, "pool", "See and change the shared pool: all that is promised to no project.")


@verbs.command()
def show(at: At = None, as_json: Json = False) -> None:
    """Show the pool's size and use."""
    (print_json if as_json else print_pool)(connect().pool.get(at=read_at(at)))


@verbs.command()
def enable(reason: Reason = None, as_json: Json = False) -> None:
    """Let shared jobs start."""
    _change({"enabled": True}, reason, as_json)


@verbs.command()
def disable(reason: Reason = None, as_json: Json = False) -> None:
    """Make shared jobs wait. Running ones go on."""
    _change({"enabled": False}, reason, as_json)


@verbs.command("set")
def change(
    overcommit: Annotated[
        list[str], text_option("--overcommit", "NAME=RATIO", "Such as cpu=1.5; 1 is none. Repeatable.")
    ],
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Set how far resources are overcommitted."""
    ratios = {name: _read_ratio(text) for name, text in read_pairs(overcommit, "--overcommit").items()}
    _change({"overcommit": ratios}, reason, as_json)


def print_pool(pool: PoolView) -> None:
    say(f"The shared pool is {'enabled' if pool.enabled else 'disabled: shared jobs wait'}.")
    headings = ["RESOURCE", "CAPACITY", "PROMISED", "POOL SIZE", "POOL USED"]
    parts = [pool.capacity, pool.promised, pool.size, pool.used]
    if any(pool.lent.values()) or any(pool.borrowed.values()):
        headings += ["LENT", "BORROWED"]
        parts += [pool.lent, pool.borrowed]
    names = formats.resource_order(*parts, pool.overcommit)
    # A model that every GPU has would only repeat the row of `gpu`, with a size that cannot be had.
    names = [name for name in names if not _is_only_model(name, pool)]
    rows = (
        [name, *(formats.amount(name, part.get(name, 0)) for part in parts), pool.overcommit.get(name)]
        for name in names
    )
    print_table(
        [*headings, "OVERCOMMIT"],
        rows,
        "There are no nodes yet. Add some with `tenure apply` or `tenure node add`.",
    )
    if any(
        amounts.is_model(name) and pool.size.get(name, 0) > pool.size.get(amounts.GPU, 0) for name in names
    ):
        note("A shared job's GPUs must fit both the row of their model and that of gpu.")
    if any(pool.overpromised.values()):
        warn([f"Private quotas exceed the capacity by {formats.resources(pool.overpromised)}."])


def _is_only_model(name: str, pool: PoolView) -> bool:
    return amounts.is_model(name) and 0 < pool.capacity.get(name, 0) == pool.capacity.get(amounts.GPU)


def _change(changes: dict[str, object], reason: str | None, as_json: bool) -> None:
    (print_json if as_json else print_pool)(connect().pool.patch(changes, reason=reason))


def _read_ratio(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or len(text) > 30:
        raise bad_value("--overcommit", text, "is not a ratio. Write it like cpu=1.5.")
    return float(text)
