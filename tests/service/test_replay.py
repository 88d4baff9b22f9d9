from collections import Counter

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

from support.cluster_machine import ClusterMachine


def test_any_commands_leave_a_state_that_replays_and_adds_up():
    seen = Counter()
    run_state_machine_as_test(
        lambda: ClusterMachine(seen),
        settings=settings(
            max_examples=16,
            stateful_step_count=30,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
    for kind in ("job.started", "job.stopping", "job.requeued", "job.ended", "snapshot"):
        assert seen[kind], f"no run got as far as {kind}"
