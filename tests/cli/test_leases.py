"""Taking, following and giving back leases."""

import sys
from datetime import UTC, datetime, timedelta

import pytest

from tenure.cli.output import print_table


def test_a_lease_is_granted_listed_and_released(tenure):
    granted = tenure("allocate --gpu A100:2 --memory 8g --time 01:30:00 --name demo --label team=a")
    assert "Job 1 granted" in granted.out
    assert "gpu-01  memory=8GiB gpu=2  devices 0,1" in granted.out
    assert tenure("jobs").out.splitlines()[1].split()[:5] == ["1", "running", "vision", "admin", "demo"]
    assert "1h30m" in tenure("jobs 1").out
    assert tenure("release 1").out == "Job 1 is completed.\n"
    assert tenure("jobs --json").json == []
    assert [job["id"] for job in tenure("jobs --all --label team=a --json").json] == [1]


def test_one_cpu_is_asked_for_if_nothing_is_named(tenure):
    assert tenure("allocate --json").json["resources"] == {"cpu": 1}


def test_among_several_projects_one_must_be_named_unless_there_is_a_default(tenure):
    tenure("project create speech")
    assert "Name a project with --project" in tenure("allocate", status=1).err
    tenure("project create default")
    assert tenure("allocate --json").json["project"] == "default"


def test_nodes_means_distinct_hosts_and_constraints_choose_them(tenure):
    gang = tenure("allocate --nodes 2 --cpu 1 --json").json
    assert {held["node"] for held in gang["allocations"]} == {"gpu-01", "cpu-01"}
    chosen = tenure("allocate --constraint 'gpu.model = A100' --json").json
    assert chosen["allocations"][0]["node"] == "gpu-01"


def test_busy_exits_with_three_and_impossible_with_one(tenure):
    tenure("pool disable")
    assert "disabled" in tenure("allocate --gpu 1 --tier shared", status=3).err
    assert "not granted in time" in tenure("allocate --gpu 1 --tier shared --wait 50ms", status=3).err
    assert "64" in tenure("allocate --gpu 64 --wait", status=1).err
    assert tenure("jobs --json").json == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--memory 8", "--memory: '8' has no unit"),
        ("--time 90", "--time: '90' has no unit"),
        ("--wait 5", "--wait: '5' has no unit"),
        ("--wait -5s", "--wait: '-5s' is not a duration"),
        ("--cpu nan", "--cpu: 'nan' is not an amount"),
        ("--gpu=-1", "is negative"),
        ("--cpu 1 --resource cpu=2", "a second time"),
        ("--resource gpus=1", "Did you mean 'gpu'?"),
        ("--label team", "NAME=VALUE"),
        ("--project visoin", "Did you mean 'vision'?"),
        ("--constraint nonsense", "--constraint"),
        ("--name \udcff", "not valid"),
    ],
)
def test_a_bad_value_is_named_and_writes_nothing(tenure, client, options, words):
    before = client.status().position
    assert words in tenure(f"allocate {options}", status=1).err
    assert client.status().position == before


def test_wrong_usage_exits_with_two(tenure):
    assert "jobs" in tenure("jbos", status=2).err
    assert "drain" in tenure("node drian gpu-01", status=2).err
    tenure("allocate --count 2 --nodes 2", status=2)


def test_a_refusal_of_one_job_does_not_stop_the_others(tenure):
    tenure("allocate --ttl 1h")
    assert tenure("renew 1").out == "Job 1 is renewed for 1h.\n"
    result = tenure("cancel 99 1", status=1)
    assert "99" in result.err
    assert result.out == "Job 1 is cancelled.\n"


def test_running_work_is_adopted_on_its_devices(tenure):
    job = tenure("adopt slurm-7 --node gpu-01 --gpu-index 5,6 --started '2h ago' --json").json
    assert [gpu["index"] for gpu in job["allocations"][0]["gpus"]] == [5, 6]
    assert datetime.now(UTC) - datetime.fromisoformat(job["started_at"]) >= timedelta(hours=2)


def test_the_past_is_read_by_position_or_by_time(tenure, client):
    tenure("allocate")
    position, moment = client.status().position, datetime.now()
    tenure("release 1")
    for when in (position, moment, moment.astimezone(UTC).isoformat()):
        assert "running" in tenure(f"jobs --at '{when}'").out
    assert tenure("jobs 1 --at now --json").json["state"] == "completed"
    assert "is not a time" in tenure("jobs --at teatime", status=1).err


@pytest.mark.parametrize("on_a_terminal", [False, True])
def test_a_name_stays_text(tenure, monkeypatch, on_a_terminal):
    name = "[red]a[/b]\x1b[2J\x9b\n:smile:"
    assert tenure(f"allocate --name '{name}' --json").json["name"] == name
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: on_a_terminal)
    for command in ("jobs", "jobs 1"):
        assert r"[red]a[/b]\x1b[2J\x9b\n:smile:" in tenure(command).out
    assert "\x9b" not in tenure("jobs --json").out + tenure("events").out


def test_a_pipe_gets_whole_rows(tenure, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    tenure(f"allocate --name {'n' * 200}")
    _, row = tenure("jobs").out.splitlines()
    assert "n" * 200 in row


def test_a_terminal_gets_aligned_columns_with_only_the_last_wrapped(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    rows = [["視覚x", "held", "waits for the evicted jobs on gpu-01 to stop"], ["a", "running", None]]
    print_table(["NAME", "STATE", "REASON"], rows, "")
    assert capsys.readouterr().out.splitlines() == [
        "NAME   STATE    REASON",
        "視覚x  held     waits for the evicted",
        "                jobs on gpu-01 to stop",
        "a      running  -",
    ]
    monkeypatch.delenv("NO_COLOR")
    monkeypatch.setenv("TERM", "xterm")
    print_table(["NAME", "STATE", "REASON"], rows, "")
    assert "a      \x1b[32mrunning\x1b[0m  -" in capsys.readouterr().out
