"""Whoever owns the database can always get back in."""

import json

import pytest

from support.cluster import DAY
from tenure.cli.main import main


@pytest.fixture
def recover(capsys):
    def run(data, *options, status=0):
        with pytest.raises(SystemExit) as exit:
            main(["token", "recover", "--data", str(data), *options])
        out, err = capsys.readouterr()
        assert exit.value.code == status, err
        return err if status else out

    return run


def test_a_token_is_minted_when_every_admin_token_has_expired(any_cluster, db, recover):
    cluster, options = any_cluster, ["--db", db] if db else []
    brief = cluster.token("root", "admin", expires_in="1h")
    cluster.delete("/v1/tokens/1", token=brief)
    cluster.advance(DAY)
    cluster.get("/v1/me", token=brief, status=401)
    assert "Stop every server first" in recover(cluster.storage.data, *options, status=1)
    cluster.stop()
    minted = json.loads(recover(cluster.storage.data, "ada", "--reason", "locked out", "--json", *options))
    cluster.start()
    caller = cluster.get("/v1/me", token=minted["token"])
    assert (caller["user"], caller["role"]) == ("ada", "admin")
    issued = cluster.items("/v1/events?type=token.issued", token=minted["token"])[-1]
    assert (issued["cause"]["kind"], issued["reason"]) == ("recovery", "locked out")


def test_a_mistyped_folder_does_not_become_a_cluster(tmp_path, recover):
    assert str(tmp_path / "typo") in recover(tmp_path / "typo", status=1)
    assert not (tmp_path / "typo").exists()
