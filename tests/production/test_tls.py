"""`tenure serve` as it is run in production: with a certificate, and a log for machines to read."""

import json
import signal
from contextlib import ExitStack

import pytest
import trustme

from support.account import Account
from support.calls import ADMIN_TOKEN
from tenure.api.client import Client, NotConfigured, ProjectBody, Unavailable, Unreachable
from tenure.cli.main import main
from tenure.cli.tls import Certificate, read_advertised
from tenure.domain.errors import Invalid


@pytest.fixture
def account(tmp_path):
    with ExitStack() as cleanup:
        yield Account(tmp_path, cleanup)


def certify(folder, authority):
    """Writes AUTHORITY.pem, and a server.pem and server.key that it has signed."""
    ca = trustme.CA()
    certificate = ca.issue_cert("127.0.0.1")
    ca.cert_pem.write_to_path(folder / f"{authority}.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "server.pem")
    certificate.private_key_pem.write_to_path(folder / "server.key")
    return folder / f"{authority}.pem"


def await_entry(server, words):
    for line in server.stderr:
        if line.startswith("{") and words in (entry := json.loads(line))["message"]:
            return entry
    pytest.fail(f"the server never said {words!r}")


def test_a_server_is_believed_only_by_those_who_trust_its_authority(account, tmp_path):
    first = certify(tmp_path, "first")
    options = ["--tls-cert", "server.pem", "--tls-key", "server.key", "--ca", first, "--log-format", "json"]
    server, url = account.serve("127.0.0.1:0", "--local", *options, TENURE_ADMIN_TOKEN=ADMIN_TOKEN)
    assert url.startswith("https://")
    assert "local" in account.run("--ca", first, "node", "list")
    assert "set TENURE_CA" in account.run("status", status=1, TENURE_URL=url, TENURE_TOKEN=ADMIN_TOKEN)
    with pytest.raises(Unreachable, match="certificate verify failed"):
        Client(url, ADMIN_TOKEN).me()

    (tmp_path / "server.key").write_text("half written")
    server.send_signal(signal.SIGHUP)
    assert await_entry(server, "old certificate stays")["level"] == "error"
    assert Client(url, ADMIN_TOKEN, ca=first).me().user == "admin"

    second = certify(tmp_path, "second")
    server.send_signal(signal.SIGHUP)
    await_entry(server, "read again")
    assert Client(url, ADMIN_TOKEN, ca=second).me().user == "admin"
    with pytest.raises(Unreachable, match="certificate verify failed"):
        Client(url, ADMIN_TOKEN, ca=first).me()
    server.terminate()
    assert server.wait(60) == 0


@pytest.mark.parametrize(
    ("host", "has_tls", "warns"),
    [("0.0.0.0", False, True), ("0.0.0.0", True, False), ("localhost", False, False)],
)
def test_listening_beyond_loopback_without_tls_is_warned_of(
    tmp_path, monkeypatch, caplog, host, has_tls, warns
):
    certify(tmp_path, "ca")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tenure.api.server.serve", lambda *_, **__: None)
    options = ["--tls-cert", "server.pem", "--tls-key", "server.key"] if has_tls else []
    with pytest.raises(SystemExit, match="0"):
        main(["serve", "--data", "data", "--listen", f"{host}:0", *options])
    assert ("without TLS" in caplog.text) == warns


def test_a_second_server_says_that_it_stands_by_and_for_whom(account, postgresql):
    db = ["--db", postgresql.new_database()]
    account.serve("127.0.0.1:0", *db, "--advertise", "localhost:1/")
    standby = account.start("serve", "--listen", "127.0.0.1:0", *db, "--data", "second")
    assert "stands by" in standby.stdout.readline()
    assert standby.stdout.readline().split() == ["leader", "http://localhost:1"]


@pytest.mark.parametrize("trusted", ["ours", "other"])
def test_a_standby_passes_writes_on_over_tls_only_to_a_leader_that_it_trusts(
    account, tmp_path, postgresql, trusted
):
    certify(tmp_path, "other")
    ours = certify(tmp_path, "ours")
    options = ["--db", postgresql.new_database(), "--tls-cert", "server.pem", "--tls-key", "server.key"]
    _, leader = account.serve("127.0.0.1:0", *options, TENURE_ADMIN_TOKEN=ADMIN_TOKEN)
    second, standby = account.serve("127.0.0.1:0", *options, "--data", "second", "--ca", f"{trusted}.pem")
    with Client(standby, ADMIN_TOKEN, ca=ours, retry_for=0) as client:
        if trusted == "ours":
            client.projects.put("vision", ProjectBody())
        else:
            with pytest.raises(Unavailable, match="No leader answers"):
                client.projects.put("vision", ProjectBody())
            second.terminate()
            assert "certificate verify failed" in second.communicate(timeout=60)[1]
    with Client(leader, ADMIN_TOKEN, ca=ours) as client:
        assert [one.name for one in client.projects.list()] == (["vision"] if trusted == "ours" else [])


@pytest.mark.parametrize(
    ("chain", "key", "words"),
    [
        ("server.pem", "missing.key", "Cannot read .*missing.key"),
        ("server.pem", "other.key", "is not that of"),
        ("server.key", "server.pem", "must hold a certificate"),
    ],
)
def test_a_bad_certificate_is_refused_with_its_fault(tmp_path, chain, key, words):
    certify(tmp_path, "ca")
    trustme.CA().private_key_pem.write_to_path(tmp_path / "other.key")
    with pytest.raises(Invalid, match=words):
        Certificate(tmp_path / chain, tmp_path / key)


@pytest.mark.parametrize(
    ("name", "words"), [("missing.pem", "Cannot read"), ("server.key", "no certificate")]
)
def test_a_bad_ca_file_is_refused_with_its_fault(tmp_path, monkeypatch, name, words):
    certify(tmp_path, "ca")
    monkeypatch.setenv("TENURE_CA", str(tmp_path / name))
    with pytest.raises(NotConfigured, match=words):
        Client("https://127.0.0.1:1", ADMIN_TOKEN)


@pytest.mark.parametrize("text", ["", "ftp://host", "host:port", "https://ada:secret@host", "a b", "host:0"])
def test_a_bad_url_is_not_advertised(text):
    with pytest.raises(Invalid, match=r"^--advertise: "):
        read_advertised(text, has_tls=True)
