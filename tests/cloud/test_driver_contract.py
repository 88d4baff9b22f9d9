"""What every driver must do. Faults of the network and of the cloud are injected where there is one."""

from base64 import b64encode

import pytest

from support.fake_cloud import TOKEN, a_launch, failure
from support.fake_local import eventually
from tenure.service.cloud.driver import Fault, Machine, Phase

remote = pytest.mark.parametrize("cloud", ["ec2", "openstack"], indirect=True)
OURS = {"tenure:cluster": "ours", "tenure:provider": "rented"}


def present(driver):
    return {machine.external_id for machine in driver.machines() if machine.phase is not Phase.GONE}


def test_a_machine_is_launched_listed_and_ended(cloud, driver):
    assert driver.machines() == []
    first, second = (driver.launch(a_launch(cloud, number)) for number in (1, 2))
    assert set(driver.machines()) == {
        Machine(first, "rented@1", Phase.ALIVE),
        Machine(second, "rented@2", Phase.ALIVE),
    }
    driver.terminate(first)
    assert present(driver) == cloud.running() == {second}


def test_a_repeated_launch_starts_nothing_new_even_after_a_restart(cloud, driver, new_driver):
    launch = a_launch(cloud, client_token="é/" * 80)
    external_id = driver.launch(launch)
    restarted = new_driver()
    assert driver.launch(launch) == restarted.launch(launch) == external_id
    assert present(restarted) == cloud.running() == {external_id}
    restarted.terminate(external_id)
    assert cloud.running() == set()


def test_ending_twice_or_ending_what_is_not_there_is_no_error(cloud, driver):
    ended, kept = (driver.launch(a_launch(cloud, number)) for number in (1, 2))
    for external_id in (ended, ended, "i-0123456789abcdef0", "*"):
        driver.terminate(external_id)
    assert cloud.running() == {kept}


def test_foreign_machines_are_never_listed_or_touched(cloud, driver):
    others = [
        {},
        {**OURS, "tenure:cluster": "ours-2"},
        {**OURS, "tenure:provider": "other"},
        {"tenure:cluster": "ours"},
    ]
    foreign = {cloud.add_machine({**tags, "tenure:name": "rented@1"}) for tags in others}
    external_id = driver.launch(a_launch(cloud))
    assert present(driver) == {external_id}
    for each in (*foreign, external_id):
        driver.terminate(each)
    assert cloud.running() == foreign


def test_a_stray_with_our_tags_is_listed_and_can_be_ended(cloud, driver):
    stray = cloud.add_machine(OURS)
    assert driver.machines() == [Machine(stray, "", Phase.ALIVE)]
    driver.terminate(stray)
    assert cloud.running() == set()


def test_a_machine_that_stopped_is_failed_until_it_is_ended(cloud, driver):
    external_id = driver.launch(a_launch(cloud))
    cloud.crash(external_id)
    assert driver.launch(a_launch(cloud)) == external_id
    (machine,) = eventually(lambda: [each for each in driver.machines() if each.phase is not Phase.ALIVE])
    assert (machine.phase, machine.was_reclaimed) == (Phase.FAILED, False)
    assert machine.message
    driver.terminate(external_id)
    assert present(driver) == cloud.running() == set()


@remote
def test_user_data_arrives_unchanged(cloud, driver):
    assert cloud.user_data(driver.launch(a_launch(cloud))) == a_launch(cloud).user_data


@remote
@pytest.mark.parametrize(
    ("trouble", "fault"),
    [
        ("at_quota", Fault.AT_QUOTA),
        ("throttled", Fault.THROTTLED),
        ("refused", Fault.REFUSED),
        ("server_error", Fault.UNKNOWN),
    ],
)
def test_a_failed_launch_is_classified_and_not_retried(cloud, driver, trouble, fault):
    cloud.inject("launch", trouble)
    error = failure(driver.launch, a_launch(cloud))
    assert error.fault is fault
    assert cloud.errors[trouble][-1] in error.message
    assert (cloud.calls["launch"], cloud.running()) == (1, set())


@remote
def test_a_lack_of_capacity_is_told_at_once_or_by_a_failed_machine(cloud, driver):
    cloud.inject("launch", "at_capacity")
    if cloud.driver == "ec2":
        assert failure(driver.launch, a_launch(cloud)).fault is Fault.AT_CAPACITY
    else:
        external_id = driver.launch(a_launch(cloud))
        (machine,) = driver.machines()
        assert (machine.phase, machine.fault) == (Phase.FAILED, Fault.AT_CAPACITY)
        driver.terminate(external_id)
    assert (cloud.calls["launch"], cloud.running()) == (1, set())


@remote
def test_a_launch_whose_reply_was_lost_is_found_by_its_repeat(cloud, driver):
    cloud.inject("launch", "lost_reply")
    assert failure(driver.launch, a_launch(cloud)).fault is Fault.UNKNOWN
    assert cloud.calls["launch"] == 1
    (external_id,) = cloud.running()
    assert driver.launch(a_launch(cloud)) == external_id
    assert cloud.running() == {external_id}


@remote
def test_a_failed_termination_says_whether_it_may_have_happened(cloud, driver):
    external_id = driver.launch(a_launch(cloud))
    cloud.inject("terminate", "throttled", "lost_reply")
    assert failure(driver.terminate, external_id).fault is Fault.THROTTLED
    assert cloud.running() == {external_id}
    assert failure(driver.terminate, external_id).fault is Fault.UNKNOWN
    assert present(driver) == set()


@remote
def test_a_listing_has_every_page_or_fails(cloud, driver):
    ours = set()
    for _ in range(5):
        ours.add(cloud.add_machine(OURS))
        cloud.add_machine({"team": "web"})
    cloud.page_size = 2
    assert present(driver) == ours
    assert cloud.calls["list"] >= 3
    for trouble, fault in [("throttled", Fault.THROTTLED), ("lost_reply", Fault.UNKNOWN)]:
        cloud.inject("list", None, trouble)
        assert failure(driver.machines).fault is fault


@remote
def test_a_machine_that_is_not_visible_yet_outlives_its_termination_and_appears_later(cloud, driver):
    cloud.hide_new_machines()
    external_id = driver.launch(a_launch(cloud))
    assert driver.machines() == []
    driver.terminate(external_id)
    cloud.reveal()
    assert present(driver) == {external_id}
    driver.terminate(external_id)
    assert cloud.running() == set()


@remote
def test_a_refusal_that_quotes_the_request_reveals_no_token(cloud, driver):
    launch = a_launch(cloud)
    encoded = b64encode(launch.user_data.encode()).decode()
    cloud.errors["refused"] = (
        *cloud.errors["refused"][:-1],
        f"Bad value {encoded}\n({TOKEN}) " + "and so on " * 200,
    )
    cloud.inject("launch", "refused")
    message = failure(driver.launch, launch).message
    assert "Bad value [hidden] ([hidden]) and so on" in message
    assert len(message) <= 500
