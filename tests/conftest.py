import os

import pytest

from support.cluster import Cluster
from support.postgresql import find_programs, private_postgresql


@pytest.fixture(autouse=True)
def no_pass_fails(caplog):
    """The writer survives a fault in a pass, but a test must not. One that plants it clears the log."""
    yield
    assert not [
        one.exc_text for one in caplog.get_records("call") if one.name == "tenure.service.pass_faults"
    ]


@pytest.fixture
def cluster(tmp_path):
    """An empty cluster on SQLite. Whatever the test does, the log that it leaves must verify."""
    with Cluster(tmp_path / "data") as cluster:
        yield cluster
    # Folding the audit tables afresh would add 50 ms to every test.
    cluster.verify(audit_tables=False)


@pytest.fixture(scope="session")
def postgresql():
    programs = find_programs()
    if programs is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL is not installed: there is no initdb in /usr/lib/postgresql or on the PATH")
    with private_postgresql(programs) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request):
    """What `--db` takes, for an empty database of each kind."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def any_cluster(tmp_path, db):
    """Like `cluster`, on each database in turn."""
    with Cluster(tmp_path / "data", db) as cluster:
        yield cluster
    cluster.verify()
