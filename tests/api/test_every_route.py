"""Every route of the OpenAPI document, called by everyone, on objects that are not theirs too.

Who may do what is stated here a second time, so that the routes are not their own judge. A new route falls
under the last two rules: all but nodes read, and only admins write.
"""

import re
from base64 import b64encode
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from msgspec import json

from support.cluster import Cluster
from support.compatibility import api_document, roles_of
from support.furnished import CONFIDENTIAL, example_call, furnish
from support.paper_cloud import PaperCloud

ROLES = {
    None: None,
    **dict.fromkeys(("owner", "colleague", "outsider", "narrowed owner"), "member"),
    "auditor": "auditor",
    "admin": "admin",
    "node": "node",
    "other node": "node",
}
USERS = {"owner", "colleague", "outsider", "narrowed owner", "auditor", "admin"}
RULES = {
    r"GET /(healthz|readyz|openapi\.json)": set(ROLES),
    r"GET /v1/me": set(ROLES) - {None},
    r"\w+ /v1/nodes/{name}/(join|report|work.*)": {"node"},
    r"GET /v1/jobs/{id}/environment": {"owner"},
    r"GET /v1/jobs/{id}/output": {"owner", "colleague", "auditor", "admin"},
    r"POST /v1/(jobs|jobs/dry-run|arrays)": {"owner", "colleague", "admin"},
    r"(POST|PATCH) /v1/(jobs|arrays)/{id}.*": {"owner", "admin"},
    r"GET /v1/tokens/{id}": {"owner", "narrowed owner", "auditor", "admin"},
    r"DELETE /v1/tokens/{id}": {"owner", "narrowed owner", "admin"},
    r"GET .*": USERS,
    r".*": {"admin"},
}
DOCUMENT = api_document()
OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in DOCUMENT["paths"].items()
    for method, operation in methods.items()
}


def allowed(method, path):
    return next(callers for pattern, callers in RULES.items() if re.fullmatch(pattern, f"{method} {path}"))


def call(cluster, token, method, path):
    """The status and the bytes of the reply."""
    target, body = example_call(method, path, OPERATIONS[method, path])
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    content = None if body is None else json.encode(body)
    try:
        reply = urlopen(Request(cluster.url + target, content, headers, method=method))
    except HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read()


@pytest.fixture
def furnished(tmp_path):
    with Cluster(tmp_path, load_driver=PaperCloud().load) as cluster:
        yield cluster, furnish(cluster)
    cluster.verify()


def test_the_document_has_every_route_and_names_its_roles(cluster):
    assert cluster.get("/openapi.json") == DOCUMENT
    for (method, path), operation in OPERATIONS.items():
        roles = {ROLES[caller] for caller in allowed(method, path)}
        # An admin may own a job too.
        assert roles_of(DOCUMENT, operation) == roles | ({"admin"} if "member" in roles else set()), path


def test_whoever_may_not_is_refused_and_changes_nothing(furnished):
    (cluster, tokens), wrong = furnished, []
    before = cluster.position()
    for method, path in OPERATIONS:
        # Whether another user's token exists is itself not a member's business.
        refusals = (403, 404) if (method, path) == ("GET", "/v1/tokens/{id}") else (403,)
        for caller in set(ROLES) - allowed(method, path):
            status, _ = call(cluster, tokens.get(caller), method, path)
            if status not in (refusals if caller else (401,)):
                wrong.append((caller, method, path, status))
    assert wrong == []
    assert cluster.position() == before


def test_whoever_may_read_can_but_sees_no_secret_of_another_project(furnished):
    (cluster, tokens), informed = furnished, set()
    for method, path in OPERATIONS:
        for caller in allowed(method, path) if method == "GET" else ():
            status, content = call(cluster, tokens.get(caller), method, path)
            assert status == 200, (caller, path, content)
            if CONFIDENTIAL.encode() in content or b64encode(CONFIDENTIAL.encode()) in content:
                informed.add(caller)
    assert informed == {"owner", "colleague", "auditor", "admin", "node"}


@pytest.mark.parametrize("caller", ["owner", "colleague", "admin", "node"])
def test_whoever_may_write_is_let_in(furnished, caller):
    cluster, tokens = furnished
    writes = [line for line in OPERATIONS if line[0] != "GET" and caller in allowed(*line)]
    assert writes
    for method, path in sorted(writes, key=lambda line: line[0] == "DELETE"):
        status, content = call(cluster, tokens[caller], method, path)
        # An earlier call may have ended the object, or left it in a state that does not allow this one.
        assert status in (200, 201, 404, 409, 422), (method, path, content)
