"""Calls on projects, nodes and the shared pool."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar, Unpack

from ..schemas.cluster import NodeBody, NodeView, PoolBody, PoolView, ProjectBody, ProjectView
from ..schemas.common import Page
from .transport import At, Calls, WriteOptions, route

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


class Projects(NamedObjects[ProjectBody, ProjectView]):
    _collection = "projects"
    _view = ProjectView

    def list(self, *, at: At = None) -> Iterator[ProjectView]:
        return self._transport.pages("/projects", Page[ProjectView], {"at": at})

    def remove(self, name: str, **options: Unpack[WriteOptions]) -> ProjectView:
        return self._transport.write("DELETE", route("projects", name), ProjectView, **options)


class Nodes(NamedObjects[NodeBody, NodeView]):
    _collection = "nodes"
    _view = NodeView

    def list(self, *, state: str | None = None, at: At = None) -> Iterator[NodeView]:
        return self._transport.pages("/nodes", Page[NodeView], {"state": state, "at": at})

    def remove(self, name: str, *, force: bool = False, **options: Unpack[WriteOptions]) -> NodeView:
        """A node that holds jobs is removed only with `force`, which fails them."""
        query = {"force": force or None}
        return self._transport.write("DELETE", route("nodes", name), NodeView, None, query, **options)

    def drain(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "drain", options)

    def undrain(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "undrain", options)

    def down(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "down", options)

    def up(self, name: str, **options: Unpack[WriteOptions]) -> NodeView:
        return self._act(name, "up", options)

    def _act(self, name: str, action: str, options: WriteOptions) -> NodeView:
        return self._transport.write("POST", route("nodes", name, action), NodeView, **options)


class Pool(Calls):
    def get(self, *, at: At = None) -> PoolView:
        return self._transport.read("/pool", PoolView, {"at": at})

    def put(self, body: PoolBody, **options: Unpack[WriteOptions]) -> PoolView:
        return self._transport.write("PUT", "/pool", PoolView, body, **options)

    def patch(self, changes: Mapping[str, object], **options: Unpack[WriteOptions]) -> PoolView:
        return self._transport.write("PATCH", "/pool", PoolView, changes, **options)
