"""A fault in carrying out a pass's orders for the cloud is set aside and reported, and the rest goes on."""

from types import SimpleNamespace

import pytest

from support.renting_cluster import RentingCluster
from support.server_process import eventually
from tenure.service import instances


@pytest.fixture
def site(tmp_path):
    """No round is taken, so its driver is never called."""
    with RentingCluster(tmp_path, SimpleNamespace(driver="local", options={}, flavor=None)) as site:
        site.node("cpu-01", cpu=1)
        yield site
    site.verify()


def fail(*_):
    raise ZeroDivisionError("a secret of another project")


def reported(caplog):
    messages = [one.getMessage() for one in caplog.records if one.name == "tenure.service.cloud_faults"]
    caplog.clear()
    return messages


def test_a_purchase_that_fails_is_a_setback_and_is_tried_again_later(site, monkeypatch, caplog):
    with monkeypatch.context() as bug:
        bug.setattr(instances, "InstanceRequested", fail)
        job = site.submit("lab", cpu=2)
        assert site.submit("lab", cpu=1)["state"] == "running"
        why = str(site.get(f"/v1/jobs/{job['id']}/why"))
        assert ("failed to record" in why, "secret" in why) == (True, False)
        assert reported(caplog) == [
            f"A pass failed. Set aside for 1m: renting {kind} from rented." for kind in ("small", "dearer")
        ]
    site.advance(60)
    assert site.instances() == {1: "requested"}
    assert len(site.events("log.writer_started")) == 1


def test_an_instance_that_cannot_be_ended_is_left_alone_for_a_while(site, monkeypatch, caplog):
    job = site.submit("lab", cpu=2)
    with monkeypatch.context() as bug:
        bug.setattr(instances, "end_instance", fail)
        assert site.release(job)["state"] == "cancelled"
        site.advance(30)
        assert site.submit("lab", cpu=1)["state"] == "running"
        assert reported(caplog) == ["A pass failed. Set aside for 1m: instance rented@1."]
    site.advance(40)
    assert site.instances() == {}


def test_a_step_that_fails_halfway_is_not_stored_and_costs_one_commit(site, monkeypatch, caplog):
    job = site.submit("lab", cpu=2)
    with monkeypatch.context() as bug:
        bug.setattr(instances, "confirm_gone", fail)
        site.release(job, status=503)
        eventually(lambda: site.send("GET", "/readyz").status == 200)
        assert site.release(job)["state"] == "cancelled"
        site.advance(120)
        assert site.submit("lab", cpu=1)["state"] == "running"
        assert site.instances() == {1: "requested"}
        assert reported(caplog) == ["A pass failed halfway. Set aside until a restart: instance rented@1."]
    site.restart()
    assert site.instances() == {}
