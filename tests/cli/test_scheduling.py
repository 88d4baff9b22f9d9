"""Queues, reservations, the scheduler and `why`, on a fake clock that starts at 01:00 in Paris."""

import re

import pytest

from support import blocking_server
from support.calls import ADMIN_TOKEN
from support.cluster import MINUTE
from tenure.api.client import Client

pytestmark = pytest.mark.usefixtures("in_paris")


@pytest.fixture
def client(cluster):
    with Client(cluster.url, ADMIN_TOKEN, retry_for=0) as client:
        client.apply(blocking_server.CLUSTER)
        yield client


@pytest.fixture
def tenure(tenure, monkeypatch):
    monkeypatch.setenv("TENURE_TOKEN", ADMIN_TOKEN)
    return tenure


def test_why_gives_the_estimate_the_limits_the_jobs_ahead_and_the_nodes(tenure, cluster, client):
    for hours in (3, 2, 4):
        tenure(f"submit --gpu 4 --time {hours}h")
    tenure("submit --gpu 4 --time 6h --constraint 'gpu.model = A100'")
    cluster.advance(42 * MINUTE)
    assert tenure("why 4").out.splitlines() == [
        "Job 4 (vision, 4 GPUs for 6h) has waited 42m and should start at 04:00.",
        "  private quota  vision uses 4 of its private quota of 4 GPUs; this needs 4",
        "                 held by job 1 (admin, 4)",
        "  shared pool    has 0 of its 4 GPUs free; this needs 4",
        "                 held by job 2 (admin, 4)",
        "  ahead          1 job is ahead of it",
        "  nodes          2 in all: 1 fails gpu.model = A100, 1 lacks 4 GPUs",
    ]
    tenure("release 1 2")
    assert "after waiting 42m" in tenure("why 4").out
    assert "`tenure story 4` says what it waited for" in tenure("why 4").out
    assert "tenure story" not in tenure("why 1").out
    assert "has waited 10m and should start at 04:00" in tenure("why 4 --at '2027-03-01 01:10'").out


def test_why_shows_the_best_nodes_and_a_reservation_in_local_time(tenure):
    tenure("reservation create fix --nodes gpu-01 --start '2027-03-01 14:00' --duration 1h")
    tenure("submit --hold")
    explained = tenure("why 1").out
    assert '2 in all: 1 is reserved for "fix" from 14:00, 1 has room' in explained
    assert "best nodes  cpu-01 scores" in explained
    tenure("submit --gpu 1")
    assert "`tenure change 2 --time 1h`" in tenure("why 2").out
    assert "is running" in tenure("change 2 --time 1h").out


def test_a_queue_is_made_changed_paused_and_removed(tenure):
    tenure(
        "queue create fast --priority 5 --order wfp --max-size gpu=2,cpu=4"
        " --constraint 'gpu.model = A100' -p vision"
    )
    assert tenure("queue").out.splitlines()[1].split()[:7] == [
        "fast",
        "running",
        "5",
        "wfp",
        "-",
        "1",
        "vision",
    ]
    assert "exists" in tenure("queue create fast", status=1).err
    changed = tenure("queue set fast --unset max-size,project --max-time 1h --json").json
    assert (changed["max_size"], changed["projects"], changed["max_time_limit"]) == ({}, None, 3600)
    assert "gpu.model = A100" in tenure("queue fast").out
    tenure("queue pause fast")
    tenure("submit -q fast")
    assert "queue is paused" in tenure("jobs -q fast").out
    tenure("queue resume fast")
    assert tenure("release 1").out == "Job 1 is completed.\n"
    tenure("queue close fast")
    assert "closed" in tenure("submit -q fast", status=1).err
    tenure("queue remove fast")
    assert "no queue" in tenure("jobs -q fast", status=1).err


def test_disabled_scheduling_shows_in_status(tenure):
    assert tenure("scheduler set --backfill none --half-life 2d --json").json["half_life"] == 2 * 86400
    tenure("scheduler disable")
    assert "Scheduling is disabled" in tenure("status").out
    tenure("scheduler enable")
    assert "disabled" not in tenure("status").out


