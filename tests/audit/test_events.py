"""Searching and following events, and the tables behind both."""

import json
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from itertools import islice, product
from urllib.parse import urlencode, urlsplit

import pytest
import sqlalchemy as sql

from support.calls import ADMIN_TOKEN
from support.cluster import HOUR, at
from tenure.api.client import Client, Unauthenticated
from tenure.projections import event_index, span_tables
from tenure.projections.audit_tables import EVENTS, OPEN_SPANS
from tenure.service.audit_check import audit_differences


def busy(cluster):
    cluster.node("n1", cpu=2)
    cluster.node("n2", cpu=2)
    cluster.project("vision", members=["ada"])
    cluster.project("speech")
    ada = cluster.token("ada")
    for _ in range(3):
        cluster.advance(10)
        cluster.submit("vision", cpu=2, token=ada, time_limit=15)
        cluster.submit("speech", cpu=2, user="alan", time_limit=5)
    return cluster


class Follower:
    def __init__(self, cluster, query="", token=ADMIN_TOKEN, **headers):
        self._connection = HTTPConnection(urlsplit(cluster.url).netloc, timeout=30)
        headers |= {"Authorization": f"Bearer {token}", "Accept": "text/event-stream"}
        self._connection.request("GET", f"/v1/events?{query}", headers=headers)
        self.response = self._connection.getresponse()

    def __iter__(self):
        return (json.loads(line[5:]) for line in self.response if line.startswith(b"data:"))

    def close(self):
        self._connection.close()


def test_a_search_finds_what_reading_every_event_would(any_cluster, monkeypatch):
    monkeypatch.setattr(event_index, "_FIRST_WINDOW", 3)
    cluster = busy(any_cluster)
    jobs, events = {job["id"]: job for job in cluster.items("/v1/jobs")}, cluster.events()
    nodes = {
        event["data"]["job_id"]: event["data"]["allocations"][0]["node"]
        for event in cluster.events("job.started")
    }

    def job_of(event):
        return jobs.get(event["data"].get("job_id"), event["data"])

    tests = {
        ("project", "vision"): lambda event: job_of(event).get("project") == "vision",
        ("user", "ada"): lambda event: job_of(event).get("user") == "ada",
        ("actor", "scheduler"): lambda event: event["actor"]["kind"] == "scheduler",
        ("actor", "ada"): lambda event: event["actor"]["user"] == "ada",
        ("job", 3): lambda event: event["data"].get("job_id") == 3,
        ("type", "job.ended,project"): lambda event: event["type"].startswith(("job.ended", "project.")),
        ("since", at(20)): lambda event: event["time"] >= at(20),
        ("until", at(20)): lambda event: event["time"] < at(20),
        ("node", "n1"): lambda event: (
            event["stream"] == "node:n1"
            or (event["type"] in ("job.started", "job.ended") and nodes[event["data"]["job_id"]] == "n1")
        ),
    }
    for first, second in product(tests, repeat=2):
        if first == second or (first[0] < second[0] and {first[0], second[0]} != {"since", "until"}):
            expected = [event for event in events if tests[first](event) and tests[second](event)]
            assert cluster.items(f"/v1/events?{urlencode(dict([first, second]))}") == expected, (
                first,
                second,
            )
            assert expected or first != second
    pages = [cluster.get("/v1/events?user=ada&node=n1&order=desc&limit=2")]
    while pages[-1]["next"]:
        pages.append(cluster.get(f"/v1/events?user=ada&node=n1&order=desc&limit=2&after={pages[-1]['next']}"))
    assert [event for page in pages for event in page["items"]] == cluster.items(
        "/v1/events?user=ada&node=n1"
    )[::-1]
    assert "'job.started'" in cluster.get("/v1/events?type=job.stated", status=422)["detail"]


