import pytest

from support.fake_cloud import a_launch, failure
from tenure.service.cloud.driver import Fault, Phase

pytestmark = pytest.mark.parametrize("cloud", ["openstack"], indirect=True)
OTHER_ID = "ff608d40-75e9-48cb-b745-77bb55b5eaf2"


def test_options_and_zone_reach_the_request(cloud, new_driver):
    options = {"network": OTHER_ID, "key": "ops", "security_groups": "default, ssh in", "tags": "team=vision"}
    new_driver(region="One", disk_size="80", **options).launch(a_launch(cloud, zone="hall-2"))
    request = cloud.last_launch
    assert (request["flavorRef"], request["key_name"], request["availability_zone"]) == (
        "42",
        "ops",
        "hall-2",
    )
    assert request["networks"] == [{"uuid": OTHER_ID}]
    assert request["security_groups"] == [{"name": "default"}, {"name": "ssh in"}]
    assert request["metadata"]["team"] == "vision"
    (disk,) = request["block_device_mapping_v2"]
    assert (disk["volume_size"], disk["delete_on_termination"]) == (80, True)


@pytest.mark.parametrize(
    ("options", "changes", "cause"),
    [
        ({}, {"flavor": "m9.huge"}, "no flavor 'm9.huge'"),
        ({}, {"is_spot": True}, "no spot"),
        ({"image": OTHER_ID}, {}, "could not be found"),
        ({"cloud": "absent"}, {}, "clouds.yaml"),
        ({"region": "Two"}, {}, "region"),
    ],
)
def test_what_the_cloud_does_not_have_is_refused(cloud, new_driver, options, changes, cause):
    error = failure(new_driver(**options).launch, a_launch(cloud, **changes))
    assert (error.fault, cloud.running()) == (Fault.REFUSED, set())
    assert cause in error.message


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("Quota exceeded for instances: Requested 1, but already used 10 of 10", Fault.AT_QUOTA),
        ("Exceeded maximum number of retries. Exhausted all hosts available.", Fault.AT_CAPACITY),
        ("Build of instance aborted: the image is corrupt", None),
    ],
)
def test_a_server_can_fail_after_it_was_accepted(cloud, driver, message, fault):
    cloud.errors["refused"] = 202, message
    cloud.inject("launch", "refused")
    external_id = driver.launch(a_launch(cloud))
    (machine,) = driver.machines()
    assert (machine.phase, machine.fault, machine.message) == (Phase.FAILED, fault, message)
    cloud.servers[external_id]["OS-EXT-STS:task_state"] = "deleting"
    assert driver.machines()[0].phase is Phase.ENDING


def test_a_foreign_server_with_the_same_name_is_not_taken_for_a_repeat(cloud, driver):
    foreign = driver.launch(a_launch(cloud))
    cloud.servers[foreign]["metadata"] = {}
    assert driver.launch(a_launch(cloud)) != foreign


def test_a_listing_fails_while_a_cell_is_down(cloud, driver):
    external_id = driver.launch(a_launch(cloud))
    cloud.servers[external_id] = {"id": external_id, "status": "UNKNOWN"}
    assert failure(driver.machines).fault is Fault.UNKNOWN


def test_an_expired_token_is_renewed_and_a_wrong_password_is_a_refusal(cloud, driver):
    driver.machines()
    cloud.expire_tokens()
    assert driver.machines() == []
    cloud.expire_tokens()
    cloud.password = "changed"
    assert failure(driver.machines).fault is Fault.REFUSED


def test_a_broken_file_of_credentials_is_not_quoted(cloud, new_driver, tmp_path, monkeypatch):
    (tmp_path / "broken.yaml").write_text("clouds:\n  fake:\n    password: *hunter2\n")
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "broken.yaml"))
    error = failure(new_driver().machines)
    assert (error.fault, "hunter2" in error.message) == (Fault.REFUSED, False)
