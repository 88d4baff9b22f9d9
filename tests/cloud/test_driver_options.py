import subprocess
import sys
from pathlib import Path

import pytest

from tenure.service.cloud.driver import Account
from tenure.service.cloud.drivers import load_driver

VALID = {
    "ec2": {"region": "eu-west-1", "image": "ami-0abc1234"},
    "openstack": {"image": "70a599e0-31e7-49b7-b260-868f441e862b"},
}


def refusal(name, **options):
    with pytest.raises(ValueError, match=r"\.$") as caught:
        load_driver(name, Account("ours", "rented", {**VALID.get(name, {}), **options}, Path("unused")))
    return str(caught.value)


def test_an_unknown_driver_is_refused_with_the_known_ones():
    assert (
        refusal("EC3")
        == "There is no driver 'EC3'. Did you mean 'ec2'? The drivers are: ec2, local, openstack."
    )


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("ec2", {"securty_group": "sg-1"}, "Did you mean 'security_groups'?"),
        ("openstack", {"networks": "x"}, "Did you mean 'network'?"),
        ("local", {"program": "/bin/sh"}, "There are no options."),
        ("ec2", {"region": " "}, "'region' is required"),
        ("ec2", {"image": "ubuntu"}, "'image' must be an image's id"),
        ("ec2", {"security_groups": "sg-1 sg-2"}, "separated by commas"),
        ("ec2", {"disk_size": "0"}, "whole number of GiB"),
        ("ec2", {"endpoint": "localhost"}, "URL"),
        ("ec2", {"tags": "team"}, "pairs such as"),
        ("ec2", {"tags": "a=1,a=2"}, "twice"),
        ("openstack", {"tags": "tenure:cluster=theirs"}, "reserved"),
        ("openstack", {"key": "k" * 5000}, "longer than"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(name, options, cause):
    assert cause in refusal(name, **options)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("ec2", "aws_secret_access_key", "hunter2"),
        ("ec2", "AccessKeyId", "hunter2"),
        ("ec2", "key", "AKIA" + "X" * 16),
        ("ec2", "endpoint", "http://me:hunter2@127.0.0.1"),
        ("ec2", "tags", "team=a, db_password=hunter2"),
        ("openstack", "password", "hunter2"),
        ("openstack", "application_credential_id", "hunter2"),
        ("openstack", "key", "-----BEGIN OPENSSH PRIVATE KEY-----"),
        ("local", "token", "hunter2"),
    ],
)
def test_a_credential_is_refused_and_not_repeated(name, option, value):
    message = refusal(name, **{option: value})
    assert "looks like a credential" in message
    assert value not in message


@pytest.mark.parametrize(("name", "module"), [("ec2", "boto3"), ("openstack", "openstack")])
def test_a_missing_extra_is_named(name, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"tenure[{name}]" in refusal(name)


def test_loading_a_driver_imports_no_sdk_and_writes_nothing(tmp_path):
    script = f"""
import pathlib, sys
from tenure.service.cloud.drivers import Account, load_driver
for name, options in {VALID | {"local": {}}!r}.items():
    load_driver(name, Account("ours", "rented", options, pathlib.Path("machines")))
print(sorted({{"boto3", "botocore", "openstack"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
    assert list(tmp_path.iterdir()) == []
