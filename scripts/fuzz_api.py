"""Runs Schemathesis on every route of a scratch server on loopback. Exits with 1 on a 5xx or a mismatch."""

import argparse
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
    parser.add_argument("--only", default="", help="routes that hold this text, such as 'POST /v1/jobs'")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        failures, statuses = fuzz(
            Path(folder),
            number=arguments.seed,
            examples=arguments.examples,
            wanted=lambda label: arguments.only in label,
        )
    print(*failures, sep="\n")
    print(
        f"{len(statuses):,} requests, {len(failures)} failures. Statuses:", sorted(Counter(statuses).items())
    )
    sys.exit(1 if failures or not statuses else 0)


if __name__ == "__main__":
    main()
