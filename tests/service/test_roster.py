"""A rented instance is told of every server, so that its agent can fail over."""

import psycopg
import pytest

from support.cluster import Cluster
from support.paper_cloud import PaperCloud
from support.server_process import eventually
from tenure.api.client import Client
from tenure.service import roster

PROVIDER = {"driver": "local", "types": {"small": {"resources": {"cpu": 2}, "price": 1}}}


def rent(cluster, cloud, **settings):
    """The environment that a new instance's agent gets."""
    cluster.project("lab")
    cluster.patch("/v1/queues/default", {"cloud": True})
    cluster.put("/v1/providers/rented", PROVIDER | settings)
    cluster.submit("lab", cpu=2)
    return eventually(lambda: cloud.launches.get("rented@1")).agent_environment


def test_an_instance_finds_the_next_leader_and_is_not_sent_to_a_server_long_gone(
    tmp_path, postgresql, monkeypatch
):
    def note_roll(self):
        others = call_roll(self)
        rolls.append((self._own_url, others))
        return others

    db, cloud, rolls, call_roll = postgresql.new_database(), PaperCloud(), [], roster.Roster._call_roll
    monkeypatch.setattr(roster, "_CALL_SECONDS", 0.02)
    monkeypatch.setattr(roster.Roster, "_call_roll", note_roll)
    with (
        Cluster(tmp_path / "leader", db, load_driver=cloud.load) as leader,
        Cluster(tmp_path / "standby", db, load_driver=cloud.load) as standby,
    ):
        eventually(lambda: rolls)
        with psycopg.connect(db) as connection:
            connection.execute("INSERT INTO tenure_servers VALUES ('gone', now() - interval '6 minutes')")
        rolls.clear()
        eventually(lambda: rolls.count((leader.url, [standby.url])) > 1)
        given = rent(leader, cloud)
        assert given["TENURE_URL"] == f"{leader.url},{standby.url}"
        leader.stop()
        with Client(given["TENURE_URL"], given["TENURE_TOKEN"]) as client:
            assert client.me().user == "rented@1"


def test_a_providers_own_list_of_servers_is_used_as_it_is(tmp_path):
    cloud = PaperCloud()
    with Cluster(tmp_path, load_driver=cloud.load) as cluster:
        given = rent(cluster, cloud, join_url="https://a.example:7460, https://b.example")
    assert given["TENURE_URL"] == "https://a.example:7460,https://b.example"


@pytest.mark.parametrize("second", ["", "ftp://b.example", "https://ada:secret@b.example"])
def test_each_url_of_a_list_is_checked(cluster, second):
    body = PROVIDER | {"join_url": f"https://a.example,{second}"}
    assert cluster.put("/v1/providers/rented", body, status=422)["field"] == "join_url"
