"""The log: its chain, its one writer, and logs of other releases."""

import shutil
from contextlib import closing

import msgspec
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from eventsourcing.persistence import StoredEvent

from support.cluster import Cluster
from support.tampering import execute, overwrite
from tenure.domain.ledger import LOG_FORMAT
from tenure.domain.project import Tier
from tenure.service import migrations, startup
from tenure.service.errors import LogDamaged, LogError, LogInUse, LogTooNew
from tenure.service.log import Log
from tenure.service.mapper import UPCASTERS
from tenure.service.recorder import EVENTS
from tenure.service.store import DurableStore


def stopped_cluster(folder, db=None):
    with Cluster(folder, db) as cluster:
        cluster.node("cpu-01", cpu=8)
        cluster.project("vision", private={"cpu": 4})
        cluster.release(cluster.submit("vision", cpu=1, name="needle"))
        cluster.submit("vision", cpu=2)
    return cluster


def append(storage, stream, topic, data, *, delay=0):
    """Appends an event with a true hash, as another release, or a faulty one, might have."""
    with closing(DurableStore(storage)) as store:
        time, version = store.recover().time + delay, len(store.log.recorder.select_events(stream)) + 1
        stored = {"time": time, "actor": {"kind": "system"}, "cause": {"kind": "startup"}, "data": data}
        event = StoredEvent(stream, version, topic, msgspec.json.encode(stored))
        return store.log.recorder.insert_events([event])[0]


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE tenure_events SET state = (SELECT state FROM tenure_events WHERE position = 4)",
        "UPDATE tenure_events SET topic = 'job.ended.v1'",
        "UPDATE tenure_events SET version = 99",
        "DELETE FROM tenure_events",
    ],
)
def test_damage_in_the_middle_is_reported_with_its_position_and_never_skipped(tmp_path, db, change):
    cluster = stopped_cluster(tmp_path, db)
    execute(cluster.storage, f"{change} WHERE position = 5")
    for action in (cluster.verify, cluster.start):
        with pytest.raises(LogDamaged, match="at position 5:"):
            action()


def test_one_changed_byte_in_the_file_is_found(tmp_path):
    cluster = stopped_cluster(tmp_path)
    ((position,),) = execute(
        cluster.storage, "SELECT position FROM tenure_events WHERE instr(state, 'needle')"
    )
    overwrite(cluster.storage.file, cluster.storage.file.read_bytes().rindex(b"needle"), b"N")
    with pytest.raises(LogDamaged, match=f"at position {position}:"):
        cluster.verify()


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    (tmp_path / "log.db").write_text(notes := "my notes\n" * 100)
    with pytest.raises(LogError, match=r"log\.db: file is not a database"):
        Cluster(tmp_path).start()
    assert (tmp_path / "log.db").read_text() == notes


def test_a_half_written_last_batch_disappears_and_all_before_it_stays(cluster, tmp_path):
    cluster.node("cpu-01", cpu=8)
    cluster.project("vision")
    cluster.submit("vision", cpu=1)
    acknowledged, journal = cluster.events(), cluster.storage.data / "log.db-wal"
    whole = journal.stat().st_size
    cluster.submit("vision", cpu=2, name="n" * 4000)
    torn = journal.read_bytes()[: (whole + journal.stat().st_size) // 2]
    (copy := tmp_path / "copy").mkdir()
    shutil.copy(cluster.storage.file, copy)
    (copy / journal.name).write_bytes(torn)
    with Cluster(copy) as recovered:
        assert recovered.events()[:-1] == acknowledged
        assert recovered.used("vision")["shared"] == {"cpu": 1}
    assert recovered.verify().events == len(acknowledged) + 1


def test_verify_finds_a_charge_that_no_allocation_explains(tmp_path):
    cluster = stopped_cluster(tmp_path)
    charge = {"project": "vision", "job_id": 2, "tier": "private", "amounts": {"cpu": 1000}}
    position = append(cluster.storage, "project:vision", "project.charged.v1", charge)
    with pytest.raises(LogDamaged, match=f"position {position}: the private use of project vision"):
        cluster.verify()


def test_verify_finds_time_going_back(tmp_path):
    cluster = stopped_cluster(tmp_path)
    append(cluster.storage, "log:", "log.writer_started.v1", {"term": 2}, delay=-1)
    with pytest.raises(LogDamaged, match="its time is before"):
        cluster.verify()


def test_a_project_is_rebuilt_from_its_own_stream(tmp_path):
    with closing(Log(stopped_cluster(tmp_path).storage)) as log:
        assert log.aggregate("project:vision").use(Tier.PRIVATE)["cpu"] == 2000


def test_a_second_writer_on_sqlite_is_refused_and_the_first_goes_on(cluster):
    before = cluster.position()
    with pytest.raises(LogInUse, match="Another Tenure server"):
        Cluster(cluster.storage.data).start()
    cluster.project("vision")
    assert cluster.position() == before + 1


def test_an_old_event_is_upcast_through_each_version(tmp_path, monkeypatch):
    cluster = stopped_cluster(tmp_path)
    append(cluster.storage, "node:old", "node.configured.v-1", {"host": "old", "cores": 2})
    upcasters = {
        "node.configured.v-1": lambda data: {"node": data["host"], "cpu": data["cores"] * 1000},
        "node.configured.v0": lambda data: {
            "node": data["node"],
            "before": None,
            "after": {"resources": {"cpu": data["cpu"]}},
        },
    }
    for topic, upcaster in upcasters.items():
        monkeypatch.setitem(UPCASTERS, topic, upcaster)
    with cluster:
        assert cluster.get("/v1/nodes/old")["resources"] == {"cpu": 2}
        assert cluster.events("node.configured")[-1]["data"]["node"] == "old"
    cluster.verify()


def assert_too_new(cluster, words):
    before = execute(cluster.storage, "SELECT count(*) FROM tenure_events")
    for action in (cluster.verify, cluster.start):
        with pytest.raises(LogTooNew, match=f"{words}.*Upgrade"):
            action()
    assert execute(cluster.storage, "SELECT count(*) FROM tenure_events") == before


def test_a_newer_event_is_refused(tmp_path):
    cluster = stopped_cluster(tmp_path)
    append(cluster.storage, "node:new", "node.configured.v99", {})
    assert_too_new(cluster, "node.configured.v99")


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "LOG_FORMAT", LOG_FORMAT + 1)
    with Cluster(tmp_path) as cluster:
        pass
    assert_too_new(cluster, f"its format is {LOG_FORMAT + 1}")


def test_a_newer_schema_is_refused(tmp_path, db):
    cluster = stopped_cluster(tmp_path, db)
    execute(cluster.storage, "UPDATE tenure_schema SET version_num = '9999'")
    assert_too_new(cluster, "its schema is 9999")


def test_the_migrations_build_the_table_that_the_recorder_expects(any_cluster):
    with closing(Log(any_cluster.storage)) as log, log.recorder.engine.connect() as connection:
        assert migrations.revision(connection) == migrations.REVISIONS[-1]
        only_events = {"include_name": lambda name, kind, _: kind != "table" or name == EVENTS.name}
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=only_events), EVENTS.metadata) == []
        )
