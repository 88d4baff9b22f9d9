"""The benchmark runs at a tiny size, and its checks and verdicts can fail."""

import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOMAD = os.environ.get("BENCHMARK_NOMAD")


@pytest.fixture
def part(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return lambda name: import_module(f"benchmarking.{name}")


def benchmark(*words):
    command = [sys.executable, ROOT / "scripts/benchmark.py", "--scale", "0.002", "--runs", "1", *words]
    return subprocess.run(command, capture_output=True, text=True)


def figures_of(folder, *words):
    done = benchmark("--json", folder / "figures.json", *words)
    assert done.returncode == 0, done.stderr
    figures = json.loads((folder / "figures.json").read_text())["figures"]
    assert all(f"| {one['figure']} |" in done.stdout for one in figures)
    return figures


@pytest.mark.parametrize(
    ("workload", "system", "rows"), [("history", "sqlite", 1), ("plan-wide", "delayed", 6)]
)
def test_a_workload_passes_its_checks_and_gives_its_figures(tmp_path, workload, system, rows):
    figures = figures_of(tmp_path, workload, "--on", system)
    assert [[*one["medians"]] for one in figures] == [[system]] * rows


@pytest.mark.skipif(not NOMAD, reason="BENCHMARK_NOMAD does not name Nomad's program")
def test_nomad_does_the_same_work(tmp_path):
    placed, *_ = figures_of(tmp_path, "place", "--nomad", NOMAD)
    assert placed["ratios"] == {"sqlite": placed["medians"]["sqlite"] / placed["medians"]["nomad"]}


def test_work_that_fails_gives_no_figure(tmp_path):
    (trace := tmp_path / "empty.swf").touch()
    done = benchmark("simulate", "--trace", trace)
    assert done.returncode == 1
    assert "FAILED: simulate on sqlite" in done.stdout
    assert "/s" not in done.stdout.partition("FAILED")[0]


@pytest.mark.parametrize(
    ("allocations", "words"),
    [
        ([("n1", 1, 1)], "allocations: found 1, not 2"),
        ([("n1", 32, 1), ("n1", 1, 1)], "over-committed"),
        ([("n1", 1, 128), ("n1", 1, 1)], "over-committed"),
    ],
)
def test_missing_or_over_committed_allocations_fail_the_check(part, allocations, words):
    checks = part("checks")
    checks.check_allocations([("n1", 32, 128), ("n2", 32, 128)], 2)
    with pytest.raises(checks.NotDone, match=words):
        checks.check_allocations(allocations, 2)


@pytest.mark.parametrize(
    ("unit", "target", "ours", "nomads", "scale", "ending"),
    [
        ("/s", {"lead": 15}, [1, 3000, 9000], [200], 1, "| 3,000/s (15.00x) | 200/s | 15x | met |"),
        ("/s", {"lead": 15}, [2000], [200], 1, "| 15x | missed |"),
        ("ms", {"lead": 3}, [2], [5], 1, "| 2 ms (2.50x) | 5 ms | 3x | missed |"),
        ("ms", {"lead": 3}, [2], [], 1, "| 2 ms | 3x |  |"),
        ("/s", {"bound": 6000}, [5000], [], 1, "| at least 6,000/s | missed |"),
        ("s", {"bound": 2}, [1], [], 1, "| at most 2 s | met |"),
        ("s", {"bound": 2}, [1], [], 0.1, "| at most 2 s |  |"),
    ],
)
def test_a_target_is_judged_on_medians_at_full_size(part, unit, target, ours, nomads, scale, ending):
    figures, trials = part("figures"), part("trial")
    settings, figure = trials.Settings(scale, 1, [], None, None), figures.Figure("work", unit, **target)
    report = part("report").Report(settings)
    for system, values in ((figures.System.SQLITE, ours), (figures.System.NOMAD, nomads)):
        for value in values:
            report.add("work", trials.Trial(settings, system, {figure: [value]}), 0)
    assert report.markdown().splitlines()[2].endswith(ending)
