"""Bad input gets a 4xx that names the field, the value and the mend, and writes no event."""

import json

import pytest

from support.cluster import Cluster
from tenure.domain import limits

JOB = {"project": "vision", "resources": {"cpu": 1}}
BODIES = {
    "POST /v1/jobs": JOB,
    "POST /v1/adoptions": JOB | {"nodes": ["cpu-01"], "external_id": "vm-1"},
    "PUT /v1/projects/speech": {},
    "PATCH /v1/projects/vision": {},
    "PUT /v1/nodes/cpu-02": {"resources": {"cpu": 1}},
    "PATCH /v1/pool": {},
    "POST /v1/tokens": {"user": "ada", "role": "member"},
    "POST /v1/apply": {},
}
SUBMIT, ADOPT, PROJECT, PATCH, NODE, POOL, TOKEN, APPLY = BODIES


def populate(cluster):
    cluster.node("cpu-01", cpu=8, memory="8GiB", gpu=2)
    cluster.project("vision")


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    """Sends a request that must be refused, and returns the detail. One cluster does, as none changes it."""
    with Cluster(tmp_path_factory.mktemp("data")) as cluster:
        populate(cluster)

        def send(line, body=None, status=422, **options):
            before, reply = cluster.position(), cluster.send(*line.split(), body, **options)
            assert reply.status == reply.json.get("status") == status, reply.json
            assert reply.headers["Content-Type"] == "application/problem+json"
            assert reply.json["code"]
            assert cluster.position() == before
            return reply.json["detail"]

        yield send


