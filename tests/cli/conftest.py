import json
import shlex
import signal
import time
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from support.account import Account
from support.blocking_server import ADMIN_TOKEN, small_cluster
from tenure.cli.main import main


class Printed(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def client(tmp_path):
    with small_cluster(tmp_path / "data") as client:
        yield client


@pytest.fixture
def account(tmp_path):
    with ExitStack() as cleanup:
        yield Account(tmp_path, cleanup)


@pytest.fixture
def in_paris(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Paris")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def tenure(client, monkeypatch, capsys):
    """Runs a command line in this process against the server, and checks its exit status."""
    monkeypatch.setenv("TENURE_URL", client.url)
    monkeypatch.setenv("TENURE_TOKEN", ADMIN_TOKEN)

    def run(line, status=0):
        with pytest.raises(SystemExit) as exited:
            main(shlex.split(line))
        printed = Printed(*capsys.readouterr())
        assert exited.value.code == status, printed
        return printed

    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)
