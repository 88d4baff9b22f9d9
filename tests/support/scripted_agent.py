"""An agent's side of the protocol, said step by step by a test."""

from base64 import b64encode


class ScriptedAgent:
    """Has joined. `running` is what it has records of: (job, attempt, rank)."""

    def __init__(self, server, name, *, token=None, agent_id="first", **resources):
        self.server, self.name, self.agent_id = server, name, agent_id
        self.token = token or server.token(name, "node", node=name)
        self.running = []
        self.joined = self.join(resources or {"cpu": 4})

    def join(self, resources, status=None, **fields):
        return self._post("join", {"resources": resources, **fields}, status)

    def report(self, exits=None, output=(), status=None):
        """`exits` are by member, and their records are then dropped."""
        members = dict.fromkeys(self.running) | (exits or {})
        states = [{**_named(member), "exit": exit} for member, exit in members.items()]
        reply = self._post("report", {"members": states, "output": output}, status)
        self.running = [member for member, exit in members.items() if exit is None]
        return reply

    def work(self, query="", status=None):
        return self._get(f"work?agent_id={self.agent_id}{query}", status)

    def launch(self, job, status=None):
        return self._get(f"work/{job['id']}?agent_id={self.agent_id}", status)

    def ordered(self):
        return [(order["job"], order["attempt"], order["rank"]) for order in self.work()["orders"]]

    def start_all(self):
        self.running = list(dict.fromkeys(self.running + self.ordered()))
        self.report()

    def exit(self, job, exit_code=0, **fields):
        """Ends all its members of a job."""
        exits = {
            member: {"exit_code": exit_code, **fields} for member in self.running if member[0] == job["id"]
        }
        assert exits
        self.report(exits)

    def print(self, job, data, *, offset=0, stream="stdout", attempt=1, rank=0, status=None):
        chunk = {"stream": stream, "offset": offset, "data": b64encode(data).decode()}
        return self.report(output=[_named((job["id"], attempt, rank)) | chunk], status=status)

    def _get(self, path, status):
        return self.server.get(f"/v1/nodes/{self.name}/{path}", token=self.token, status=status)

    def _post(self, path, body, status):
        body = {"agent_id": self.agent_id, **body}
        return self.server.post(f"/v1/nodes/{self.name}/{path}", body, token=self.token, status=status)


def _named(member):
    return dict(zip(("job", "attempt", "rank"), member, strict=True))
