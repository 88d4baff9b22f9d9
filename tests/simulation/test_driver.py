"""The driver, fed from somewhere other than a trace."""

from tenure.api.apply import apply_cluster
from tenure.api.schemas.cluster import ClusterBody, NodeBody, ProjectBody
from tenure.domain.amounts import ONE
from tenure.domain.job_spec import JobSpec
from tenure.domain.times import SECOND
from tenure.service.commands.jobs import submit_job
from tenure.simulation.driver import Arrival, Change, Driver, Ran
from tenure.simulation.stores import MemoryStore

CLUSTER = ClusterBody(projects={"a": ProjectBody()}, nodes={"n": NodeBody(resources={"cpu": 1})})
SPEC = JobSpec("a", "alice", {"cpu": ONE}, requeue=True)


def arrival(key, time, run_time):
    return Arrival(key, time * SECOND, SPEC, run_time * SECOND)


def ran(arrival, start, end, held):
    return Ran(arrival, start * SECOND, end * SECOND, held * SECOND)


def one_cpu():
    driver = Driver(MemoryStore(), 0)
    driver.execute(lambda transaction: apply_cluster(transaction, CLUSTER))
    return driver


def test_it_carries_on_from_a_state_with_live_jobs():
    earlier = one_cpu()
    ids = [earlier.execute(lambda transaction: submit_job(transaction, SPEC)) for _ in range(2)]
    running, waiting, new = arrival(1, 0, 30), arrival(2, 0, 10), arrival(3, 25, 5)
    driver = Driver(MemoryStore(earlier.state), 20 * SECOND)
    fates = list(driver.run([new], under_way=dict(zip(ids, (running, waiting), strict=True))))
    assert fates == [ran(running, 0, 30, 30), ran(waiting, 30, 40, 10), ran(new, 40, 45, 5)]


def test_a_requeued_job_runs_again_in_full():
    def lose_the_node(transaction):
        job = transaction.state.jobs[1]
        transaction.change_job(job, job.lose_node("n", "went down"))

    driver, job = one_cpu(), arrival(1, 0, 100)
    assert list(driver.run([job, Change(40 * SECOND, lose_the_node)])) == [ran(job, 40, 140, 140)]


def test_finished_jobs_leave_memory_as_the_run_goes():
    driver = one_cpu()
    in_memory = [len(driver.state.jobs) for _ in driver.run(arrival(key, key, 1) for key in range(3000))]
    assert len(in_memory) == 3000
    assert max(in_memory) < 1500
