"""Rents servers from OpenStack's Nova, through openstacksdk."""

import re
from base64 import b64encode
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .driver import Account, CloudError, Fault, Launch, Machine, Phase
from .options import Options, require_extra
from .secrecy import storable
from .tags import LAUNCH, NAME, is_ours, launch_key, launch_tags

_OPTIONS = ("cloud", "region", "image", "network", "key", "security_groups", "disk_size", "tags")
_UUID = r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_NO_CAPACITY = ("No valid host was found", "Exceeded maximum number of retries")
_OVER_QUOTA = re.compile(r"quota exceeded|exceeds? .*quota|maximum number of .* exceeded", re.IGNORECASE)
_PHASES = {
    **dict.fromkeys(("ERROR", "SHUTOFF", "SUSPENDED", "SHELVED", "SHELVED_OFFLOADED"), Phase.FAILED),
    **dict.fromkeys(("DELETED", "SOFT_DELETED"), Phase.GONE),
}


class OpenStackDriver:
    # Nova lists a server as soon as it accepts it, but may still be working on a call that timed out.
    visibility_seconds = 120.0

    def __init__(self, account: Account) -> None:
        options = Options(account.options, _OPTIONS)
        self._account = account
        self._cloud = options.optional("cloud")
        self._region = options.optional("region")
        self._image = options.required("image", _UUID, "an image's id, from `openstack image list`")
        self._networks = options.items("network", _UUID, "ids from `openstack network list`")
        self._key = options.optional("key")
        self._groups = options.items("security_groups")
        self._disk_gibibytes = options.gibibytes("disk_size")
        self._tags = options.tags("tags")
        require_extra("openstack", "openstack")
        self._connection: Any = None

    def launch(self, launch: Launch) -> str:
        """Nova has no client tokens, so a repeat is found by the name, which holds the launch's key."""
        if launch.is_spot:
            raise CloudError(Fault.REFUSED, "OpenStack has no spot instances.")
        key = launch_key(self._account, launch)
        name = f"{re.sub(r'[^A-Za-z0-9]+', '-', launch.name)[:40].strip('-')}-{key[:12]}"
        with self._calling(launch) as compute:
            for server in compute.servers(name=name):
                if self._owns(server) and server.metadata.get(LAUNCH) == key:
                    return server.id
            flavor_id = _flavor_id(compute, launch.flavor)
            return compute.create_server(name=name, flavor_id=flavor_id, **self._request(launch)).id

    def machines(self) -> list[Machine]:
        with self._calling() as compute:
            servers = list(compute.servers())
            # A server in a cell that is down comes without its metadata, and may be ours.
            if any(server.status == "UNKNOWN" and server.metadata is None for server in servers):
                raise CloudError(Fault.UNKNOWN, "Nova cannot reach some servers, so its listing is partial.")
            return list({server.id: _machine(server) for server in servers if self._owns(server)}.values())

    def terminate(self, external_id: str) -> None:
        with self._calling() as compute:
            try:
                server = compute.get_server(external_id)
            except import_module("openstack.exceptions").NotFoundException:
                return
            if self._owns(server):
                compute.delete_server(server, ignore_missing=True)

    def _owns(self, server: Any) -> bool:
        return is_ours(self._account, server.metadata or {})

    def _request(self, launch: Launch) -> dict[str, Any]:
        request: dict[str, Any] = {
            "metadata": {**self._tags, **launch_tags(self._account, launch)},
            "user_data": b64encode(launch.user_data.encode()).decode(),
            "networks": [{"uuid": network} for network in self._networks] or "auto",
        }
        if self._disk_gibibytes:
            source = {"boot_index": 0, "uuid": self._image, "source_type": "image"}
            volume = {"destination_type": "volume", "volume_size": self._disk_gibibytes}
            request["block_device_mapping"] = [{**source, **volume, "delete_on_termination": True}]
        else:
            request["image_id"] = self._image
        if launch.zone:
            request["availability_zone"] = launch.zone
        if self._key:
            request["key_name"] = self._key
        if self._groups:
            request["security_groups"] = [{"name": group} for group in self._groups]
        return request

    @contextmanager
    def _calling(self, launch: Launch | None = None) -> Generator[Any]:
        connection = self._connection = self._connection or self._connect()
        try:
            yield connection.compute
        except CloudError:
            raise
        except Exception as error:
            fault, message = _classify(error)
            if fault in (Fault.REFUSED, Fault.UNKNOWN):
                # A connection keeps its credentials, and what it found or failed to find in the catalog.
                self._connection = None
            raise CloudError(fault, storable(message, launch)) from error

    def _connect(self) -> Any:
        region = {"region_name": self._region} if self._region else {}
        try:
            # A creation that the SDK retried would be a second server.
            return import_module("openstack").connect(
                cloud=self._cloud,
                app_name="tenure",
                api_timeout=60,
                compute_connect_retries=0,
                compute_status_code_retries=0,
                **region,
            )
        except Exception as error:
            raise CloudError(Fault.REFUSED, _unconfigured(error)) from error


def _flavor_id(compute: Any, flavor: str) -> str:
    for candidate in compute.flavors(details=False):
        if flavor in (candidate.name, candidate.id):
            return candidate.id
    raise CloudError(Fault.REFUSED, f"There is no flavor {flavor!r}.")


def _machine(server: Any) -> Machine:
    name, phase = server.metadata.get(NAME, ""), _PHASES.get(server.status, Phase.ALIVE)
    if phase is not Phase.GONE and server.task_state in ("deleting", "soft-deleting"):
        phase = Phase.ENDING
    if phase is not Phase.FAILED:
        return Machine(server.id, name, phase)
    if server.status != "ERROR":
        return Machine(server.id, name, phase, None, f"The server is {server.status}.")
    message: str = (server.fault and server.fault.get("message")) or "The server is in error."
    if message.startswith(_NO_CAPACITY):
        fault = Fault.AT_CAPACITY
    else:
        fault = Fault.AT_QUOTA if _OVER_QUOTA.search(message) else None
    return Machine(server.id, name, phase, fault, storable(message))


def _classify(error: Exception) -> tuple[Fault, str]:
    """openstacksdk calls the status `status_code`, and keystoneauth below it `http_status`."""
    status: int = getattr(error, "status_code", None) or getattr(error, "http_status", None) or 0
    message = (
        f"{status}: {getattr(error, 'details', None) or error}"
        if status
        else f"{type(error).__name__}: {error}"
    )
    if status in (403, 413) and _OVER_QUOTA.search(message):
        return Fault.AT_QUOTA, message
    # Older clouds limit the rate with a 413.
    if status in (413, 429):
        return Fault.THROTTLED, message
    if 400 <= status < 500 and status != 408:
        return Fault.REFUSED, message
    errors = import_module("keystoneauth1.exceptions")
    absent = import_module("openstack.exceptions").ServiceDisabledException
    if isinstance(error, (errors.AuthPluginException, errors.CatalogException, absent)):
        return Fault.REFUSED, _unconfigured(error)
    return Fault.UNKNOWN, message


def _unconfigured(error: Exception) -> str:
    """The error's own text can quote a file of credentials."""
    return f"The server's clouds.yaml or OS_ variables lack this cloud or region ({type(error).__name__})."