@pytest.mark.parametrize(
    ("line", "fields", "words"),
    [
        (SUBMIT, {"resources": {"cpu": -1}}, "resources.cpu: -1 is negative. Write it like 2"),
        (SUBMIT, {"resources": {"cpu": 0, "gpu": 0}}, "resources: the total is zero. Ask for something"),
        (SUBMIT, {"resources": {}}, "resources: the total is zero"),
        (SUBMIT, {"resources": {"cpu": float("nan")}}, "cpu: 'NaN' is not a finite number"),
        (SUBMIT, {"resources": {"cpu": float("inf")}}, "cpu: 'Infinity' is not a finite number"),
        (SUBMIT, {"resources": {"cpu": "nan"}}, "resources.cpu: 'nan' is not an amount"),
        (SUBMIT, {"resources": {"cpu": 1e300}}, "resources.cpu: 1e+300 is too large. The limit is"),
        (SUBMIT, {"resources": {"memory": 10**40}}, "is too large. The limit is 32PiB"),
        (SUBMIT, {"resources": {"cpu": 0.0001}}, "resources.cpu: 0.0001 is finer than a thousandth"),
        (SUBMIT, {"resources": {"cpu": True}}, "resources.cpu: True is of the wrong type. Give a number"),
        (SUBMIT, {"resources": {"gpu": 1.5}}, "resources.gpu: 1.5 must be part of one device"),
        (SUBMIT, {"resources": {"memory": "8"}}, "resources.memory: '8' has no unit. Write 8GiB"),
        (SUBMIT, {"resources": {"memroy": "8G"}}, "'memroy' is not a resource that any node declares. Did"),
        (SUBMIT, {"resources": {"GPU": 1}}, "Did you mean 'gpu'?"),
        (SUBMIT, {"timelimit": 1}, "'timelimit' is not a known field. Did you mean 'time_limit'?"),
        (SUBMIT, {"project": "vison"}, "There is no project 'vison'. Did you mean 'vision'?"),
        (SUBMIT, {"tier": "privat"}, "tier: 'privat' is not one of auto, private, shared. Did you mean"),
        (SUBMIT, {"count": 0}, "count: 0 is out of range. Give a whole number from 1"),
        (SUBMIT, {"count": 10**12}, "count: 1000000000000 is out of range"),
        (SUBMIT, {"priority": -1}, "priority: -1 is out of range"),
        (SUBMIT, {"time_limit": 0}, "time_limit: 0 must be longer than zero"),
        (SUBMIT, {"time_limit": "soon"}, "time_limit: 'soon' is not a duration. Write it like 90s"),
        (SUBMIT, {"ttl": -5}, "ttl: -5 is out of range"),
        (SUBMIT, {"name": "a\0b"}, r"name: 'a\x00b' holds a NUL byte"),
        (SUBMIT, {"name": "n" * 5000}, "has 5,000 characters. Shorten it to 4,096"),
        (SUBMIT, {"labels": {"run": "\0"}}, r"labels.run: '\x00' holds a NUL byte"),
        (SUBMIT, {"labels": {"a": "b", "run": 7}}, "labels.run: 7 is of the wrong type. Give text"),
        (SUBMIT, {"labels": dict.fromkeys(map(str, range(257)), "")}, "257 entries. The limit is 256"),
        (SUBMIT, {"command": "ls -l"}, "command: 'ls -l' is of the wrong type. Give a list"),
        (SUBMIT, {"command": []}, "command: [] names no program"),
        (SUBMIT, {"constraints": [{"attribute": "rack"}]}, "constraints[0].operator is required"),
        (PROJECT, {"private": {"cpu": -2}}, "private.cpu: -2 is negative"),
        (PROJECT, {"private": {"gpus": 2}}, "Did you mean 'gpu'?"),
        (PROJECT, {"private": {"instances": 1.5}}, "private.instances: 1.5 must be a whole number"),
        (PROJECT, {"share": 0}, "share: 0 is out of range"),
        (PROJECT, {"members": ["ada", ""]}, "members: '' must be printable text"),
        (PATCH, {"max_lifetim": "1h"}, "Did you mean 'max_lifetime'?"),
        (PATCH, {"max_lifetim": None}, "Did you mean 'max_lifetime'?"),
        (NODE, {"resources": {"cpus": 8}}, "resources: 'cpus' looks like a slip. Did you mean 'cpu'?"),
        (NODE, {"resources": {"gpu": 0.5}}, "resources.gpu: 0.5 must be a whole number of devices"),
        (NODE, {"attributes": {"cuda": 12.1}}, "attributes.cuda: 12.1 is of the wrong type. Give text"),
        (NODE, {"owner": "vison"}, "Did you mean 'vision'?"),
        (POOL, {"overcommit": {"cpu": -1}}, "overcommit.cpu: -1 is out of range"),
        (POOL, {"enabled": "no"}, "enabled: 'no' is of the wrong type. Give true or false"),
        (TOKEN, {"role": "admn"}, "Did you mean 'admin'?"),
        (TOKEN, {"expires_at": "2020-01-01T00:00:00Z"}, "is in the past"),
        (APPLY, {"nodes": {"a": {"resources": {"cpu": -1}}}}, "node 'a': resources.cpu: -1 is negative"),
        (APPLY, {"projects": {"a": {}, "b": {"shar": 1}}}, "'projects.b.shar' is not a known field"),
    ],
)
def test_a_bad_field(refused, line, fields, words):
    assert words in refused(line, BODIES[line] | fields)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "The body is empty"),
        (b'{"project": "vision",', 400, "not valid JSON"),
        (b'{"project": "\xff"}', 400, "not valid JSON"),
        (b'{"project": "a\x00"}', 400, "not valid JSON"),
        (b'{"project": "\\ud800"}', 400, "not valid JSON"),
        pytest.param(b"[" * 100_000, 400, "levels deep", id="deep"),
        pytest.param(b" " * (limits.BODY_BYTES + 1), 413, "limit of 1 MiB", id="long"),
        (b"[]", 422, "body: [] is of the wrong type. Give an object"),
        (b"{}", 422, "project is required"),
        (b'{"project": "vision", "resources": {"cpu": 1e999}}', 422, "cpu: '1e999' is not a finite number"),
    ],
)
def test_a_bad_body(refused, body, status, words):
    assert words in refused(SUBMIT, body, status)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("GET /v1/jobs?limit=1001", 422, "limit: '1001' is not a whole number from 1 to 1,000"),
        ("GET /v1/jobs?projet=vision", 422, "Did you mean 'project'?"),
        ("GET /v1/jobs?state=runing", 422, "Did you mean 'running'?"),
        ("GET /v1/jobs?project=%00", 422, "NUL byte"),
        ("GET /v1/events?after=last", 422, "after: 'last'"),
        ("GET /v1/pool?at=999", 422, "at: '999' is past the end of the log"),
        ("GET /v1/pool?at=yesterday", 422, "at: 'yesterday' is not a time"),
        ("GET /v1/pool?at=2027-03-01T00:00:00", 422, "has no offset from UTC"),
        ("GET /v1/pool?at=0001-01-01T00:00:00%2B01:00", 422, "is out of range"),
        ("GET /v1/jobs/1?wait=30", 422, "wait: '30' has no unit. Write 30s"),
        ("GET /v1/jobs/1?wait=2h", 422, "Wait for at most 1h"),
        ("GET /v1/jobs/7", 404, "There is no job 7"),
        (f"POST /v1/jobs/{10**30}/release", 404, "There is no job"),
        ("GET /v1/projects/vison", 404, "Did you mean 'vision'?"),
        ("GET /v1/projects/a%00", 422, "NUL byte"),
        ("POST /v1/nodes/cpu-01/drain?reason=%00", 422, "reason: '\\x00' holds a NUL byte"),
        ("GET /v1/project", 404, "Did you mean '/v1/projects'?"),
        ("DELETE /v1/pool", 405, "not DELETE"),
    ],
)
def test_a_bad_url(refused, line, status, words):
    assert words in refused(line, status=status)


