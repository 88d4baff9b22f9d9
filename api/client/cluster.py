"""Calls on projects, nodes and the shared pool."""

from collections.abc import Iterator
from typing import Unpack

from ..schemas.cluster import NodeBody, NodeView, PoolBody, PoolView, ProjectBody, ProjectView
from ..schemas.common import Page
from .calls import NamedObjects, OnlyObject, PlainObjects
from .transport import At, WriteOptions, route
from .waiting import Span, to_wire


class Projects(PlainObjects[ProjectBody, ProjectView]):
    _collection = "projects"
    _view = ProjectView

    def list(self, *, at: At = None) -> Iterator[ProjectView]:
        return self._transport.pages("/projects", Page[ProjectView], {"at": at})


class Nodes(NamedObjects[NodeBody, NodeView]):
    _collection = "nodes"
    _view = NodeView

    def list(self, *, state: str | None = None, at: At = None) -> Iterator[NodeView]:
        return self._transport.pages("/nodes", Page[NodeView], {"state": state, "at": at})

    def remove(self, name: str, *, force: bool = False, **options: Unpack[WriteOptions]) -> NodeView:
        """A node that holds jobs is removed only with `force`, which fails them."""
        query = {"force": force or None}
        return self._transport.write("DELETE", route("nodes", name), NodeView, None, query, **options)

    def drain(self, name: str, *, deadline: Span | None = None, **options: Unpack[WriteOptions]) -> NodeView:
        """Starts nothing new on a node. What still runs there once `deadline` has passed is stopped."""
        within = to_wire(deadline)
        query = {"deadline": f"{within:f}s" if isinstance(within, int | float) else within}
        return self._transport.write("POST", route("nodes", name, "drain"), NodeView, None, query, **options)

    def undrain(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "undrain", options)

    def down(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "down", options)

    def up(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "up", options)

    def _act(self, name: str, action: str, options: WriteOptions) -> NodeView:
        return self._transport.write("POST", route("nodes", name, action), NodeView, **options)


class Pool(OnlyObject[PoolBody, PoolView]):
    _path = "/pool"
    _view = PoolView
