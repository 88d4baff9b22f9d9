"""What the calls on different kinds of object have in common."""

from collections.abc import Mapping
from typing import ClassVar, Generic, TypeVar, Unpack

from .transport import At, Transport, WriteOptions, route

Settings = TypeVar("Settings")
Shown = TypeVar("Shown")


class Calls:
    """The calls on one kind of object."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport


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
