"""As much of Keystone and Nova as a driver needs, with Nova's habit of failing after it has said yes."""

import json
import re
from base64 import b64decode
from urllib.parse import parse_qsl, urlencode, urlsplit
from uuid import uuid4

from support.fake_cloud import FakeCloud

IMAGE = "70a599e0-31e7-49b7-b260-868f441e862b"
_FLAVORS = [{"id": "1", "name": "m1.tiny"}, {"id": "42", "name": "m1.large"}]


class FakeOpenStack(FakeCloud):
    """`errors` says how each trouble is put. One with the status 202 leaves a server in error."""

    driver = "openstack"
    flavor = "m1.large"

    def __init__(self, folder):
        super().__init__()
        self._tokens = set()
        self.options = {"cloud": "fake", "image": IMAGE}
        auth = {"auth_url": f"{self.url}/identity/v3", "user_id": "u", "password": "dummy", "project_id": "p"}
        clouds = folder / "clouds.yaml"
        clouds.write_text(json.dumps({"clouds": {"fake": {"auth_type": "v3password", "auth": auth}}}))
        self.environment = {"OS_CLIENT_CONFIG_FILE": str(clouds), "AWS_EC2_METADATA_DISABLED": "true"}

    def reset(self):
        super().reset()
        self.servers = {}
        self.password = "dummy"
        self.errors = {
            "at_capacity": (202, "No valid host was found. There are not enough hosts available."),
            "at_quota": (403, "Quota exceeded for cores: Requested 4, but already used 20 of 20 cores"),
            "throttled": (429, "This request was rate-limited."),
            "refused": (403, "Policy doesn't allow os_compute_api:servers to be performed."),
            "server_error": (500, "Unexpected API Error."),
        }

    def running(self):
        return set(self.servers)

    def add_machine(self, tags, name="theirs"):
        external_id = str(uuid4())
        self.servers[external_id] = {"id": external_id, "name": name, "status": "ACTIVE", "metadata": tags}
        return external_id

    def crash(self, external_id):
        self.servers[external_id]["status"] = "SHUTOFF"

    def user_data(self, external_id):
        return b64decode(self.servers[external_id]["OS-EXT-SRV-ATTR:user_data"]).decode()

    def expire_tokens(self):
        self._tokens.clear()

    def answer(self, method, path, headers, body):
        url = urlsplit(path)
        match method, url.path.strip("/").split("/"):
            case "POST", ["identity", "v3", "auth", "tokens"]:
                return self._authenticate(json.loads(body))
            case "GET", ["compute", "v2.1"]:
                links = [{"rel": "self", "href": f"{self.url}/compute/v2.1/"}]
                version = {"id": "v2.1", "status": "CURRENT", "min_version": "2.1", "version": "2.96"}
                return _json(200, {"version": {**version, "links": links}})
            case _ if headers.get("X-Auth-Token") not in self._tokens:
                return _error(401, "The request you have made requires authentication.")
            case "GET", ["compute", "v2.1", "flavors"]:
                return _json(200, {"flavors": _FLAVORS})
            case "POST", ["compute", "v2.1", "servers"]:
                request = json.loads(body)["server"]
                return self.troubled(
                    "launch", lambda: self._create(request), lambda why: self._refuse(why, request)
                )
            case "GET", ["compute", "v2.1", "servers", "detail"]:
                return self.troubled("list", lambda: self._list(dict(parse_qsl(url.query))), self._refuse)
            case "GET", ["compute", "v2.1", "servers", external_id] if external_id in self._visible():
                return _json(200, {"server": self.servers[external_id]})
            case "DELETE", ["compute", "v2.1", "servers", external_id] if external_id in self._visible():
                return self.troubled("terminate", lambda: self._delete(external_id), self._refuse)
        return _error(404, "The resource could not be found.")

    def _authenticate(self, request):
        if request["auth"]["identity"]["password"]["user"]["password"] != self.password:
            return _error(401, "The request you have made requires authentication.")
        self._tokens.add(token := uuid4().hex)
        endpoint = {"interface": "public", "region_id": "One", "url": f"{self.url}/compute/v2.1"}
        grant = {
            "expires_at": "2999-01-01T00:00:00Z",
            "user": {"id": "u"},
            "project": {"id": "p"},
            "catalog": [{"type": "compute", "name": "nova", "endpoints": [endpoint]}],
        }
        return _json(201, {"token": grant}, {"X-Subject-Token": token})

    def _refuse(self, trouble, request=None):
        status, message = self.errors[trouble]
        if status == 202:
            return self._create(request, status="ERROR", fault={"code": 500, "message": message})
        return _error(status, message)

    def _create(self, request, **outcome):
        self.last_launch = request
        image = request.get("imageRef") or request["block_device_mapping_v2"][0]["uuid"]
        if image != IMAGE:
            return _error(400, f"Image {image} could not be found.")
        if request["flavorRef"] not in [flavor["id"] for flavor in _FLAVORS] or "networks" not in request:
            return _error(400, "Invalid input for field/attribute server.")
        external_id = self.add_machine(request["metadata"], request["name"])
        self.servers[external_id] |= {"OS-EXT-SRV-ATTR:user_data": request["user_data"], **outcome}
        self.note_created(external_id)
        return _json(202, {"server": {"id": external_id}})

    def _visible(self):
        return [external_id for external_id in self.servers if external_id not in self.hidden]

    def _list(self, query):
        ids = self._visible()
        if marker := query.get("marker"):
            if marker not in ids:
                return _error(400, f"marker [{marker}] not found")
            ids = ids[ids.index(marker) + 1 :]
        servers = [self.servers[each] for each in ids]
        page = [each for each in servers if re.search(query.get("name", ""), each.get("name", ""))][
            : self.page_size
        ]
        links = []
        if len(page) == self.page_size:
            rest = urlencode({**query, "marker": page[-1]["id"]})
            links = [{"rel": "next", "href": f"{self.url}/compute/v2.1/servers/detail?{rest}"}]
        return _json(200, {"servers": page, "servers_links": links})

    def _delete(self, external_id):
        del self.servers[external_id]
        return 204, {}, ""


def _json(status, body, headers=None):
    return status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(body)


def _error(status, message):
    return _json(status, {"error": {"code": status, "message": message}})
