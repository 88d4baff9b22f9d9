"""Input past a limit is refused, and what it would unpack to is never held in memory."""

import gzip
import io
import random
import tracemalloc
from contextlib import contextmanager

import pytest

from support.cluster import Cluster, at
from tenure.api.cluster_file import read_cluster_file
from tenure.domain import limits
from tenure.domain.errors import Invalid
from tenure.service import json_lines
from tenure.service.errors import LogError
from tenure.service.storage import Storage
from tenure.service.transfer import export_log, import_log
from tenure.simulation.reading import read_trace

MIB = 1 << 20
JOB = {"project": "vision", "resources": {"cpu": 1}}
RULE = {"attribute": "rack", "operator": "!=", "value": "a"}


@contextmanager
def within(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def names(count):
    return [f"n{number}" for number in range(count)]


@pytest.fixture(scope="module")
def bomb():
    """80 MiB of spaces, well within the smallest limit on a body."""
    return gzip.compress(b" " * (80 * MIB), compresslevel=1)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("data")) as cluster:
        cluster.node("cpu-01", cpu=8)
        cluster.project("vision")
        cluster.submit("vision", cpu=1, name="é")
        yield cluster


PAST_LIMITS = {
    "MEMBERS": ("PUT /v1/projects/a", lambda n: {"members": names(n)}),
    "MAP_ENTRIES": (
        "PUT /v1/nodes/a",
        lambda n: {"resources": {"cpu": 1}, "attributes": dict.fromkeys(names(n), "x")},
    ),
    "RESOURCE_NAMES": ("PUT /v1/nodes/a", lambda n: {"resources": dict.fromkeys(names(n), 1)}),
    "GPUS_ON_A_NODE": ("PUT /v1/nodes/a", lambda n: {"resources": {"gpu": n}}),
    "UNITS": ("PUT /v1/nodes/a", lambda n: {"resources": {"cpu": n}}),
    "OVERCOMMIT": ("PUT /v1/pool", lambda n: {"overcommit": {"cpu": n}}),
    "QUEUE_PRIORITY": ("PUT /v1/queues/a", lambda n: {"priority": -n}),
    "BACKFILL_DEPTH": ("PUT /v1/scheduler", lambda n: {"backfill_depth": n}),
    "CONSTRAINTS of a queue": ("PUT /v1/queues/a", lambda n: {"constraints": [RULE] * n}),
    "CONSTRAINTS of a job": ("POST /v1/jobs", lambda n: JOB | {"constraints": [RULE] * n}),
    "CONSTRAINTS as affinities": ("POST /v1/jobs", lambda n: JOB | {"affinities": [RULE] * n}),
    "DEPENDENCIES": ("POST /v1/jobs", lambda n: JOB | {"after": [1] * n}),
    "RETRIES": ("POST /v1/jobs", lambda n: JOB | {"command": ["ls"], "retries": n}),
    "ENVIRONMENT_VARIABLES": (
        "POST /v1/jobs",
        lambda n: JOB | {"command": ["ls"], "environment": dict.fromkeys(names(n), "")},
    ),
    "DURATION_DAYS": ("POST /v1/jobs", lambda n: JOB | {"time_limit": f"{n}d"}),
    "GANG_SIZE of a job": ("POST /v1/jobs", lambda n: JOB | {"count": n}),
    "GANG_SIZE of a reservation": (
        "PUT /v1/reservations/a",
        lambda n: {"count": n, "start": at(60), "duration": 60},
    ),
    "ARRAY_SIZE": ("POST /v1/arrays", lambda n: {"job": JOB, "indexes": f"1-{n}"}),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_one_past_a_limit_is_refused_with_the_limit(served, case):
    (line, body), limit, before = PAST_LIMITS[case], getattr(limits, case.split()[0]), served.position()
    detail = served.call(*line.split(), body(limit + 1), status=422)["detail"]
    assert str(limit) in detail.replace(",", "")
    assert served.position() == before


def test_an_output_limit_past_its_own_is_refused(served):
    assert (
        "1TiB" in served.put("/v1/scheduler", {"output_limit": limits.OUTPUT_BYTES + 1}, status=422)["detail"]
    )


@pytest.mark.parametrize(("indexes", "command"), [("0-999999999", ["ls"]), ("1-100000", ["x" * 4000])])
def test_a_vast_array_is_refused_before_its_jobs_are_made(served, indexes, command):
    with within(32 * MIB):
        served.post("/v1/arrays", {"job": JOB | {"command": command}, "indexes": indexes}, status=422)


@pytest.mark.parametrize(
    ("path", "role", "limit"),
    [
        ("/v1/jobs", "admin", limits.BODY_BYTES),
        ("/v1/nodes/cpu-01/report", "node", limits.REPORT_BYTES),
        ("/v1/apply", "admin", limits.CLUSTER_BYTES),
    ],
)
def test_a_body_is_limited_as_announced_and_as_unpacked(served, bomb, path, role, limit):
    token = served.token("ada", role)
    announced = {"Content-Length": str(limit + 1)}
    assert served.post(path, b"", token=token, headers=announced, status=413)["limit"] == limit
    with within(1.25 * limit + 8 * MIB):
        served.post(path, bomb, token=token, headers={"Content-Encoding": "gzip"}, status=413)


def test_a_gzip_bomb_is_no_trace(tmp_path, bomb):
    (path := tmp_path / "trace.swf.gz").write_bytes(bomb)
    with within(8 * MIB), pytest.raises(Invalid, match="has over 1,048,576 characters"):
        read_trace(path)


@pytest.mark.parametrize("level", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}], a: {0}, b: {0}}}"])
def test_a_yaml_bomb_is_no_cluster(tmp_path, level):
    levels = (f"x-{n + 1}: &x{n + 1} {level.format(f'*x{n} ')}\n" for n in range(60))
    (path := tmp_path / "cluster.yaml").write_text("x-0: &x0 {a: b}\n" + "".join(levels) + "nodes: *x60\n")
    with within(limits.CLUSTER_BYTES + 8 * MIB), pytest.raises(Invalid, match="aliases written out"):
        read_cluster_file(path)


def test_an_endless_line_is_no_export(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_LONGEST_LINE", MIB)
    endless = io.BytesIO(b"[" * (32 * MIB))
    with pytest.raises(LogError, match="line 1"):
        import_log(endless, "export", Storage.locate(tmp_path / "data"), lambda *_: None)
    assert endless.tell() == MIB


def test_a_damaged_export_is_imported_exactly_or_leaves_nothing(served, tmp_path):
    chance, export, outcomes = random.Random(1), io.BytesIO(), set()
    original = export_log(served.storage, export, lambda *_: None)
    damage = [b"", b"\n", b" ", b"\0", b"\xff", b'"', b"{", b"-", b"9", b"9" * 30, b"\\ud800", b"null"]
    for number in range(20):
        content, target = bytearray(export.getvalue()), Storage.locate(tmp_path / str(number))
        place = chance.randrange(len(content))
        if number:
            content[place : place + chance.choice([0, 1, 1, 300])] = chance.choice(damage)
        try:
            assert import_log(io.BytesIO(content), "export", target, lambda *_: None) == original
            outcomes.add("imported")
        except LogError:
            assert not target.data.exists()
            outcomes.add("refused")
    assert outcomes == {"imported", "refused"}
