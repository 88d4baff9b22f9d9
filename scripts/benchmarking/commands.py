"""Commands of `tenure`, each timed as a whole process."""

import json
import os
import resource
import subprocess
import time
from statistics import median

from scratch_server import TENURE

from .checks import NotDone, expect
from .contests import NODES, submit_and_place
from .figures import Figure
from .trial import Trial

SIMULATED = Figure("`simulate` with `easy`, jobs", "/s", bound=6000)
LISTED = Figure("`tenure jobs`, 50 running", "ms", bound=200)


def simulate(trial: Trial) -> None:
    command = [
        *trial.settings.wrapper,
        TENURE,
        "simulate",
        trial.settings.trace,
        "--backfill",
        "easy",
        "--json",
    ]
    output, seconds, cpu = _run(command, {})
    trial.note_cpu(seconds, {"command": cpu})
    # A wrapper may print around it.
    summary, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    expect("some jobs were simulated", summary["jobs"] > 0, True)
    trial.details["jobs"].append({"run": summary["jobs"], "skipped": summary["skipped"]})
    trial.record(SIMULATED, summary["jobs"] / seconds)


def list_jobs(trial: Trial) -> None:
    jobs = trial.scaled(50)
    with trial.cluster(trial.nodes(NODES), jobs) as server:
        submit_and_place(server, jobs)
        server.check(jobs)
        variables = {"TENURE_URL": server.url, "TENURE_TOKEN": server.tokens[0]}
        runs = [_run([TENURE, "jobs"], variables) for _ in range(trial.scaled(11))]
    outputs, times, cpus = zip(*runs, strict=True)
    for output in outputs:
        expect("jobs listed", sum("running" in line.split() for line in output.splitlines()), jobs)
    trial.note_cpu(median(times), {"command": median(cpus)})
    trial.record(LISTED, median(times) * 1000)


def _run(command: list[object], variables: dict[str, str]) -> tuple[str, float, float]:
    """Its output, and its seconds on the clock and of CPU."""
    used, began = _cpu_of_children(), time.perf_counter()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        raise NotDone(f"the command exited with {done.returncode}: {done.stderr[-1000:].strip()}")
    return done.stdout, seconds, _cpu_of_children() - used


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
