"""The local driver with a stand-in for the agent, seen through the same methods as the fake clouds."""

import os
import time
from contextlib import suppress
from uuid import uuid4

import psutil

from support.fake_cloud import a_launch
from tenure.service.cloud.driver import Account
from tenure.service.cloud.local import LocalDriver

# Its working folder is the machine's, which is how it is found here: not as the driver finds it.
IDLE_AGENT = ("/bin/sh", "-c", 'echo "$@" >> starts; env > environment; exec sleep 600', "agent")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return result


class FakeLocal:
    driver = "local"
    flavor = "small"

    def __init__(self, folder):
        self.folder = folder.resolve()
        self.options = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def processes(self):
        """Those that work in a machine's folder, each with that machine's id."""
        found = {}
        for process in psutil.process_iter(["cwd"]):
            parent, name = os.path.split(process.info["cwd"] or "")
            if parent == str(self.folder):
                found[process] = name
        return found

    def running(self):
        return set(self.processes().values())

    def add_machine(self, tags):
        owner = Account(tags.get("tenure:cluster", ""), tags.get("tenure:provider", ""), {}, self.folder)
        launch = a_launch(self, name=tags.get("tenure:name", ""), client_token=uuid4().hex)
        return LocalDriver(owner, IDLE_AGENT).launch(launch)

    def crash(self, external_id):
        eventually((self.folder / external_id / "environment").exists)
        for process, owner in self.processes().items():
            if owner == external_id:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        eventually(lambda: external_id not in self.running())
