"""Times `tenure run -- true`, as a whole process, on the idle node of a `tenure serve --local`."""

import argparse
import os
import resource
import signal
import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from scratch_server import TENURE, ScratchServer

TARGET_SECONDS = 0.5


def time_one_run(environment: dict[str, str]) -> tuple[float, float]:
    """Seconds on the clock, and of the command's own CPU."""
    used, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run([TENURE, "run", "--", "true"], env=environment, check=True)
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    if runs < 1:
        parser.error("--runs must be at least 1")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TENURE_")}
    with TemporaryDirectory() as folder:
        server = ScratchServer(Path(folder))
        try:
            server.start("--local").close()
            walls, cpus = zip(*(time_one_run(inherited | server.variables) for _ in range(runs)), strict=True)
        finally:
            server.end(signal.SIGTERM)
    median = statistics.median(walls)
    print(f"{runs} runs on {len(os.sched_getaffinity(0))} cores, at a load of {os.getloadavg()[0]:.1f}")
    print(f"wall: median {median:.3f} s, worst {max(walls):.3f} s")
    print(f"CPU of the command: median {statistics.median(cpus):.3f} s, worst {max(cpus):.3f} s")
    if median >= TARGET_SECONDS:
        raise SystemExit(f"The median misses the target of {TARGET_SECONDS} s.")


if __name__ == "__main__":
    main()
