"""Calls on providers, their instances, and the settings of cloud overflow."""

from collections.abc import Iterator
from typing import Unpack

from ..schemas.cloud import CloudBody, CloudView, InstanceView, ProviderBody, ProviderView
from ..schemas.common import Page
from .calls import Calls, OnlyObject, PlainObjects
from .transport import At, WriteOptions, route


class Cloud(OnlyObject[CloudBody, CloudView]):
    _path = "/cloud"
    _view = CloudView


class Providers(PlainObjects[ProviderBody, ProviderView]):
    _collection = "providers"
    _view = ProviderView

    def list(self, *, at: At = None) -> Iterator[ProviderView]:
        return self._transport.pages("/providers", Page[ProviderView], {"at": at})


class Instances(Calls):
    """One that is gone can be read only with `at`."""

    def get(self, instance_id: int, *, at: At = None) -> InstanceView:
        return self._transport.read(route("instances", instance_id), InstanceView, {"at": at})

    def list(self, *, provider: str | None = None, at: At = None) -> Iterator[InstanceView]:
        return self._transport.pages("/instances", Page[InstanceView], {"provider": provider, "at": at})

    def hold(self, instance_id: int, **options: Unpack[WriteOptions]) -> InstanceView:
        """It takes no new work, and is not shut down until it is resumed or terminated."""
        return self._act(instance_id, "hold", options)

    def resume(self, instance_id: int, **options: Unpack[WriteOptions]) -> InstanceView:
        return self._act(instance_id, "resume", options)

    def drain(self, instance_id: int, **options: Unpack[WriteOptions]) -> InstanceView:
        """It is shut down as soon as it is empty."""
        return self._act(instance_id, "drain", options)

    def terminate(self, instance_id: int, **options: Unpack[WriteOptions]) -> InstanceView:
        """It is shut down now, and its jobs lose their node."""
        return self._act(instance_id, "terminate", options)

    def _act(self, instance_id: int, action: str, options: WriteOptions) -> InstanceView:
        return self._transport.write("POST", route("instances", instance_id, action), InstanceView, **options)
