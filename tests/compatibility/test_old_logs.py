"""The log of every release opens, verifies, and gives the answers that it gave then."""

import gzip
import sqlite3
from contextlib import closing

import pytest

from support.cluster import Cluster
from support.compatibility import BASELINES, baseline
from tenure.service.errors import LogDamaged

LOGS = sorted(path.name.removesuffix(".db.gz") for path in BASELINES.glob("log-*.db.gz"))


def unpack(log, folder):
    (folder / "log.db").write_bytes(gzip.decompress((BASELINES / f"{log}.db.gz").read_bytes()))
    return Cluster(folder), baseline(f"{log}.json")


def known_part(now, then):
    """Leaves out the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: known_part(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [*map(known_part, now, then)]
    return now


@pytest.mark.parametrize("log", LOGS)
def test_an_old_log_is_served_and_continued(log, tmp_path):
    cluster, recorded = unpack(log, tmp_path)
    cluster.jump(recorded["seconds"])
    verified = cluster.verify()
    assert (verified.events, verified.head_hash) == (recorded["events"], recorded["head_hash"])
    with cluster:
        for path, answer in recorded["answers"].items():
            assert known_part(cluster.get(path), answer) == answer, path
        assert len(cluster.events()) > recorded["events"]
        for job in cluster.items("/v1/jobs"):
            assert cluster.get(f"/v1/jobs/{job['id']}/story")
        for job in cluster.items("/v1/jobs?state=live"):
            cluster.post(f"/v1/jobs/{job['id']}/cancel")
        assert cluster.get("/v1/pool")["used"] == {}
        assert cluster.submit("vision", cpu=1)["state"] == "running"
    cluster.verify()


def test_an_old_log_that_was_changed_does_not_pass(tmp_path):
    cluster, _ = unpack(LOGS[0], tmp_path)
    with closing(sqlite3.connect(tmp_path / "log.db")) as database, database:
        for (trigger,) in database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute("UPDATE tenure_events SET hash = zeroblob(32) WHERE position = 9")
    with pytest.raises(LogDamaged):
        cluster.verify()
