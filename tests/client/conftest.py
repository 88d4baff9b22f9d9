import pytest

from support.blocking_server import small_cluster


@pytest.fixture
def client(tmp_path):
    with small_cluster(tmp_path / "data") as client:
        yield client
