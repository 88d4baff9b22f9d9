"""Runs Schemathesis on every route of a scratch server on loopback. Exits with 1 on a 5xx or a mismatch."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.fuzzing import fuzz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--examples", type=int, default=200, help="requests for each route")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern of routes, such as '^POST'")
    arguments = parser.parse_args()
    requests = failures = 0
    with TemporaryDirectory() as folder:
        for fuzzed in fuzz(
            Path(folder), number=arguments.seed, examples=arguments.examples, wanted=arguments.only.search
        ):
            print(
                f"{fuzzed.route} {dict(sorted(Counter(fuzzed.statuses).items()))}",
                *fuzzed.failures,
                sep="\n",
                flush=True,
            )
            requests, failures = requests + len(fuzzed.statuses), failures + len(fuzzed.failures)
    print(f"{requests:,} requests, {failures} failures.")
    sys.exit(1 if failures or not requests else 0)


if __name__ == "__main__":
    main()
