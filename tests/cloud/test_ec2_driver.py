import pytest

from support.fake_cloud import a_launch, failure
from tenure.service.cloud.driver import Fault, Phase

pytestmark = pytest.mark.parametrize("cloud", ["ec2"], indirect=True)


def test_options_spot_and_subnet_reach_the_request(cloud, new_driver):
    subnet = cloud.backend.get_default_subnets()["us-east-1b"]
    group = cloud.backend.create_security_group("nodes", "Nodes", subnet.vpc_id).id
    driver = new_driver(
        security_groups=f"{group},", key="ops", disk_size="200 GiB", tags="team = vision, a=b=c"
    )
    instance = cloud.backend.get_instance(driver.launch(a_launch(cloud, is_spot=True, zone=subnet.id)))
    assert (instance.instance_type, instance.subnet_id, instance.key_name) == ("m5.large", subnet.id, "ops")
    tags = {tag["key"]: tag["value"] for tag in instance.get_tags()}
    assert tags.items() >= {"team": "vision", "a": "b=c", "Name": "rented@1"}.items()
    expected = {
        "SecurityGroupId.1": group,
        "InstanceMarketOptions.MarketType": "spot",
        "BlockDeviceMapping.1.DeviceName": cloud.backend.amis[cloud.options["image"]].root_device_name,
        "BlockDeviceMapping.1.Ebs.VolumeSize": "200",
    }
    assert cloud.last_launch.items() >= expected.items()


def test_a_repeat_under_changed_options_finds_the_first_instance(cloud, driver, new_driver):
    cloud.hide_new_machines()
    launch = a_launch(cloud, zone="us-east-1b")
    external_id = driver.launch(launch)
    assert driver.launch(launch) == external_id
    changed = new_driver(instance_profile="nodes")
    assert failure(changed.launch, launch).fault is Fault.UNKNOWN
    cloud.reveal()
    assert changed.launch(launch) == external_id
    assert cloud.running() == {external_id}
    expected = {"IamInstanceProfile.Name": "nodes", "Placement.AvailabilityZone": "us-east-1b"}
    assert cloud.last_launch.items() >= expected.items()


@pytest.mark.parametrize(
    ("status", "code", "message", "fault"),
    [
        (400, "VcpuLimitExceeded", "", Fault.AT_CAPACITY),
        (
            400,
            "Unsupported",
            "Your requested instance type (m5.large) is not supported here.",
            Fault.AT_CAPACITY,
        ),
        (400, "MaxSpotInstanceCountExceeded", "", Fault.AT_QUOTA),
        (400, "InsufficientFreeAddressesInSubnet", "", Fault.AT_QUOTA),
        (500, "InsufficientVolumeCapacity", "", Fault.AT_QUOTA),
        (503, "Unavailable", "", Fault.UNKNOWN),
        (400, "Unsupported", "The requested configuration is not supported.", Fault.REFUSED),
    ],
)
def test_errors_are_classified_by_code(cloud, driver, status, code, message, fault):
    cloud.errors["refused"] = status, code, message
    cloud.inject("launch", "refused")
    assert failure(driver.launch, a_launch(cloud)).fault is fault


def test_an_instance_says_why_the_cloud_ended_it(cloud, driver):
    spot, unplaced, ended = (driver.launch(a_launch(cloud, number, is_spot=True)) for number in (1, 2, 3))
    cloud.reclaim(spot)
    cloud.end(unplaced, "Server.InsufficientInstanceCapacity")
    driver.terminate(ended)
    assert {each.external_id: (each.phase, each.fault, each.was_reclaimed) for each in driver.machines()} == {
        spot: (Phase.GONE, None, True),
        unplaced: (Phase.GONE, Fault.AT_CAPACITY, False),
        ended: (Phase.GONE, None, False),
    }


def test_missing_credentials_are_a_refusal_until_they_are_given(cloud, new_driver, monkeypatch):
    assert "ProfileNotFound" in failure(new_driver(profile="absent").machines).message
    driver = new_driver()
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    error = failure(driver.machines)
    assert (error.fault, "NoCredentialsError" in error.message) == (Fault.REFUSED, True)
    cloud.use(monkeypatch)
    assert driver.machines() == []
