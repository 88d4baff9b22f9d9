"""A quick set of seeds. scripts/fault_simulation.py runs as many as asked; see docs/guarantees.md."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.faults.books import Violation
from support.faults.planted import BUGS, planted
from support.faults.traffic import never_met
from support.faults.users import Users
from support.faults.world import World

SCRIPT = Path(__file__).parents[2] / "scripts" / "fault_simulation.py"
# The other two need a rare coincidence, and so more seeds than the suite has time for.
SOON_CAUGHT = ("reply-before-commit", "double-refund", "forgotten-key", "trusted-clock", "boundless-pool")


def test_no_fault_breaks_an_invariant_and_all_work_ends():
    seen = Counter()
    for seed in range(40):
        print("seed", seed)
        seen += World(seed).run().dice.seen
    assert len(missed := never_met(seen)) <= 5, missed


@pytest.mark.parametrize("name", SOON_CAUGHT)
def test_a_planted_bug_is_caught(name):
    def is_seen_by(seed):
        # In some seeds the product's own assertions stop the bug before the checker can see it.
        try:
            World(seed).run()
        except (Violation, AssertionError) as error:
            return isinstance(error, Violation) and BUGS[name].symptom in str(error)
        return False

    with planted(name):
        assert any(map(is_seen_by, range(100)))


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_can_be_planted_and_is_gone_afterwards(name):
    sound = BUGS[name].function.__code__
    with planted(name):
        assert BUGS[name].function.__code__ is not sound
    assert BUGS[name].function.__code__ is sound


def test_a_seed_replays_exactly_in_a_process_with_another_hash_order():
    command = [sys.executable, SCRIPT, "1-3", "--digests"]
    other = subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True)
    here = [f"seed {seed} ({World(seed).run().digest()}): passed" for seed in (1, 2, 3)]
    assert other.stdout.splitlines() == here


def test_a_run_with_too_little_traffic_fails(monkeypatch):
    monkeypatch.setattr(Users, "step", lambda _: None)
    monkeypatch.setattr("support.faults.world._MOST_STEPS", 10)
    with pytest.raises(Violation, match="too little traffic"):
        World(0).run()
