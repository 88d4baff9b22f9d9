"""EASY against the reference schedule of the KTH SP2 log (Lars Malinowsky; Parallel Workloads Archive)."""

import csv
import gzip
from pathlib import Path

import pytest

PUBLIC = Path(__file__).parents[3] / "shared" / "data" / "swf"
JOBS = 1500
HUNDRED_NODES = "nodes:\n  n[001-100]:\n    resources: {cpu: 1}\nqueues:\n  default: {order: fifo}\n"


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public traces are not here")
@pytest.mark.parametrize("cluster", [None, HUNDRED_NODES], ids=["one node", "a hundred nodes"])
def test_easy_gives_each_job_the_reference_start(simulate, cluster):
    lines = gzip.decompress((PUBLIC / "KTH-SP2.swf.gz").read_bytes()).decode().splitlines(keepends=True)
    header = [line for line in lines if line.startswith(";")]
    rows = [line for line in lines if line.strip() and not line.startswith(";")][:JOBS]
    _, schedule = simulate("".join(header + rows), cluster)
    # Later starts depend on arrivals that were cut off.
    cut = int(rows[-1].split()[1])
    with gzip.open(PUBLIC / "KTH-SP2.easy.csv.gz", "rt") as file:
        expected = {
            row["job_id"]: int(row["start"]) for row in csv.DictReader(file) if int(row["start"]) < cut
        }
    assert len(expected) > JOBS * 0.9
    assert {job_id: start for job_id, (_, start, _) in schedule.items() if start < cut} == expected
