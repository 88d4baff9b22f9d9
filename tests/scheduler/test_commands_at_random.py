"""Commands among preemption, drains and reservations. Each commit is also held to the books' invariants."""

from collections import Counter

from support.random_commands import RandomCommands
from tenure.domain.job_events import JobEnded, JobExited, JobRequeued, JobStarted, JobState


class Watched(RandomCommands):
    def __init__(self, seed):
        self.left = {}
        super().__init__(seed)

    def commit(self, command=lambda _: None):
        commit = super().commit(command)
        for event in (record.event for record in commit.records):
            job = self.state.jobs.get(getattr(event, "job_id", None))
            if job is None or job.spec.is_lease:
                continue
            if isinstance(event, JobStarted):
                assert all(self.state.nodes[one.node].agent_digest for one in event.allocations)
                self.left[job.job_id] = set(range(job.spec.count))
            elif isinstance(event, JobExited):
                self.left[job.job_id].remove(event.rank)
            elif isinstance(event, JobEnded | JobRequeued):
                assert not self.left.get(job.job_id), "its room was freed under a live member"
                self.seen[event.outcome.code] += 1
        for job in self.state.index.holding.values():
            if job.state is JobState.STOPPING and job.holds_until < self.now:
                awaited = any(job.job_id in one.claim.awaited for one in self.state.index.claiming.values())
                self.seen["overdue and awaited" if awaited else "overdue"] += 1
        return commit


def test_a_command_starts_only_beside_an_agent_and_holds_its_room_until_every_member_is_gone():
    seen = Counter()
    for seed in range(12):
        try:
            cluster = Watched(seed)
            for _ in range(150):
                cluster.step()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen += cluster.seen
    assert seen.keys() >= {"overdue", "overdue and awaited", "evicted", "drained", "node_lost", "exited"}
