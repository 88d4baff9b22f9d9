"""The crash run passes on a small trace, and its checks see the faults that they are there for."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def checks(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return import_module("crash_checks")


def job(number, tier="private", device=0, name=None):
    allocation = SimpleNamespace(node="n1", gpus=[SimpleNamespace(index=device)])
    fields = {"state": "running", "project": "vision", "tier": tier, "allocations": [allocation]}
    return SimpleNamespace(id=number, name=name or f"p{number}", **fields)


def books(checks, *jobs, cpu_milli=1000):
    pods = [checks.Pod(job.name, cpu_milli, 1, 1, 600, ()) for job in jobs]
    return checks.Books([checks.Node("n1", 4000, 1024, 2, "T4")], pods, jobs)


def test_a_small_trace_survives_the_kill(tmp_path, db):
    nodes = [f"n{index},64000,262144,8,{('T4', 'G2', 'P100')[index % 3]}" for index in range(30)]
    shapes = ["1,500,", "1,1000,T4|G2", "2,1000,", "0,0,", "1,250,"]
    pods = [f"p{index},2000,4096,{shapes[index % 5]}" for index in range(600)]
    (tmp_path / "nodes.csv").write_text("\n".join(["sn,cpu_milli,memory_mib,gpu,model", *nodes]))
    (tmp_path / "pods-default.csv").write_text(
        "\n".join(["name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec", *pods])
    )
    command = [sys.executable, SCRIPTS / "crash_run.py", tmp_path, *(["--db", db] if db else [])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "it fails at position" in done.stdout


def test_an_overfull_device_or_node_is_seen(checks):
    assert not list(books(checks, job(1), job(2, device=1)).node_faults())
    assert list(books(checks, job(1), job(2)).node_faults()) == ["device 0 of node n1 holds 1200 thousandths"]
    assert list(books(checks, job(1, device=2)).node_faults()) == [
        "device 2 of node n1 holds 600 thousandths"
    ]
    assert list(books(checks, job(1), cpu_milli=4001).node_faults()) == [
        "node n1 holds 4,001 of cpu, above 4,000"
    ]


@pytest.mark.parametrize(
    ("tier", "private", "shared_limit", "culprit"),
    [
        ("private", {"gpu": 500}, {}, "the private quota"),
        ("private", {"gpu:A100": 1000}, {}, "the private quota"),
        ("shared", {"gpu": 1000}, {"gpu": 500}, "the shared limit"),
        ("shared", {"gpu": 1500}, {}, "the shared pool"),
    ],
)
def test_an_overdrawn_limit_is_seen(checks, tier, private, shared_limit, culprit):
    (fault,) = books(checks, job(1, tier)).quota_faults({"vision": checks.Team(private, shared_limit)})
    assert fault.startswith(culprit)


def test_a_lost_doubled_or_moved_job_is_seen(checks):
    def faults(*jobs):
        return " ".join(checks.history_faults([job(1)], jobs))

    assert faults(job(1)) == ""
    assert "was lost" in faults()
    assert "was doubled" in faults(job(1), job(2, name="p1"))
    assert "was granted" in faults(job(1, device=1))
