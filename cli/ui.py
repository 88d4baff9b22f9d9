"""`tenure ui`: prints a link that signs a browser in."""

import typer

from .options import Json, connect
from .output import note, print_json, say

app = typer.Typer()


@app.command()
def ui(as_json: Json = False) -> None:
    """Print a link that opens the web pages with your token's rights. It works once, within five minutes."""
    with connect() as client:
        link = client.sign_in_link()
    if as_json:
        print_json({"link": link})
    else:
        say(link)
        note("The link works once, within five minutes.")