def test_a_daily_reservation_follows_local_clocks_and_an_occurrence_is_skipped(tenure):
    tenure(
        "reservation create class --nodes 'gpu-[01-01],cpu-01' --start '2027-03-27 09:00'"
        " --end '2027-03-27 11:00' --every day -p vision"
    )
    tenure("reservation defer class 1.1.2")
    coming = tenure("reservation occurrences class --limit 2 --json").json
    # Summer time begins between the two.
    assert [(one["start"], one["state"]) for one in coming] == [
        ("2027-03-27T08:00:00Z", "upcoming"),
        ("2027-03-28T07:00:00Z", "deferred"),
    ]
    assert "every day (Europe/Paris)" in tenure("reservation").out
    assert "next has time for it at 2027-03-27 09:00:00" in tenure("submit --reservation class").out
    assert tenure("reservation release class").out == "Reservation class is released.\n"
    assert tenure("jobs 1 --json").json["end_reason"]["code"] == "reservation_ended"


def test_a_reservation_is_changed_and_its_start_is_read_in_its_zone(tenure):
    booked = tenure(
        "reservation create r --count 1 --start '2027-03-02 09:00' --duration 1h"
        " --every week --zone Asia/Tokyo --json"
    ).json
    assert (booked["start"], booked["repeat"]) == (
        "2027-03-02T00:00:00Z",
        {"every": "week", "zone": "Asia/Tokyo"},
    )
    assert tenure("reservation set r --every day --json").json["repeat"]["zone"] == "Asia/Tokyo"
    changed = tenure("reservation set r --nodes cpu-01 --every never -u dana --json").json
    assert [changed[key] for key in ("nodes", "count", "repeat", "users")] == [
        ["cpu-01"],
        None,
        None,
        ["dana"],
    ]
    assert "is not after the start" in tenure("reservation set r --end '2027-03-01 09:00'", status=1).err
    tenure("reservation create other --nodes cpu-01", status=2)


def test_the_start_that_a_conflict_offers_can_be_booked(tenure, cluster):
    cluster.advance(0.5)
    tenure("submit --gpu 1 --time 2h")
    booking = "reservation create r --nodes gpu-01 --duration 1h --start"
    refusal = tenure(f"{booking} '2027-03-01 02:00'", status=1).err
    assert "held by job 1 at 2027-03-01 02:00:00" in refusal
    offered = re.search(r"fits is (.*?)\.", refusal)[1]
    assert offered == "2027-03-01 03:00:01"
    tenure(f"{booking} '{offered}'")


def test_a_drain_stops_what_still_runs_at_its_deadline(tenure, cluster):
    tenure("submit --gpu 1")
    assert "deadline is 2027-03-01 01:30:00" in tenure("node drain gpu-01 --deadline 30m").out
    cluster.advance(30 * MINUTE)
    assert tenure("jobs 1 --json").json["end_reason"]["code"] == "drained"


def test_quota_shows_ranks_and_loans(tenure, cluster):
    tenure("project set vision --lend")
    tenure("project create speech --share 3")
    tenure("submit -p speech --gpu 6 --preemptible --user carol")
    cluster.advance(MINUTE)
    quota = tenure("quota").out
    assert "can borrow 4 more" in quota
    assert [line.split() for line in quota.splitlines()[-3:]] == [
        ["1", "vision", "-", "1", "25.0%", "0.0%", "-"],
        ["2", "speech", "-", "3", "75.0%", "100.0%", "gpu=0.1"],
        ["2.1", "speech", "carol", "-", "-", "-", "gpu=0.1"],
    ]
    assert tenure("quota speech --json").json["fair_share"]["rank"] == 2
    headings, *rows = (line.split() for line in tenure("pool").out.splitlines()[1:])
    assert (headings[-3:-1], rows[2][-3:-1]) == (["LENT", "BORROWED"], ["4", "4"])


def test_a_file_with_queues_reservations_and_the_scheduler_shows_a_readable_difference(tenure, tmp_path):
    file = tmp_path / "cluster.yaml"
    text = """
scheduler: {half_life: 3d}
queues:
  fast: {constraints: [gpu.model = A100], max_time_limit: 90m}
reservations:
  class: {count: 1, start: 2027-03-02T08:00:00Z, duration: 2h, repeat: week}
"""
    file.write_text(text)
    lines = {line.strip() for line in tenure(f"apply {file}").out.splitlines()}
    assert lines >= {
        "~ scheduler",
        "half_life: 7d -> 3d",
        "constraints: [gpu.model = A100]",
        "start: 2027-03-02 09:00:00",
    }
    assert "already matches" in tenure(f"apply {file}").out
    file.write_text(text.replace("2h", "3h").replace("90m", "90m, projects: []"))
    lines = {line.strip() for line in tenure(f"apply {file}").out.splitlines()}
    assert lines >= {"duration: 2h -> 3h", "projects: all -> []"}
