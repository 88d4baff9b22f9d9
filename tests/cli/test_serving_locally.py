"""`tenure serve --local`, and the README's first screen."""

import fcntl
import os
import pwd
import re
import shlex
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from support.agent_process import is_alive
from support.blocking_server import ADMIN_TOKEN
from support.server_process import eventually
from tenure.api import server
from tenure.api.client import Client
from tenure.cli.main import main

ROOT = Path(__file__).parents[2]


def agent_of(process):
    agents = [child for child in psutil.Process(process.pid).children() if "agent" in child.cmdline()]
    return agents[0] if agents else None


def readiness(url):
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status


def test_the_readmes_commands_print_what_it_shows(account):
    (account.home / "examples").symlink_to(ROOT / "examples")
    process, _ = account.serve("127.0.0.1:0", "--local")
    readme = (ROOT / "README.md").read_text()
    commands = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^scripts/run.*", readme, re.M)]
    assert (commands[0], commands[1][0]) == ([], "run")
    printed = [account.run(*command) for command in commands[1:]]
    assert printed[0] == "hello\n"
    assert re.search(r"```text\n(.*?)```", readme, re.S)[1] in printed
    assert account.run("run", "printenv", "TENURE_NODE") == "local\n"
    process.terminate()
    assert f"jobs run as  {pwd.getpwuid(os.geteuid()).pw_name}" in process.stdout.read()


def test_a_run_outlives_its_agent_a_stop_of_the_server_and_a_crash(account):
    def serve(listen):
        return account.serve(listen, "--local", TENURE_ADMIN_TOKEN=ADMIN_TOKEN)

    process, url = serve("127.0.0.1:0")
    script = "echo up; for _ in $(seq 1200); do [ -e gate ] && break; sleep 0.05; done; echo down; exit 3"
    run = account.start("run", "--shell", script)
    assert run.stdout.readline() == "up\n"
    (first := agent_of(process)).kill()
    eventually(lambda: not first.is_running() and agent_of(process))
    for end in (psutil.Process.terminate, psutil.Process.kill):
        agent = agent_of(process)
        end(psutil.Process(process.pid))
        process.wait(30)
        eventually(lambda agent=agent: not is_alive(agent.pid))
        process, _ = serve(url.removeprefix("http://"))
    (account.home / "gate").touch()
    assert (run.stdout.read(), run.wait(30)) == ("down\n", 3)
    with Client(url, ADMIN_TOKEN) as client:
        assert [token.node for token in client.tokens.list()] == [None, "local"]
        assert client.jobs.get(1).attempt == 1
        client.tokens.revoke(2)
        assert any("was dismissed" in line for line in process.stderr)
        process.terminate()
        assert process.wait(30) == 0
        # As if an earlier agent were slow to go.
        (records,) = account.home.rglob("members")
        fcntl.flock(lock := os.open(records, os.O_RDONLY), fcntl.LOCK_EX)
        process = account.start("serve", "--local", "--listen", url.removeprefix("http://"))
        assert any("Another agent is using" in line for line in process.stderr)
        assert readiness(url) == 503
        os.close(lock)
        assert "serving at" in process.stdout.readline()
        assert readiness(url) == 200
        assert [token.state for token in client.tokens.list()] == ["active", "revoked", "active"]


@pytest.mark.parametrize(
    ("uid", "host", "status", "warns"),
    [(0, "0.0.0.0", 1, True), (0, "[::]", 1, True), (0, "[::1]", 0, False), (1000, "0.0.0.0", 0, True)],
)
def test_root_runs_jobs_only_for_loopback(monkeypatch, capsys, caplog, tmp_path, uid, host, status, warns):
    served = []
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    monkeypatch.setattr(server, "serve", lambda *_, **options: served.append(options))
    with pytest.raises(SystemExit) as exited:
        main(["serve", "--local", "--data", str(tmp_path), "--listen", f"{host}:0"])
    assert (exited.value.code, bool(served)) == (status, status == 0)
    assert ("could run anything here" in capsys.readouterr().err + caplog.text) == warns