@pytest.mark.parametrize("name", ["a%20b", "a%2Fb", "a%0Ab", "-a", "%FF", pytest.param("n" * 254, id="long")])
def test_a_bad_name(refused, name):
    assert refused(f"PUT /v1/projects/{name}", {}).startswith("name: ")


@pytest.mark.parametrize("key", ["", "\xff", pytest.param("k" * 254, id="long")])
def test_a_bad_idempotency_key(refused, key):
    assert refused(SUBMIT, JOB, key=key).startswith("Idempotency-Key: ")


def test_a_project_may_have_only_so_many_jobs_waiting(cluster, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_JOBS_IN_A_PROJECT", 2)
    populate(cluster)
    for _ in range(3):
        cluster.submit("vision", cpu=8)
    assert cluster.submit("vision", cpu=8, status=409)["limit"] == 2


def test_a_body_with_a_byte_order_mark_reads_like_a_clean_one(cluster):
    assert cluster.put("/v1/projects/vision", b'\xef\xbb\xbf{"share": 2}\r\n')["share"] == 2


@pytest.mark.parametrize("line", BODIES)
def test_no_odd_value_in_any_field_breaks_the_server(cluster, line):
    populate(cluster)
    method, path = line.split()
    document = cluster.get("/openapi.json")
    route = path if path in document["paths"] else f"{path.rpartition('/')[0]}/{{name}}"
    operation = document["paths"][route]["put" if method == "PATCH" else method.lower()]
    name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    odd = [None, -1, 10**30, 1e-9, "", "a\0", [], [None], ["a\0"], [{}], {"": ""}, {"cpu": []}, {"a\0": 1}]
    for field in document["components"]["schemas"][name]["properties"]:
        for value in odd:
            reply = cluster.send(method, path, BODIES[line] | {field: value})
            assert reply.status < 500, (field, value)
    assert "\\u0000" not in json.dumps(cluster.events())


def test_nesting_is_limited_well_short_of_the_interpreters_stack(refused):
    for depth in (limits.NESTING, 500, 984):
        body = b'{"share": %s}' % (b"[" * depth + b"]" * depth)
        assert "levels deep" in refused(PROJECT, body, 400, key="first")
