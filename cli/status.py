"""`tenure status`: the cluster at a glance."""

import typer

from . import formats
from .options import At, Json, connect
from .output import print_fields, print_json, say
from .pool import print_pool
from .scheduler import DISABLED
from .values import read_at

app = typer.Typer()


@app.command()
def status(at: At = None, as_json: Json = False) -> None:
    """Show the cluster at a glance."""
    client = connect()
    cluster = client.status(at=read_at(at))
    if as_json:
        print_json(cluster)
        return
    when = formats.moment(cluster.time) if cluster.position else "before the first event"
    say(f"Tenure at {client.url}, position {cluster.position}, {when}")
    print_fields(
        [
            ("projects", cluster.projects),
            ("nodes", formats.counts(cluster.nodes)),
            ("jobs", formats.counts(cluster.jobs)),
        ]
    )
    if not cluster.scheduler_enabled:
        say(DISABLED, "yellow")
    say()
    print_pool(cluster.pool)
