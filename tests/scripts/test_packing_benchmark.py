"""The packing benchmark follows its method, and its check sees the faults that it is there for."""

import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from tenure.domain.job_spec import Allocation

SCRIPTS = Path(__file__).parents[2] / "scripts"
ALIBABA = Path(__file__).parents[3] / "shared" / "data" / "alibaba"
NODES = "sn,cpu_milli,memory_mib,gpu,model\nn1,8000,8192,2,T4\nn2,8000,8192,2,A10\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


@pytest.fixture
def packing(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return import_module("packing_benchmark")


def run(folder, pods, *arguments):
    (folder / "nodes.csv").write_text(NODES)
    (folder / "pods-default.csv").write_text(PODS + pods)
    command = [sys.executable, SCRIPTS / "packing_benchmark.py", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_reports_the_share_of_gpus_that_was_allocated(tmp_path):
    done = run(tmp_path, "p1,1000,512,1,600,T4|V100\n", "--seeds", "2")
    rows = [line.split()[:2] for line in done.stdout.splitlines()[-2:]]
    assert rows == [["binpack", "30.00%"], ["least-fragmentation", "30.00%"]]


def test_a_list_that_could_never_fill_the_gpus_is_refused(tmp_path):
    done = run(tmp_path, "p1,1000,512,0,0,\n")
    assert (done.returncode, done.stderr) == (1, "No pod in pods-default.csv asks for a GPU.\n")


@pytest.mark.parametrize("listed", [20, 200])
def test_demand_is_brought_to_130_percent_with_every_pod_before_any_copy(packing, listed):
    pods = [packing.Pod(f"p{number}", 1, 1, 1, 1000, ()) for number in range(listed)]
    arrived = list(packing.arrivals(pods, [packing.Node("n1", 1, 1, 100, "T4")], seed=1))
    assert len(arrived) == 130
    assert set(Counter(arrived[:listed]).values()) == {1}
    assert arrived[:20] != pods[:20]


@pytest.mark.parametrize(
    ("change", "devices", "fault"),
    [
        ({}, (1,), None),
        ({}, (0,), "GPU 0 of n1 is over-committed"),
        ({}, (2,), "GPU 2 of n1 is over-committed"),
        ({}, (), "p1 has the wrong number of GPUs"),
        ({"cpu_milli": 1001}, (1,), "CPU of n1 is over-committed"),
        ({"memory_mib": 513}, (1,), "memory of n1 is over-committed"),
        ({"models": ("A10",)}, (1,), "p1 has the wrong model of GPU"),
    ],
)
def test_the_check_sees_each_wrong_allocation(packing, change, devices, fault):
    pod = packing.Pod("p1", 1000, 512, 1, 600, ())
    placed = [(pod, Allocation("n1", (0,))), (pod._replace(**change), Allocation("n1", devices))]
    found = list(packing.faults([packing.Node("n1", 2000, 1024, 2, "T4")], placed))
    assert found == ([fault] if fault else [])


@pytest.mark.skipif(not ALIBABA.exists(), reason="the Alibaba trace is not here")
def test_least_fragmentation_allocates_more_of_a_real_cluster_than_binpack(packing):
    nodes = packing.read_nodes(ALIBABA / "nodes.csv")[::8]
    pods = packing.read_pods(ALIBABA / "pods-default.csv")
    binpack, least = (
        packing.pack(nodes, pods, policy, 0).allocated_percent
        for policy in ("binpack", "least-fragmentation")
    )
    assert least > max(binpack + 1, 95)
