"""`tenure demo`: serves a generated week of a busy cluster."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..api.client import Client
from .options import Json
from .output import print_fields, print_json, say

if TYPE_CHECKING:
    from ..api.server import Serving

app = typer.Typer()


@app.command()
def demo(
    nodes: Annotated[int, typer.Option(min=10, max=2000, help="How many nodes the cluster owns.")] = 24,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = 0,
    as_json: Json = False,
) -> None:
    """Serve a made-up week of a busy cluster, to try the web pages and the commands. Nothing is kept."""
    import asyncio
    from tempfile import TemporaryDirectory

    from ..api import server
    from ..domain.times import SECOND
    from ..service.commands.tokens import new_secret
    from ..service.storage import Storage
    from ..simulation.demo.lab import Lab
    from ..simulation.demo.week import play_on, play_week
    from ..simulation.stores import new_log
    from .offline import failing_plainly, progress_bar

    lab, token, end = Lab(nodes), new_secret(), server.wall_clock() // SECOND * SECOND

    async def host(serving: "Serving") -> None:
        link = await asyncio.to_thread(_sign_in_link, serving.url, token)
        _announce(serving.url, token, link, folder, as_json)
        await play_on(lab, serving.runtime, end)

    @asynccontextmanager
    async def while_serving(serving: "Serving") -> AsyncGenerator[None]:
        hosting = asyncio.create_task(host(serving))
        try:
            yield
        finally:
            hosting.cancel()

    with failing_plainly(), TemporaryDirectory(prefix="tenure-demo-") as folder:
        with progress_bar("Playing a week") as on_progress, new_log(Path(folder)) as store:
            play_week(
                lab, store, end, token, lambda part: on_progress("Playing a week", round(100 * part), 100)
            )
        server.serve(
            Storage.locate(Path(folder)),
            host="127.0.0.1",
            port=port,
            admin_token=None,
            while_serving=while_serving,
        )


def _sign_in_link(url: str, token: str) -> str:
    with Client(url, token) as client:
        return client.sign_in_link()


def _announce(url: str, token: str, link: str, folder: str, as_json: bool) -> None:
    if as_json:
        print_json({"url": url, "token": token, "link": link, "data": folder})
        return
    say("A week of a busy cluster is ready, and work goes on arriving. Ctrl-C stops it and deletes it.")
    shell = f"export TENURE_URL={url} TENURE_TOKEN={token}"
    print_fields(
        [("in a browser", link), ("in a shell", shell), ("its log", f"tenure replay --data {folder}")]
    )
