"""JSON over HTTP for tests. Every call checks its status, so a test need not."""

import json
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

ADMIN_TOKEN = "the-admin-token-of-a-test-server"


class Reply(NamedTuple):
    status: int
    headers: Any
    json: Any


class Api:
    """The calls that every kind of test server takes. A subclass sets `url`."""

    url: str

    def send(self, method, path, body=None, *, token=ADMIN_TOKEN, key=None, headers=None):
        """The reply, whatever its status. A body of bytes goes as it is, and `token=None` sends none."""
        named = {"Authorization": token and f"Bearer {token}", "Idempotency-Key": key, **(headers or {})}
        connection = HTTPConnection(urlsplit(self.url).netloc, timeout=60)
        try:
            connection.request(
                method,
                path,
                body if body is None or isinstance(body, bytes) else json.dumps(body).encode(),
                {name: value for name, value in named.items() if value is not None},
            )
            response = connection.getresponse()
            return Reply(response.status, response.headers, json.loads(response.read()))
        finally:
            connection.close()

    def call(self, method, path, body=None, *, status=None, **options):
        """The reply's JSON. Its status must be `status`, or any success if that is not given."""
        reply = self.send(method, path, body, **options)
        is_expected = reply.status == status if status else 200 <= reply.status < 300
        assert is_expected, f"{method} {path} gave {reply.status}: {reply.json}"
        return reply.json

    def get(self, path, **options):
        return self.call("GET", path, **options)

    def put(self, path, body=None, **options):
        return self.call("PUT", path, body, **options)

    def post(self, path, body=None, **options):
        return self.call("POST", path, body, **options)

    def patch(self, path, body=None, **options):
        return self.call("PATCH", path, body, **options)

    def delete(self, path, **options):
        return self.call("DELETE", path, **options)

    def items(self, path, **options):
        """Every page of a list."""
        first = f"{path}{'&' if '?' in path else '?'}limit=1000"
        page = self.get(first, **options)
        items = page["items"]
        while page["next"] is not None:
            page = self.get(f"{first}&after={page['next']}", **options)
            items += page["items"]
        return items

    def node(self, name, *, attributes=None, owner=None, **resources):
        body = {"resources": resources, "attributes": attributes or {}, "owner": owner}
        return self.put(f"/v1/nodes/{name}", body)

    def project(self, name, **settings):
        return self.put(f"/v1/projects/{name}", settings)

    def token(self, user, role="member", **fields):
        """The secret of a new token."""
        return self.post("/v1/tokens", {"user": user, "role": role, **fields})["token"]

    def submit(self, project, *, token=ADMIN_TOKEN, key=None, status=None, wait=None, **fields):
        """`cpu`, `memory`, `gpu` and `disk` go into `resources`, and the other fields into the job."""
        amounts = {name: fields.pop(name) for name in ("cpu", "memory", "gpu", "disk") if name in fields}
        body = {"project": project, **fields, "resources": amounts | fields.get("resources", {})}
        path = f"/v1/jobs?wait={wait}" if wait else "/v1/jobs"
        return self.post(path, body, token=token, key=key, status=status)

    def job(self, job, **options):
        """Here and below, a job is its id or an earlier reply."""
        return self.get(_path_of(job), **options)

    def release(self, job, **options):
        return self.post(f"{_path_of(job)}/release", **options)

    def renew(self, job, **options):
        return self.post(f"{_path_of(job)}/renew", **options)

    def states(self, *jobs):
        return [self.job(job)["state"] for job in jobs]

    def used(self, project):
        return self.get(f"/v1/projects/{project}")["used"]

    def position(self):
        return self.get("/v1/status")["position"]

    def events(self, *types, after=0):
        """The events past a position, of the given types or of all."""
        events = []
        while after is not None:
            page = self.get(f"/v1/events?limit=1000&after={after}")
            events, after = events + page["items"], page["next"]
        return [event for event in events if not types or event["type"] in types]


def _path_of(job):
    return f"/v1/jobs/{job['id'] if isinstance(job, dict) else job}"
