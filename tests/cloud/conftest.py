"""`cloud` is each fake in turn, or those that a test names, and `driver` is a driver for it."""

from contextlib import ExitStack
from functools import cache

import pytest

from support.fake_local import IDLE_AGENT, FakeLocal
from tenure.service.cloud.driver import Account
from tenure.service.cloud.drivers import load_driver
from tenure.service.cloud.local import LocalDriver


@pytest.fixture(scope="session")
def remote_clouds(tmp_path_factory):
    """Each fake with a driver, by name. They are shared, because moto and the SDKs are slow to start."""

    @cache
    def start(name):
        if name == "ec2":
            from support.fake_ec2 import FakeEc2 as Fake
        else:
            from support.fake_openstack import FakeOpenStack as Fake
        folder = tmp_path_factory.mktemp(name)
        cloud = stack.enter_context(Fake(folder))
        return cloud, load_driver(name, Account("ours", "rented", cloud.options, folder))

    with ExitStack() as stack:
        yield start


@pytest.fixture(params=["ec2", "openstack", "local"])
def cloud(request, remote_clouds, tmp_path, monkeypatch):
    if request.param == "local":
        with FakeLocal(tmp_path / "machines") as cloud:
            yield cloud
    else:
        cloud, _ = remote_clouds(request.param)
        cloud.reset()
        cloud.use(monkeypatch)
        yield cloud


@pytest.fixture
def new_driver(cloud, tmp_path):
    """Makes one that remembers nothing, as after a restart, with any further options."""

    def make(**options):
        account = Account("ours", "rented", {**cloud.options, **options}, tmp_path / "machines")
        return (
            LocalDriver(account, IDLE_AGENT)
            if cloud.driver == "local"
            else load_driver(cloud.driver, account)
        )

    return make


@pytest.fixture
def driver(cloud, remote_clouds, new_driver):
    return new_driver() if cloud.driver == "local" else remote_clouds(cloud.driver)[1]
