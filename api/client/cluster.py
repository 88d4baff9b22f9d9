"""Calls on projects, nodes and the shared pool."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar, Unpack

from ..schemas.cluster import NodeBody, NodeView, PoolBody, PoolView, ProjectBody, ProjectView
from ..schemas.common import Page
from .transport import At, Calls, WriteOptions, route
from .waiting import Span, to_wire

Settings = TypeVar("Settings")
Shown = TypeVar("Shown")


class NamedObjects(Calls, Generic[Settings, Shown]):
    """A collection whose objects are created, replaced and patched by name."""

    _collection: ClassVar[str]
    _view: type[Shown]

    def get(self, name: str, *, at: At = None) -> Shown:
        return self._transport.read(route(self._collection, name), self._view, {"at": at})

    def put(self, name: str, body: Settings, **options: Unpack[WriteOptions]) -> Shown:
        """Creates the object, or replaces all its settings."""
        return self._transport.write("PUT", route(self._collection, name), self._view, body, **options)

    def patch(self, name: str, changes: Mapping[str, object], **options: Unpack[WriteOptions]) -> Shown:
        """Changes some settings. `changes` is a JSON merge patch, so None removes one."""
        return self._transport.write("PATCH", route(self._collection, name), self._view, changes, **options)


class PlainObjects(NamedObjects[Settings, Shown]):
    """Those whose removal takes no options."""

    def remove(self, name: str, **options: Unpack[WriteOptions]) -> Shown:
        return self._transport.write("DELETE", route(self._collection, name), self._view, **options)


class OnlyObject(Calls, Generic[Settings, Shown]):
    """An object of which a cluster has one."""

    _path: ClassVar[str]
    _view: type[Shown]

    def get(self, *, at: At = None) -> Shown:
        return self._transport.read(self._path, self._view, {"at": at})

    def put(self, body: Settings, **options: Unpack[WriteOptions]) -> Shown:
        return self._transport.write("PUT", self._path, self._view, body, **options)

    def patch(self, changes: Mapping[str, object], **options: Unpack[WriteOptions]) -> Shown:
        return self._transport.write("PATCH", self._path, self._view, changes, **options)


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
