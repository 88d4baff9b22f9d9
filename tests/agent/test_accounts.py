"""Whose account a job runs as."""

import os
import pwd

import pytest

from support.commands import end_of, output_of
from tenure.agent.accounts import Accounts, read_accounts
from tenure.agent.errors import AgentError
from tenure.agent.supervisor.spawn import CannotStart

NOBODY = pwd.getpwnam("nobody")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a job as another account")
def test_a_root_agent_runs_jobs_as_their_users_and_keeps_its_token_from_them(site, third_agent, tmp_path):
    (token_file := tmp_path / "token").touch(0o600)
    agent = third_agent("--account", "ada=nobody", "--token-file", token_file)
    token_file.write_text(f"{agent.token}\n")
    agent.start()

    for user in ("nobody", "ada"):
        job = site.run("sh", "-c", "id -u; id -G; echo $USER > /dev/stdout", on="c", user=user)
        assert output_of(site, job).decode().split() == [str(NOBODY.pw_uid), str(NOBODY.pw_gid), "nobody"]

    private = [f"/proc/{agent.process.pid}/environ", token_file, agent.data / "agent.json"]
    job = site.run("cat", *map(str, private), f"/proc/{agent.process.pid}/cmdline", on="c", user="ada")
    assert output_of(site, job, "stderr").count(b"Permission denied") == len(private)
    assert b"--token-file" in output_of(site, job)
    assert agent.token.encode() not in output_of(site, job)

    for fields, why in [
        ({"user": "root"}, "would run as root"),
        ({"user": "a-stranger"}, "no Unix account 'a-stranger'"),
        ({"user": "ada", "directory": str(agent.data)}, "cannot be entered: Permission denied"),
    ]:
        job = site.run("true", on="c", **fields)
        assert end_of(job) == ("failed", "cannot_start", None)
        assert why in job["end_reason"]["message"]


def test_a_token_file_that_jobs_could_read_is_refused(third_agent, tmp_path):
    (path := tmp_path / "token").write_text("a-token")
    path.chmod(0o644)
    assert "chmod 600" in third_agent("--token-file", path).refusal()


def test_root_needs_the_operators_flag_however_it_is_reached():
    for user, settings in [("root", {}), ("ada", {"mapped": {"ada": "root"}}), ("ada", {"default": "root"})]:
        with pytest.raises(CannotStart, match="as root"):
            Accounts(False, **settings).of(user)
        assert Accounts(False, allow_root=True, **settings).of(user).uid == 0


def test_the_default_account_is_for_users_with_none_and_hides_no_slip_in_the_map():
    accounts = Accounts(False, {"ada": "no-such-account"}, default="nobody")
    assert (accounts.of("a-stranger").uid, accounts.missing()) == (NOBODY.pw_uid, ["no-such-account"])
    with pytest.raises(CannotStart, match="no-such-account"):
        accounts.of("ada")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_accounts_reads_as_people_save_it(tmp_path, encoding):
    text = "Zoë\xa0Lee = zoe  # vision\r\n\r\n# a comment\r\n\tada@lab.example=ada "
    (path := tmp_path / "accounts").write_bytes(text.encode(encoding))
    assert read_accounts(path) == {"Zoë Lee": "zoe", "ada@lab.example": "ada"}


@pytest.mark.parametrize("line", ["bob", "bob =", "= bob", "bob = two words", "ada = other"])
def test_a_bad_line_of_accounts_is_named(tmp_path, line):
    (path := tmp_path / "accounts").write_text(f"ada = ada\n{line}\n")
    with pytest.raises(AgentError, match="line 2"):
        read_accounts(path)
