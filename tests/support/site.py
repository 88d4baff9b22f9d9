"""A real server and real agents on loopback."""

from contextlib import ExitStack
from urllib.parse import urlsplit

from support.agent_process import AgentProcess
from support.commands import ended
from support.server_process import ServerProcess, eventually


class Site(ServerProcess):
    """The server comes back at the same URL, so that its agents find it again."""

    def __init__(self, folder):
        super().__init__(folder)
        self.folder, self._agents = folder, ExitStack()

    def __enter__(self):
        self.start()
        self.command[self.command.index("127.0.0.1:0")] = urlsplit(self.url).netloc
        self.project("lab")
        return self

    def __exit__(self, *_):
        try:
            self._agents.close()
        finally:
            self.stop()

    def agent(self, name, *flags, folder=None, token=None):
        """Not yet started."""
        agent = AgentProcess(self, self.folder / (folder or name), name, *flags, token=token)
        self._agents.push(agent)
        return agent

    def command_job(self, *command, on=None, **fields):
        constraints = [{"attribute": "node.name", "operator": "=", "value": on}] if on else []
        return self.submit("lab", **{"cpu": 1, "command": command, "constraints": constraints, **fields})

    def shell(self, script, **fields):
        return self.command_job("sh", "-c", script, **fields)

    def run(self, *command, **fields):
        return ended(self, self.command_job(*command, **fields))

    def await_node(self, name, state):
        eventually(lambda: self.get(f"/v1/nodes/{name}")["state"] == state)
