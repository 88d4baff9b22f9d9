"""The routes that every configurable kind has: list, read, replace, patch and remove."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from msgspec import Struct

from ...domain.text import check_name
from ...service.moment import Moment
from ...service.transaction import Transaction
from ...service.writer import Repeat
from ..call import Call
from ..decoding import convert, merge_patch
from ..kinds import Kind
from ..routing import Routes
from ..schemas.common import Page
from ..schemas.queries import NamesQuery, ReadQuery, WriteQuery
from ..views.common import page_of_names
from ..views.viewer import Viewer


def add_settings_routes(routes: Routes, kind: Kind) -> None:
    path = f"/v1/{kind.section}/{{name}}" if kind.remove else f"/v1/{kind.section}"
    noun = f"a {kind.name}" if kind.remove else f"the {kind.name}"

    def name_in(call: Call[Any]) -> str:
        return call.name if kind.remove else ""

    def configure(transaction: Transaction, name: str, document: Any) -> None:
        if isinstance(document, dict):
            read_only = set(kind.view_type.__struct_fields__) - set(kind.body.__struct_fields__)
            document = {
                key: value for key, value in cast(dict[str, Any], document).items() if key not in read_only
            }
        kind.configure(transaction, name, convert(document, kind.body), transaction.state.declared)

    async def read(call: Call[ReadQuery]) -> object:
        return await call.read(partial(_show, kind, name_in(call)), call.query.at)

    async def replace(call: Call[WriteQuery]) -> object:
        name = check_name(call.name, "name") if kind.remove else ""
        return await change(
            call, kind, name, lambda transaction, name: configure(transaction, name, call.document)
        )

    async def patch(call: Call[WriteQuery]) -> object:
        def merge(transaction: Transaction, name: str) -> None:
            kind.show(transaction, name)
            configure(transaction, name, merge_patch(kind.settings(transaction, name), call.document))

        return await change(call, kind, name_in(call), merge)

    routes.add(f"GET {path}", f"Read {noun}", kind.view_type)(read)
    routes.add(f"PUT {path}", f"Set all the settings of {noun}", kind.view_type, body=kind.body)(replace)
    routes.add(f"PATCH {path}", f"Change some settings of {noun}", kind.view_type, body=kind.body)(patch)


def add_collection_routes(routes: Routes, kind: Kind) -> None:
    async def list_all(call: Call[NamesQuery]) -> object:
        return await call.read(partial(_page, kind, call.query), call.query.at)

    async def remove(call: Call[WriteQuery]) -> object:
        assert kind.remove is not None
        return await change(call, kind, call.name, kind.remove)

    page_type = cast(Any, Page)[kind.view_type]
    routes.add(f"GET /v1/{kind.section}", f"List {kind.section}", page_type, query=NamesQuery)(list_all)
    routes.add(f"DELETE /v1/{kind.section}/{{name}}", f"Remove a {kind.name}", kind.view_type)(remove)
    add_settings_routes(routes, kind)


async def change(
    call: Call[WriteQuery], kind: Kind, name: str, command: Callable[[Transaction, str], None]
) -> Struct:
    """Runs a command on one object, and returns the object as it then is, even if that is removed."""

    def reply(moment: Moment, result: Repeat | None) -> Struct:
        aggregate = moment.state.aggregates.get(f"{kind.name}:{name}")
        return kind.view(moment, aggregate) if aggregate else kind.show(moment, name)

    return await call.write(lambda transaction: command(transaction, name), reply)


def _show(kind: Kind, name: str, moment: Moment, viewer: Viewer) -> Struct:
    return kind.show(moment, name)


def _page(kind: Kind, query: NamesQuery, moment: Moment, viewer: Viewer) -> Page[Struct]:
    return page_of_names(kind.objects(moment.state), query, partial(kind.show, moment))
