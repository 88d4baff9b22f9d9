"""Finding one's own server. Nothing here connects to anything."""

import stat

import pytest

from tenure.api.client import NotConfigured
from tenure.api.client.discovery import ServerRecord, advertise, find_server, state_folder

FIRST = ServerRecord("http://first.invalid:1", "first-token")
SECOND = ServerRecord("http://second.invalid:2", "second-token")


@pytest.fixture(autouse=True)
def fresh_account(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("TENURE_URL", "TENURE_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def test_a_server_is_found_while_it_runs_through_a_private_record():
    with advertise(FIRST):
        assert find_server(None, None) == (FIRST.url, FIRST.token)
        (record,) = state_folder().glob("servers/*")
        assert stat.S_IMODE(record.stat().st_mode) == 0o600
    with pytest.raises(NotConfigured, match="Start one with `tenure serve`"):
        find_server(None, None)


def test_the_record_of_a_dead_server_is_deleted_unused():
    with advertise(FIRST):
        (record,) = state_folder().glob("servers/*")
        content = record.read_bytes()
    record.write_bytes(content)
    with pytest.raises(NotConfigured, match="no token"):
        find_server(FIRST.url, None)
    assert not record.exists()


def test_a_recorded_token_is_never_paired_with_another_url(monkeypatch):
    monkeypatch.setenv("TENURE_URL", SECOND.url)
    with advertise(FIRST), pytest.raises(NotConfigured, match="Set TENURE_TOKEN"):
        find_server(None, None)


def test_of_several_servers_the_url_chooses_one():
    with advertise(FIRST), advertise(SECOND):
        with pytest.raises(NotConfigured, match=r"Several .* Set TENURE_URL"):
            find_server(None, None)
        assert find_server(SECOND.url + "/", None) == (SECOND.url, SECOND.token)


def test_arguments_win_over_the_environment_and_that_over_the_record(monkeypatch):
    monkeypatch.setenv("TENURE_TOKEN", "member-token\n")
    with advertise(FIRST):
        assert find_server(None, None) == (FIRST.url, "member-token")
        assert find_server(SECOND.url, "given") == (SECOND.url, "given")
