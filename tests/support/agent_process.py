"""`tenure agent` as a real process."""

import json
import os
import select
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

from support.server_process import TENURE

AGENT_ONLY_VARIABLE = "ONLY_THE_AGENT_HAS_THIS"


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class AgentProcess:
    """Keeps its files under `folder`, and leaves the machine's cgroups alone unless `flags` name a tree."""

    def __init__(self, server, folder, name, *flags, token=None):
        self.server, self.name, self.flags = server, name, flags
        self.token = token or server.token(name, "node", node=name)
        self.data, self._log = folder / "agent", folder / "agent.log"
        self.environment = {"HOME": str(folder), "TENURE_TOKEN": self.token, AGENT_ONLY_VARIABLE: "1"}
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        """Also ends the jobs that a failing test has left."""
        self.kill()
        for supervisor in self.supervisors():
            with suppress(psutil.NoSuchProcess):
                for process in (*supervisor.children(recursive=True), supervisor):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    def spawn(self):
        command = [TENURE, "agent", "--json", "--name", self.name, "--data", self.data]
        command += ["--address", "127.0.0.1", "--cgroup", "none", *self.flags]
        environment = self.environment | {"TENURE_URL": self.server.url}
        with self._log.open("a") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log)

    def start(self):
        """Returns what it says once it has joined."""
        self.spawn()
        return self.joined()

    def joined(self):
        printed = b""
        while not printed.endswith(b"\n}\n"):
            assert select.select([self.process.stdout], [], [], 60)[0], self.said()
            more = os.read(self.process.stdout.fileno(), 65536)
            assert more, f"the agent exited with {self.wait()}: {self.said()}"
            printed += more
        return json.loads(printed)

    def refusal(self):
        """Starts an agent that should not run, and returns its words."""
        self.spawn()
        assert self.wait() == 1, self.said()
        return self.said()

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()

    def wait(self):
        status = self.process.wait(60)
        self.process.stdout.close()
        return status

    def said(self):
        return self._log.read_text()

    def records(self):
        return sorted(path.name for path in (self.data / "members").iterdir())

    def supervisors(self):
        """Each runs in the folder of its record."""
        return [
            process
            for process in psutil.process_iter(["cwd"])
            if Path(process.info["cwd"] or "/").parent == self.data / "members"
        ]

    def supervisor_of(self, job):
        [supervisor] = [one for one in self.supervisors() if one.cwd().endswith(f"/{job['id']}.1.0")]
        return supervisor
