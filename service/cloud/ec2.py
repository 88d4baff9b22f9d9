"""Rents instances from Amazon EC2, through boto3."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from .driver import Account, CloudError, Fault, Launch, Machine, Phase
from .options import Options, require_extra
from .secrecy import storable
from .tags import LAUNCH, NAME, is_ours, launch_key, launch_tags, owner_tags

_OPTIONS = (
    "region",
    "image",
    "security_groups",
    "instance_profile",
    "key",
    "disk_size",
    "tags",
    "profile",
    "endpoint",
)

# By code, because the status misleads: a lack of capacity is a 500.
_CODES = {
    Fault.THROTTLED: (
        "BandwidthLimitExceeded",
        "EC2ThrottledException",
        "PriorRequestNotComplete",
        "RequestLimitExceeded",
        "RequestThrottled",
        "RequestThrottledException",
        "SlowDown",
        "ThrottledException",
        "Throttling",
        "ThrottlingException",
        "TooManyRequestsException",
    ),
    Fault.AT_QUOTA: (
        "InstanceLimitExceeded",
        "InsufficientAddressCapacity",
        "InsufficientFreeAddressesInSubnet",
        "InsufficientVolumeCapacity",
        "MaxSpotInstanceCountExceeded",
        "VolumeLimitExceeded",
    ),
    # The limit on vCPUs is for one family of types, so another type may still be had.
    Fault.AT_CAPACITY: ("InsufficientInstanceCapacity", "SpotMaxPriceTooLow", "VcpuLimitExceeded"),
    # An earlier call with this token did launch something.
    Fault.UNKNOWN: ("IdempotentParameterMismatch",),
}
_FAULTS = {code: fault for fault, codes in _CODES.items() for code in codes}
# A stopped instance runs no agent, and its disk is still paid for.
_PHASES = {
    "stopping": Phase.FAILED,
    "stopped": Phase.FAILED,
    "shutting-down": Phase.ENDING,
    "terminated": Phase.GONE,
}
_RECLAIMED = ("Server.SpotInstanceTermination", "Server.SpotInstanceShutdown")


class Ec2Driver:
    visibility_seconds = 300.0

    def __init__(self, account: Account) -> None:
        options = Options(account.options, _OPTIONS)
        self._account = account
        self._region = options.required("region", r"[a-z0-9]+(-[a-z0-9]+)+", "a region, such as eu-west-1")
        self._image = options.required("image", r"ami-[0-9a-f]+", "an image's id, such as ami-0abc1234")
        self._groups = options.items("security_groups", r"sg-[0-9a-f]+", "ids such as sg-0abc1234")
        self._instance_profile = options.optional("instance_profile")
        self._key = options.optional("key")
        self._disk_gibibytes = options.gibibytes("disk_size")
        self._tags = options.tags("tags")
        self._profile = options.optional("profile")
        self._endpoint = options.optional("endpoint", r"https?://[^\s?#]+", "an http or https URL")
        require_extra("ec2", "boto3")
        self._client: Any = None

    def launch(self, launch: Launch) -> str:
        with self._calling(launch) as client:
            try:
                return client.run_instances(**self._request(launch))["Instances"][0]["InstanceId"]
            except client.exceptions.ClientError as error:
                # The options have changed since an earlier call, whose instance is the answer.
                if _code(error) == "IdempotentParameterMismatch":
                    for machine in self._find({f"tag:{LAUNCH}": launch_key(self._account, launch)}):
                        return machine.external_id
                raise

    def machines(self) -> list[Machine]:
        with self._calling():
            return self._find({})

    def terminate(self, external_id: str) -> None:
        with self._calling() as client:
            try:
                if external_id in [
                    machine.external_id for machine in self._find({"instance-id": external_id})
                ]:
                    client.terminate_instances(InstanceIds=[external_id])
            except client.exceptions.ClientError as error:
                if not _code(error).startswith("InvalidInstanceID."):
                    raise

    def _request(self, launch: Launch) -> dict[str, Any]:
        named = {"Name": launch.name, **self._tags, **launch_tags(self._account, launch)}
        tags = [{"Key": key, "Value": value} for key, value in named.items()]
        request: dict[str, Any] = {
            "ClientToken": launch_key(self._account, launch),
            "ImageId": self._image,
            "InstanceType": launch.flavor,
            "MinCount": 1,
            "MaxCount": 1,
            "UserData": launch.user_data,
            "MetadataOptions": {"HttpTokens": "required"},
            "TagSpecifications": [{"ResourceType": kind, "Tags": tags} for kind in ("instance", "volume")],
        }
        if launch.is_spot:
            once = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
            request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": once}
        else:
            request["InstanceInitiatedShutdownBehavior"] = "terminate"
        if launch.zone and launch.zone.startswith("subnet-"):
            request["SubnetId"] = launch.zone
        elif launch.zone:
            request["Placement"] = {"AvailabilityZone": launch.zone}
        if self._groups:
            request["SecurityGroupIds"] = self._groups
        if profile := self._instance_profile:
            request["IamInstanceProfile"] = {"Arn" if profile.startswith("arn:") else "Name": profile}
        if self._key:
            request["KeyName"] = self._key
        if self._disk_gibibytes:
            disk = {"VolumeSize": self._disk_gibibytes, "DeleteOnTermination": True}
            request["BlockDeviceMappings"] = [{"DeviceName": self._root_device(), "Ebs": disk}]
        return request

    def _root_device(self) -> str:
        """Its name differs among images, and any other name would add a second disk."""
        for image in self._client.describe_images(ImageIds=[self._image])["Images"]:
            return image["RootDeviceName"]
        raise CloudError(Fault.REFUSED, f"There is no image {self._image} in {self._region}.")

    def _find(self, conditions: Mapping[str, str]) -> list[Machine]:
        """Filters take wildcards, so the tags are compared here again."""
        owned = {f"tag:{key}": value for key, value in owner_tags(self._account).items()}
        filters = [{"Name": name, "Values": [value]} for name, value in {**owned, **conditions}.items()]
        pages = self._client.get_paginator("describe_instances").paginate(
            Filters=filters, PaginationConfig={"PageSize": 1000}
        )
        found: dict[str, Machine] = {}
        for instance in pages.search("Reservations[].Instances[]"):
            tags = {tag["Key"]: tag["Value"] for tag in instance.get("Tags", ())}
            if is_ours(self._account, tags):
                found[instance["InstanceId"]] = _machine(instance, tags.get(NAME, ""))
        return list(found.values())

    @contextmanager
    def _calling(self, launch: Launch | None = None) -> Generator[Any]:
        client = self._client = self._client or self._connect()
        try:
            yield client
        except CloudError:
            raise
        except Exception as error:
            fault, message = _classify(error)
            if fault is Fault.REFUSED:
                # Credentials that were put right are read only by a new session.
                self._client = None
            raise CloudError(fault, storable(message, launch)) from error

    def _connect(self) -> Any:
        try:
            config = import_module("botocore.config").Config(
                retries={"mode": "standard", "total_max_attempts": 1}, connect_timeout=10, read_timeout=60
            )
            session = import_module("boto3").Session(profile_name=self._profile, region_name=self._region)
            return session.client("ec2", endpoint_url=self._endpoint, config=config)
        except Exception as error:
            raise CloudError(Fault.REFUSED, _unconfigured(error)) from error


def _machine(instance: Any, name: str) -> Machine:
    phase = _PHASES.get(instance["State"]["Name"], Phase.ALIVE)
    if phase is Phase.ALIVE:
        return Machine(instance["InstanceId"], name, phase)
    reason = instance.get("StateReason", {})
    code = reason.get("Code") or ""
    fault = _FAULTS.get(code.partition(".")[2])
    message = storable(reason.get("Message") or f"The instance is {instance['State']['Name']}.")
    return Machine(instance["InstanceId"], name, phase, fault, message, code in _RECLAIMED)


def _code(error: Any) -> str:
    return error.response.get("Error", {}).get("Code") or ""


def _classify(error: Any) -> tuple[Fault, str]:
    errors = import_module("botocore.exceptions")
    if isinstance(error, errors.ClientError):
        code, text = _code(error), error.response.get("Error", {}).get("Message") or ""
        if code == "Unsupported" and "instance type" in text.lower():
            return Fault.AT_CAPACITY, f"{code}: {text}"
        is_refusal = 400 <= error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) < 500
        return _FAULTS.get(code, Fault.REFUSED if is_refusal else Fault.UNKNOWN), f"{code}: {text}"
    if isinstance(error, errors.ParamValidationError):
        return Fault.REFUSED, str(error)
    unsigned = (
        errors.NoCredentialsError,
        errors.CredentialRetrievalError,
        errors.TokenRetrievalError,
        errors.SSOError,
    )
    if isinstance(error, unsigned):
        return Fault.REFUSED, _unconfigured(error)
    return Fault.UNKNOWN, f"{type(error).__name__}: {error}"


def _unconfigured(error: Exception) -> str:
    """The error's own text can quote a file of credentials."""
    return f"The server's AWS credentials or profile cannot be used ({type(error).__name__})."