def test_the_tables_do_not_depend_on_the_readers_steps_and_a_wrong_row_is_found(monkeypatch, any_cluster):
    monkeypatch.setattr(span_tables, "_SPANS_IN_A_BLOCK", 2)
    any_cluster.snapshot_every = 1
    any_cluster.stop_reader()
    cluster = busy(any_cluster)
    cluster.catch_up()
    assert audit_differences(cluster.storage) == []
    assert cluster.get("/v1/usage")["hours"] == {"cpu": 2 * (15 + 5 + 10 + 5) / HOUR}
    engine = cluster.storage.audit_engine()
    with engine.begin() as connection:
        connection.execute(sql.update(EVENTS).where(EVENTS.c.position == 1).values(job=7))
        connection.execute(sql.delete(OPEN_SPANS))
    assert [fault.split()[0] for fault in audit_differences(cluster.storage)] == [
        EVENTS.name,
        OPEN_SPANS.name,
    ]
    with engine.begin() as connection:
        OPEN_SPANS.drop(connection)
    engine.dispose()
    cluster.restart()
    cluster.catch_up()
    assert audit_differences(cluster.storage) == []


def test_following_resumes_after_the_last_id_with_no_gap_or_repeat(cluster):
    busy(cluster)
    with closing(Follower(cluster, "after=0&type=job")) as follower:
        seen = list(islice(follower, 3))
    cluster.restart()
    with closing(
        Follower(cluster, "after=0&type=job", **{"Last-Event-ID": seen[-1]["position"]})
    ) as follower:
        cluster.advance(HOUR)
        expected = cluster.items("/v1/events?type=job")
        assert seen + list(islice(follower, len(expected) - 3)) == expected
    with closing(Follower(cluster, **{"Last-Event-ID": 10**6})) as follower:
        assert follower.response.status == 422


def test_following_begins_at_the_present_and_ends_on_revocation_expiry_and_shutdown(cluster):
    tokens = [cluster.token("ada"), cluster.token("alan", expires_in="1h"), ADMIN_TOKEN]
    followers = [Follower(cluster, token=token) for token in tokens]
    cluster.project("vision")
    assert {next(iter(follower))["stream"] for follower in followers} == {"project:vision"}
    cluster.delete("/v1/tokens/2")
    cluster.project("speech")
    assert list(followers[0]) == []
    cluster.advance(HOUR)
    cluster.project("ranking")
    assert "project:ranking" not in [event["stream"] for event in followers[1]]
    cluster.stop()
    assert len(list(followers[2])) <= 3
    for follower in followers:
        follower.close()


def test_a_follower_that_takes_nothing_holds_up_neither_others_nor_the_shutdown(cluster):
    attributes = {f"key-{number}": "x" * 4000 for number in range(200)}
    for number in range(10):
        cluster.node(f"n{number}", cpu=1, attributes=attributes)
    with closing(Follower(cluster, "after=0")) as stalled, closing(Follower(cluster)) as other:
        cluster.project("vision")
        assert next(iter(other))["stream"] == "project:vision"
        cluster.stop()
        with pytest.raises((ConnectionError, IncompleteRead)):
            stalled.response.read()


def test_the_client_follows_until_its_token_is_revoked(cluster):
    with Client(cluster.url, cluster.token("ada")) as client:
        events = client.events.follow(after=0, type="project")
        cluster.project("vision")
        assert next(events).stream == "project:vision"
        cluster.delete("/v1/tokens/2")
        with pytest.raises(Unauthenticated):
            next(events)


def test_a_member_learns_of_no_foreign_command_or_token_from_history(cluster):
    cluster.node("n1", cpu=1)
    cluster.project("vision")
    cluster.token("edsger")
    token = cluster.token("ada")
    cluster.submit("vision", cpu=1, command=["echo", "hunter2"])
    paths = ["events?job=1", "events?type=token", "jobs/1/story", "projects/vision/story", "diff"]
    shown = str([cluster.get(f"/v1/{path}", token=token) for path in paths])
    with closing(Follower(cluster, "after=0", token)) as follower:
        shown += str(list(islice(follower, cluster.position())))
    assert not [secret for secret in ("hunter2", "edsger", "digest") if secret in shown]
    assert [len(cluster.items("/v1/events?user=edsger", token=one)) for one in (token, ADMIN_TOKEN)] == [0, 1]
