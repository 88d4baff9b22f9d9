"""`tenure export`, `import` and `backup`."""

import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from support.cluster import Cluster
from support.commands import output_of
from support.logs import place_of, rows_of
from support.scripted_agent import ScriptedAgent
from support.tampering import execute
from tenure.cli.main import main
from tenure.service.side_tables import Chunk, SideTables
from tenure.service.storage import Storage

NAME = 'é "quoted" \u2028 </script> 😀'


def fill(cluster):
    """A command that has printed, and one that waits with an environment."""
    agent = ScriptedAgent(cluster, "a", cpu=1)
    cluster.project("lab")
    first = cluster.submit("lab", cpu=1, command=["train"], name="é 😀", labels={"note": NAME})
    agent.start_all()
    agent.print(first, b"epoch 1\n")
    return first, cluster.submit("lab", cpu=1, command=["test"], environment={"KEY": "a-secret"})


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("data")) as cluster:
        fill(cluster)
    return cluster.storage


@pytest.fixture(scope="module")
def exported(source, tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "log.jsonl"
    with pytest.raises(SystemExit):
        main(["export", str(file), "--data", str(source.data)])
    return file


def test_a_log_moves_to_either_database_and_back_byte_for_byte(tenure, source, exported, tmp_path, db):
    target = Storage.locate(tmp_path / "new", db)
    assert "1 live command will fail" in tenure("import", exported, *place_of(target)).err
    assert rows_of(target) == rows_of(source)
    assert tenure("export", *place_of(target)).out.encode() == exported.read_bytes()
    assert b"a-secret" not in exported.read_bytes()
    assert "already has" in tenure("import", exported, *place_of(target), status=1).err
    with Cluster(target.data, db) as cluster:
        assert cluster.job(1)["labels"] == {"note": NAME}
        cluster.project("more")
    tenure("verify", "--decisions", *place_of(target))


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n",
        lambda text: "\n".join(json.dumps(json.loads(line)) for line in text.splitlines()).encode(),
    ],
    ids=["compressed", "saved on Windows", "written again by a tool"],
)
def test_an_export_is_read_as_people_keep_it(tenure, source, exported, tmp_path, save):
    (file := tmp_path / "kept").write_bytes(save(exported.read_bytes()))
    tenure("import", file, "--data", tmp_path / "new")
    assert rows_of(Storage.locate(tmp_path / "new")) == rows_of(source)


def test_an_export_can_be_compressed_or_piped(tenure, source, exported, tmp_path, monkeypatch):
    tenure("export", file := tmp_path / "log.jsonl.gz", "--data", source.data)
    assert gzip.decompress(file.read_bytes()) == exported.read_bytes()
    assert file.stat().st_mode & 0o077 == 0
    assert "already there" in tenure("export", file, "--data", source.data, status=1).err
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(exported.read_bytes())))
    tenure("import", "-", "--data", tmp_path / "new")
    assert rows_of(Storage.locate(tmp_path / "new")) == rows_of(source)


DAMAGE = {
    "does not match its hash": lambda lines: [line.replace(b'"train"', b'"trains"') for line in lines],
    "position 4: the event is missing": lambda lines: lines[:3] + lines[4:],
    "position 1: the event is missing": lambda lines: lines[1:],
    "was cut short": lambda lines: lines[:-1],
    "line 3: this is not an event": lambda lines: [*lines[:2], lines[2][:40]],
    "holds no events": lambda lines: [],
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_export_is_refused_and_leaves_nothing(tenure, exported, tmp_path, words):
    (file := tmp_path / "bad").write_bytes(b"".join(DAMAGE[words](exported.read_bytes().splitlines(True))))
    assert words in tenure("import", file, "--data", tmp_path / "new" / "data", status=1).err
    assert list(tmp_path.iterdir()) == [file]


def test_a_failed_import_can_be_tried_again(tenure, source, exported, tmp_path, db, monkeypatch):
    monkeypatch.setattr("tenure.service.transfer._ROWS_IN_A_BATCH", 2)
    (file := tmp_path / "bad").write_bytes(exported.read_bytes()[:-10])
    target = Storage.locate(tmp_path / "new", db)
    tenure("import", file, *place_of(target), status=1)
    tenure("import", exported, *place_of(target))
    assert rows_of(target) == rows_of(source)


def test_a_damaged_log_gives_no_export_and_no_backup(tenure, exported, tmp_path):
    tenure("import", exported, "--data", data := tmp_path / "data")
    execute(Storage.locate(data), "UPDATE tenure_events SET version = 99 WHERE position = 5")
    for command in ("export", "backup"):
        assert "position 5" in tenure(command, tmp_path / "copy", "--data", data, status=1).err
        assert list(tmp_path.iterdir()) == [data]


def test_a_backup_of_a_busy_server_is_restored_with_environments_and_output(
    tenure, any_cluster, tmp_path, db, request
):
    def keep_writing():
        while not is_done.is_set():
            any_cluster.release(any_cluster.submit("lab", cpu=1))

    printed, waiting = fill(any_cluster)
    is_done, backup, before = Event(), tmp_path / "backup", any_cluster.position()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            copied = json.loads(tenure("backup", backup, "--json", *place_of(any_cluster.storage)).out)
        finally:
            is_done.set()
        writing.result()
    assert copied["events"] >= before
    assert rows_of(Storage.locate(backup)) == rows_of(any_cluster.storage)[: copied["events"]]
    assert "already there" in tenure("backup", backup, *place_of(any_cluster.storage), status=1).err
    new_db = db and request.getfixturevalue("postgresql").new_database()
    tenure("import", backup, *place_of(target := Storage.locate(tmp_path / "restored", new_db)))
    tenure("verify", "--head", copied["head_hash"], *place_of(target))
    with Cluster(target.data, new_db) as restored:
        assert output_of(restored, printed) == b"epoch 1\n"
        assert restored.get(f"/v1/jobs/{waiting['id']}/environment")["environment"] == {"KEY": "a-secret"}


def test_a_backup_leaves_out_the_output_of_jobs_that_came_after_its_head(tenure, cluster, tmp_path):
    fill(cluster)
    tables = SideTables(cluster.storage.side_engine())
    tables.add_output([Chunk(3, 1, 0, "stdout", 0, b"too new")], 100, 1 << 55)
    tenure("backup", tmp_path / "backup", "--data", cluster.storage.data)
    copy = SideTables(Storage.locate(tmp_path / "backup").side_engine())
    assert (tables.jobs_with_output(1 << 60), copy.jobs_with_output(1 << 60)) == ([1, 3], [1])
    for opened in (tables, copy):
        opened.engine.dispose()
