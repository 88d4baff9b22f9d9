"""The installed command, in real processes that find each other."""

import json
import signal
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

from tenure.api.client import Client

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "cluster.yaml")


def test_a_newcomer_serves_allocates_and_verifies_with_no_settings(account, tmp_path):
    assert "Start one with `tenure serve`" in account.run("status", status=1)
    server, _ = account.serve()
    account.run("apply", EXAMPLE)
    assert "Job 1 granted" in account.run("allocate", "--project", "vision", "--gpu", "2")
    imports = account.run("run", "--dry-run", "-p", "vision", "true", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split()[-1] for line in imports.splitlines() if line.startswith("import time")}
    assert "msgspec" in imported
    assert imported.isdisjoint(
        {"aiohttp", "sqlalchemy", "numpy", "eventsourcing", "yaml", "rich", "pydantic"}
    )
    server.terminate()
    assert server.wait(30) == 0
    assert "Start one with" in account.run("status", status=1)
    assert json.loads(account.run("verify", "--json"))["intact"]
    (log,) = tmp_path.rglob("log.db")
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("DELETE FROM tenure_events WHERE position = 3")
    assert "position 3" in account.run("verify", status=1)


def test_waits_and_leases_ride_out_a_crash_and_a_signal_withdraws_a_wait(account):
    token = "an-admin-token-from-the-environment"
    server, url = account.serve(TENURE_ADMIN_TOKEN=token)
    account.run("apply", EXAMPLE)
    with Client(url, token) as client, client.lease("vision", gpu=1) as lease:
        client.pool.patch({"enabled": False})
        request = ("allocate", "--wait", "-p", "vision", "--tier", "shared")
        patient, impatient = account.start(*request), account.start(*request)
        assert all("is waiting" in waiter.stderr.readline() for waiter in (patient, impatient))
        impatient.terminate()
        assert impatient.wait(30) == 128 + signal.SIGTERM
        server.kill()
        server.wait()
        assert "Start one with" in account.run("status", status=1)
        account.serve(url.removeprefix("http://"), TENURE_ADMIN_TOKEN=token)
        client.pool.patch({"enabled": True})
        assert patient.wait(30) == 0
        assert sorted(job.state for job in client.jobs.list()) == ["cancelled", "running", "running"]
    assert lease.job.state == "completed"


def test_a_server_that_cannot_start_says_why(account):
    assert "is not an address" in account.run("serve", "--listen", "nowhere", status=1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"Cannot listen on {listen}" in account.run("serve", "--listen", listen, status=1)


def test_the_server_goes_on_when_nobody_reads_its_greeting(account):
    server = account.start("serve", "--listen", "127.0.0.1:0")
    server.stdout.close()
    assert "Cannot write to standard output" in server.stderr.readline()
    assert "position" in account.run("status")
    server.terminate()
    assert (server.wait(timeout=60), server.stderr.read()) == (0, "")


def test_the_shell_completes_commands_and_verbs(account):
    def complete(words):
        position = str(len(words.split()) - 1)
        return account.run(_TENURE_COMPLETE="complete_bash", COMP_WORDS=words, COMP_CWORD=position).split()

    assert complete("tenure res") == ["resume", "reservation"]
    assert sorted(complete("tenure node d")) == ["down", "drain"]
    assert account.run("--version").startswith("tenure 0.")
