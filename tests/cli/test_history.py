"""The commands that read history."""

import json
import os
import subprocess
import sys
from datetime import datetime, time, timedelta
from pathlib import Path

import pytest

from tenure.api.client import JobBody
from tenure.cli.values import read_time
from tenure.domain.errors import Invalid


@pytest.fixture
def job(client):
    return client.jobs.submit(JobBody(project="vision", resources={"gpu": 2}, user="ada"))


def test_story_finds_its_subject_by_any_spelling(tenure, job):
    tenure("release 1 --reason 'done\x1b[2J'")
    told = tenure("story 1").out
    assert "It started on gpu-01 in the private tier. [the scheduler, in a scheduling pass]" in told
    assert "\x1b" not in told
    assert tenure("story job 1").out == tenure("story job:1").out == told
    assert "Job 1 (vision, ada) ended as completed." in tenure("story gpu-01").out
    assert "no node, project or reservation 'gpu-02'" in tenure("story gpu-02", 1).err
    tenure("project create gpu-01")
    assert "More than one" in tenure("story gpu-01", 2).err
    assert "Did you mean" in tenure("story nodes gpu-01", 2).err


def test_diff_and_events_show_what_changed(tenure, client, job):
    before = client.status().position
    tenure("release 1")
    shown = tenure(f"diff {before}").out
    assert "~ job 1 (vision, ada): running on gpu-01 -> completed" in shown
    assert "used.private.gpu: 2 -> none" in shown
    assert "Nothing differs." in tenure("diff now now").out
    assert "T1" in tenure("diff yesterdy", 1).err
    found = tenure("events --node gpu-01 --type job --since '1h ago' --json").json
    assert [event["type"] for event in found] == ["job.started", "job.ended"]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("usage --project visoin", "vision"),
        ("usage --queue defualt", "default"),
        ("usage --node gpu-1", "gpu-01"),
        ("events --project visoin", "vision"),
        ("events --node gpu-1", "gpu-01"),
    ],
)
def test_a_misspelt_filter_is_not_taken_for_an_empty_history(tenure, line, meant):
    assert f"Did you mean '{meant}'?" in tenure(line, 1).err


def test_a_removed_project_keeps_its_history_and_an_idle_one_has_none(tenure):
    tenure("project create old --gpu 1")
    tenure("adopt vm --project old --node gpu-01 --gpu 1 --started 2020-02-01")
    tenure("release 1")
    tenure("project remove old")
    assert "GPU-HOURS" in tenure("usage --project old").out
    assert "job.ended" in tenure("events --project old").out
    assert tenure("usage --project vision --month 2099-01").out == "Nothing was used.\n"


def test_a_day_can_be_named_from_today(in_paris):
    today = datetime.now().astimezone().date()
    for text, days, clock in (
        ("Yesterday 14:05", -1, time(14, 5)),
        ("today", 0, time()),
        ("tomorrow 09:00", 1, time(9)),
    ):
        assert read_time(text, "--at") == datetime.combine(today + timedelta(days), clock).astimezone()
    with pytest.raises(Invalid, match="'yesterday noon' is not a time"):
        read_time("yesterday noon", "--at")


def test_usage_is_in_the_local_zone_and_priced_by_rates_from_a_file(tenure, client, in_paris, tmp_path):
    file = tmp_path / "rates.yaml"
    file.write_text("rates:\n  base:\n    start: 2020-01-01T00:00:00Z\n    private: {gpu:A100: 1.5}\n")
    tenure(f"apply {file}")
    tenure("rate set later --start 2020-03-02 --private gpu=2")
    assert "gpu:A100=1.50" in tenure("rate").out
    tenure("adopt vm --project vision --node gpu-01 --gpu 1 --started 2020-02-01")
    lines = tenure("usage --month 2020-03 --by project,model").out.splitlines()
    assert lines[0] == "From 2020-03-01 00:00 to 2020-04-01 00:00, Europe/Paris"
    assert lines[2].split() == ["vision", "A100", "743.00", f"{24 * 1.5 + 719 * 2:,.2f}"]
    assert tenure("usage --month 2020-02 --csv").out.splitlines() == [
        "kind,project,reservation,gpu_hours,cost",
        "jobs,vision,,696,1044",
    ]
    assert "not a month" in tenure("usage --month march", 1).err


def test_events_can_be_followed(tenure, client, job):
    command = [Path(sys.executable).with_name("tenure"), "events", "-f", "--type", "job", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ) as following:
        try:
            types = [json.loads(following.stdout.readline())["type"] for _ in range(2)]
            client.jobs.release(job.id)
            types.append(json.loads(following.stdout.readline())["type"])
        finally:
            following.terminate()
    assert types == ["job.submitted", "job.started", "job.ended"]
