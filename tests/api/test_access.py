"""Tokens and roles."""

import re
import stat

import pytest

from support.calls import ADMIN_TOKEN
from support.cluster import HOUR
from tenure.api.routes.catalog import ROUTES

CALLS = [(route.method, re.sub(r"{\w+}", "1", route.path)) for route in ROUTES]
OF_OWNERS_AND_AGENTS = re.compile(r"/(environment|work)\b")
COMMAND = ["train", "--password=hunter2"]


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision", members=["ada", "grace"])
    cluster.project("speech", members=["alan", "grace"])
    return cluster


@pytest.mark.parametrize(("token", "code"), [(None, "token_missing"), ("a-wrong-token", "token_unknown")])
def test_every_route_needs_a_token(cluster, token, code):
    for method, path in [*CALLS, ("GET", "/v1/nothing")]:
        reply = cluster.send(method, path, token=token)
        assert (reply.status, reply.json["code"]) == (401, code), path
        assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_probes_need_no_token(cluster):
    assert cluster.get("/healthz", token=None) == {"status": "ok"}
    assert cluster.get("/readyz", token=None) == {"status": "ready"}


def test_an_auditor_reads_all_but_environments_and_writes_nothing(cluster):
    job, token = cluster.submit("vision", cpu=1, command=COMMAND), cluster.token("ada", "auditor")
    for method, path in CALLS:
        may = method == "GET" and not OF_OWNERS_AND_AGENTS.search(path)
        assert (cluster.send(method, path, token=token).status != 403) == may, path
    assert cluster.job(job, token=token)["command"] == COMMAND


def test_a_node_token_neither_reads_nor_changes_the_cluster(cluster):
    token = cluster.token("cpu-01", "node")
    assert cluster.get("/v1/me", token=token)["role"] == "node"
    cluster.get("/v1/events", token=token, status=403)
    cluster.put("/v1/projects/vision", {}, token=token, status=403)
    cluster.submit("vision", cpu=1, token=token, status=403)


def test_a_member_changes_no_settings(cluster):
    token = cluster.token("ada")
    settings = re.compile(r"/v1/(projects|nodes|pool|apply|adoptions|tokens$)")
    for method, path in CALLS:
        if method != "GET" and settings.match(path):
            cluster.call(method, path, token=token, status=403)


def test_a_member_acts_only_in_the_projects_that_list_them_today(cluster):
    token = cluster.token("ada")
    job = cluster.submit("vision", cpu=1, token=token)
    assert job["user"] == "ada"
    assert cluster.submit("speech", cpu=1, token=token, status=403)["code"] == "not_a_member"
    cluster.submit("vision", cpu=1, user="grace", token=token, status=403)
    cluster.project("vision")
    cluster.submit("vision", cpu=1, token=token, status=403)
    assert cluster.release(job, token=token)["state"] == "completed"


def test_the_projects_of_a_token_only_narrow(cluster):
    narrowed, widened = (cluster.token(user, projects=["speech"]) for user in ("grace", "ada"))
    assert [cluster.get("/v1/me", token=token)["projects"] for token in (narrowed, widened)] == [
        ["speech"],
        [],
    ]
    cluster.submit("vision", cpu=1, token=narrowed, status=403)
    cluster.submit("speech", cpu=1, token=widened, status=403)
    cluster.release(cluster.submit("vision", cpu=1, user="grace"), token=narrowed, status=403)


@pytest.mark.parametrize("user", ["alan", "grace"])
def test_nobody_but_its_user_and_an_admin_steers_a_job(cluster, user):
    job, token = cluster.submit("vision", cpu=2, user="ada"), cluster.token(user)
    for verb in ("release", "cancel", "renew"):
        assert cluster.post(f"/v1/jobs/{job['id']}/{verb}", token=token, status=403)["code"] == "not_your_job"
    assert cluster.used("vision")["shared"] == cluster.get("/v1/pool")["used"] == {"cpu": 2}


def test_a_member_reads_no_command_of_another_project_by_any_route(cluster):
    outsider, insider = cluster.token("alan"), cluster.token("ada")
    cluster.patch("/v1/projects/vision", {"members": ["ada", "alan"]})
    job, then = cluster.submit("vision", cpu=1, command=COMMAND), cluster.position()
    cluster.patch("/v1/projects/vision", {"members": ["ada"]})
    for path in ("/v1/jobs", f"/v1/jobs/{job['id']}", "/v1/events"):
        for query in ("", f"?at={then}"):
            assert "hunter2" not in str(cluster.get(path + query, token=outsider))
            assert "hunter2" in str(cluster.get(path + query, token=insider))


def test_a_revoked_token_stays_revoked(cluster):
    issued = cluster.post("/v1/tokens", {"user": "ada", "role": "member"})
    assert cluster.delete(f"/v1/tokens/{issued['id']}")["state"] == "revoked"
    cluster.restart()
    assert cluster.get("/v1/me", token=issued["token"], status=401)["code"] == "token_revoked"


def test_a_token_expires(cluster):
    token = cluster.token("ada", expires_in="1h")
    cluster.advance(HOUR - 1)
    cluster.get("/v1/me", token=token)
    cluster.advance(1)
    assert cluster.get("/v1/me", token=token, status=401)["code"] == "token_expired"


def test_a_member_sees_and_revokes_only_their_own_tokens(cluster):
    token = cluster.token("ada")
    (own,) = cluster.items("/v1/tokens", token=token)
    cluster.get("/v1/tokens/1", token=token, status=404)
    cluster.delete("/v1/tokens/1", token=token, status=403)
    assert cluster.delete(f"/v1/tokens/{own['id']}", token=token)["state"] == "revoked"


def test_the_last_admin_token_cannot_be_revoked(cluster):
    assert cluster.delete("/v1/tokens/1", status=409)["code"] == "last_admin"
    cluster.delete("/v1/tokens/1", token=cluster.token("root", "admin"))


def test_no_secret_is_stored_and_no_digest_is_shown(cluster):
    secret = cluster.token("ada")
    assert "digest" not in str([cluster.events(), cluster.items("/v1/tokens")])
    cluster.catch_up()
    cluster.stop()
    stored = b"".join(file.read_bytes() for file in cluster.storage.data.iterdir())
    assert b'"ada"' in stored
    assert secret.encode() not in stored
    assert ADMIN_TOKEN.encode() not in stored
    assert stat.S_IMODE(cluster.storage.file.stat().st_mode) == 0o600
