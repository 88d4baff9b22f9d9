"""`tenure rate`: the prices of owned resources."""

from collections.abc import Mapping
from typing import Annotated

import typer

from ..api.client import RateBody
from ..api.schemas.usage import RateView
from . import formats
from .options import At, Json, Name, Reason, connect, noun, text_option
from .output import print_json, print_table, report
from .values import read_at, read_list, read_pairs, read_time

app = typer.Typer()
verbs = noun(app, "rate", "See and change the prices of owned resources.")

_Prices = list[str] | None


@verbs.command("list")
def list_rates(at: At = None, as_json: Json = False) -> None:
    """List the rates in the order of their starts."""
    _print_rates(sorted(connect().rates.list(at=read_at(at)), key=lambda rate: rate.start), as_json)


@verbs.command()
def show(name: Name, at: At = None, as_json: Json = False) -> None:
    """Show one rate."""
    rate = connect().rates.get(name, at=read_at(at))
    if as_json:
        print_json(rate)
    else:
        _print_rates([rate], as_json)


@verbs.command("set")
def set_rate(
    name: Name,
    start: Annotated[str, text_option("--start", "TIME", "When it takes over, such as 2027-03-01.")],
    private: Annotated[_Prices, text_option("--private", "PRICES", "Such as cpu=0.01,gpu:A100=1.5.")] = None,
    shared: Annotated[_Prices, text_option("--shared", "PRICES", "The same for the shared tier.")] = None,
    reserved: Annotated[_Prices, text_option("--reserved", "PRICES", "The same for reservations.")] = None,
    reason: Reason = None,
    as_json: Json = False,
) -> None:
    """Add a rate, or replace all of it. A price is for an hour of one unit, or of one GiB."""
    body = RateBody(
        start=read_time(start, "--start").isoformat(),
        private={**read_pairs(read_list(private), "--private")},
        shared={**read_pairs(read_list(shared), "--shared")},
        reserved={**read_pairs(read_list(reserved), "--reserved")},
    )
    rate = connect().rates.put(name, body, reason=reason)
    report(rate, as_json, f"Rate {name} holds from {formats.moment(rate.start)}.")


@verbs.command()
def remove(name: Name, reason: Reason = None, as_json: Json = False) -> None:
    """Remove a rate. The one before it then prices its time."""
    report(connect().rates.remove(name, reason=reason), as_json, f"Removed rate {name}.")


def _print_rates(found: list[RateView], as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    rows = (
        [rate.name, formats.moment(rate.start), *map(_prices, (rate.private, rate.shared, rate.reserved))]
        for rate in found
    )
    empty = "No rates, so owned resources cost nothing. Add one with `tenure rate set`."
    print_table(["RATE", "FROM", "PRIVATE", "SHARED", "RESERVED"], rows, empty)


def _prices(prices: Mapping[str, float]) -> str:
    return formats.pairs({name: formats.money(price) for name, price in prices.items()})
