"""Runs Tenure and Nomad in turn on the same work, checks that it was done, and prints medians and ratios.

Every server is its own, on loopback. It exits with 1 if a check fails or a target is missed.
"""

import argparse
import json
import math
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarking import commands, contests, growth, long_queues
from benchmarking.checks import NotDone
from benchmarking.figures import COMMIT_DELAY_MS, System
from benchmarking.report import Report
from benchmarking.trial import Settings, Trial, say
from scratch_process import Stuck

from tenure.api.client import ClientError

TENURES = (System.SQLITE, System.POSTGRESQL, System.DELAYED)


class Workload(NamedTuple):
    """One that is `once` is too long to set up again for each run."""

    run: Callable[[Trial], None]
    systems: tuple[System, ...] = TENURES
    once: bool = False


WORKLOADS = {
    "place": Workload(contests.place, tuple(System)),
    "place-large": Workload(contests.place_large, tuple(System)),
    "array": Workload(contests.array, tuple(System)),
    "idle": Workload(contests.idle, tuple(System)),
    "restart": Workload(contests.restart, tuple(System)),
    "history": Workload(growth.history, once=True),
    "plan": Workload(long_queues.plan),
    "plan-wide": Workload(long_queues.plan_wide),
    "simulate": Workload(commands.simulate, (System.SQLITE,)),
    "deep-queue": Workload(long_queues.deep_queue),
    "jobs": Workload(commands.list_jobs),
    "tenfold": Workload(growth.tenfold),
    "churn": Workload(growth.churn, once=True),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"by default all: {', '.join(WORKLOADS)}")
    add("--nomad", type=Path, metavar="PROGRAM", help="without it, only Tenure runs")
    add("--trace", type=Path, metavar="FILE", help="for `simulate`, which is left out without it")
    add(
        "--on",
        default="sqlite",
        metavar="LIST",
        help=f"with commas, any of sqlite, postgresql, delayed ({COMMIT_DELAY_MS} ms more a commit)",
    )
    add("--runs", type=int, default=3)
    add("--scale", type=float, default=1, help="multiplies the numbers of nodes and jobs")
    add("--json", type=Path, metavar="FILE", help="also write every run's figures, CPU and memory here")
    add("--wrap", type=shlex.split, default=[], metavar="COMMAND", help="run Tenure's server under this")
    options = parser.parse_args()
    options.on = list(dict.fromkeys(options.on.split(",")))
    for given, known in ((options.workloads, WORKLOADS), (options.on, TENURES)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of {', '.join(known)}.")
    if options.runs < 1 or not 0 < options.scale < math.inf:
        parser.error("--runs and --scale must be above 0.")
    for path in (options.nomad, options.trace):
        if path and not path.is_file():
            parser.error(f"There is no file {path}.")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"There is no folder {options.json.parent}.")
    if "simulate" in options.workloads and not options.trace:
        parser.error("`simulate` needs --trace.")
    options.workloads = options.workloads or [
        name for name in WORKLOADS if options.trace or name != "simulate"
    ]
    return options


def turns(names: list[str], systems: list[System], runs: int) -> Iterator[tuple[str, System]]:
    """Systems take turns within a run, so that other load on the machine falls on all alike."""
    for name in names:
        workload = WORKLOADS[name]
        for _ in range(1 if workload.once else runs):
            yield from ((name, system) for system in systems if system in workload.systems)


def main() -> None:
    options = parse_options()
    # These could point a server or a command at somebody's real cluster.
    for name in [name for name in os.environ if name.startswith(("TENURE_", "NOMAD_", "CONSUL_", "VAULT_"))]:
        del os.environ[name]
    # So that its servers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    nomad = options.nomad and options.nomad.absolute()
    settings = Settings(options.scale, options.runs, options.wrap, nomad, options.trace)
    systems, report = [*map(System, options.on), *([System.NOMAD] if nomad else [])], Report(settings)
    for name, system in turns(options.workloads, systems, options.runs):
        say(f"{name} on {system}, at a load of {os.getloadavg()[0]:.1f}")
        trial, began = Trial(settings, system), time.perf_counter()
        try:
            WORKLOADS[name].run(trial)
        except (NotDone, Stuck, ClientError, OSError) as failure:
            report.failures.append(f"{name} on {system}: {failure}")
            say(f"  FAILED: {failure}")
        else:
            report.add(name, trial, seconds := time.perf_counter() - began)
            say(f"  took {seconds:.0f} s with its set-up and checks")
        if options.json:
            options.json.write_text(json.dumps(report.document(), indent=1) + "\n")
    print(report.markdown())
    sys.exit(bool(report.failures) or any(row.is_met is False for row in report.rows()))


if __name__ == "__main__":
    main()
