"""The tutorial's cluster and jobs, on a fake clock. The jobs are leases here, so that they need no agents."""

import re
from pathlib import Path

import pytest

from support.calls import ADMIN_TOKEN
from tenure.api.client import Client

ROOT = Path(__file__).parents[2]


@pytest.fixture
def client(cluster):
    with Client(cluster.url, ADMIN_TOKEN, retry_for=0) as client:
        yield client


def test_the_teams_borrow_take_back_reserve_and_overflow(tenure, client, monkeypatch):
    monkeypatch.setenv("TENURE_TOKEN", ADMIN_TOKEN)
    tutorial = (ROOT / "docs" / "tutorial.md").read_text()
    first, borrow, trial, reclaim, course, overflow = re.findall(
        r"^tenure (?:run|submit) (.*) -- ", tutorial, re.M
    )
    tenure(f"apply {ROOT / 'examples' / 'teams.yaml'}")
    assert "devices 0,1\n" in tenure(f"submit {first}").out
    tenure("release 1")

    assert "4 running" in tenure(f"submit {borrow} --requeue").out
    assert re.search(r"^gpu +32 +24 +8 +8 +16 +16 ", tenure("pool").out, re.M)
    assert re.search(r"evicts +job 5 .* by the rule reclaim", tenure(f"submit {trial}").out)
    assert "Job 6 granted from the private quota of vision" in tenure(f"submit {reclaim}").out
    why = tenure("why 5").out
    assert "Evicted for job 6" in why
    assert "shared pool    with lent quota, has 0 of its 16 GPUs free" in why

    assert tenure(f"submit {course} --json").json["reason"]["code"] == "outside_occurrence"
    assert tenure(f"submit {overflow} --dry-run --json").json["reasons"][0]["code"] == "cloud_booting"
