"""`tenure cloud`: the settings of cloud overflow that no one provider owns."""

from typing import Annotated

import typer

from ..api.schemas.cloud import CloudView
from ..domain.errors import bad_value
from . import formats
from .options import At, Json, Reason, connect, noun, text_option
from .output import print_fields, print_json, say
from .values import only_given, read_at, read_duration, read_list, read_pairs

app = typer.Typer()
verbs = noun(app, "cloud", "See and change the cloud's settings and warm pools.")


@verbs.command()
def show(at: At = None, as_json: Json = False) -> None:
    """Show the settings."""
    (print_json if as_json else _print)(connect().cloud.get(at=read_at(at)))


@verbs.command("set")
def change(
    price_factor: Annotated[
        float | None, text_option("--price-factor", "N", "How much dearer than the cheapest a type may be.")
    ] = None,
    retry_after: Annotated[
        str | None, text_option("--retry-after", "DURATION", "How long a cloud's refusal is remembered.")
    ] = None,
    max_running_jobs: Annotated[
        str | None, text_option("--max-running-jobs", "N", "The most jobs in the cloud, or unlimited.")
    ] = None,
    supervisor_fraction: Annotated[
        float | None, text_option("--supervisor-fraction", "N", "The share of that for supervisor jobs.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Change some settings."""
    given = {
        "price_factor": price_factor,
        "retry_after": read_duration(retry_after, "--retry-after"),
        "supervisor_fraction": supervisor_fraction,
    }
    changes = only_given(given)
    if max_running_jobs is not None:
        is_unlimited = max_running_jobs.strip().lower() in ("unlimited", "-1")
        changes["max_running_jobs"] = None if is_unlimited else _whole(max_running_jobs, "--max-running-jobs")
    if not changes:
        raise typer.BadParameter("Name a setting to change, such as --price-factor 2.")
    (print_json if as_json else _print)(connect().cloud.patch(changes, reason=reason))


@verbs.command()
def warm(
    name: Annotated[str, typer.Argument(metavar="TYPE", show_default=False)],
    min_ready: Annotated[int, typer.Argument(metavar="COUNT", show_default=False)],
    queue: Annotated[
        list[str] | None, text_option("--queue", "NAME=WEIGHT", "Deal them to these queues. Repeatable.")
    ] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Keep so many idle instances of a type. 0 ends its warm pool."""
    cloud = connect().cloud
    weights = {key: _whole(text, "--queue") for key, text in read_pairs(read_list(queue), "--queue").items()}
    before = cloud.get().warm_pools.get(name)
    queues = dict.fromkeys(before.queues if before else ()) | weights
    pool = {"min_ready": min_ready, "queues": queues} if min_ready else None
    (print_json if as_json else _print)(cloud.patch({"warm_pools": {name: pool}}, reason=reason))


def _whole(text: str, flag: str) -> int:
    if not (text.strip().isdecimal() and len(text) < 18):
        raise bad_value(flag, text, "is not a whole number.")
    return int(text)


def _print(cloud: CloudView) -> None:
    say(f"Jobs in the cloud: {cloud.running_jobs:,}.")
    pools = [
        (
            f"warm {name}",
            f"{pool.min_ready:,}" + (f" for {formats.pairs(pool.queues)}" if pool.queues else ""),
        )
        for name, pool in cloud.warm_pools.items()
    ]
    settings = {
        "price factor": cloud.price_factor,
        "retry after": formats.duration(cloud.retry_after),
        "max running jobs": cloud.max_running_jobs or "unlimited",
        "supervisor fraction": cloud.supervisor_fraction,
    }
    print_fields([*settings.items(), *pools])
