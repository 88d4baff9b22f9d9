"""Promises on clusters too large for the other models, where what is kept between passes comes into play."""

from collections import Counter
from functools import partial
from itertools import count
from random import Random
from typing import NamedTuple

import pytest

from support.random_cluster import RandomCluster, whole
from tenure.domain.amounts import ONE
from tenure.domain.job_spec import JobSpec
from tenure.domain.node import NodeSettings
from tenure.domain.policy import Backfill, PolicySettings
from tenure.domain.project import ProjectSettings, Tier
from tenure.domain.queue import Order, QueueSettings
from tenure.domain.times import SECOND
from tenure.projections import snapshot
from tenure.scheduler import endings, gaps, refunds, timeline
from tenure.scheduler.passes import Pass
from tenure.service.commands import jobs, nodes, projects, queues, steering
from tenure.simulation.driver import Driver
from tenure.simulation.stores import MemoryStore


class Hold(NamedTuple):
    cpus_on: dict
    start: int
    end: int


def planned(state, now):
    planning = Pass(state, now, goes_to_the_end=True)
    for turn, terms in planning.turns():
        planning.weigh(turn, terms)
    planning.promises.settle()
    return planning.promises


def cluster_of(node_count, resources, backfill, private=None):
    def configure(transaction):
        queues.configure_scheduler(transaction, PolicySettings(backfill=backfill))
        queues.configure_queue(transaction, "default", QueueSettings(order=Order.FIFO))
        for number in range(node_count):
            nodes.configure_node(transaction, f"n{number}", NodeSettings(resources, {}))
        projects.configure_project(transaction, "users", ProjectSettings())
        projects.configure_project(transaction, "idle", ProjectSettings(private=private or {}))

    driver = Driver(MemoryStore(), 0)
    driver.execute(configure)
    return driver


def submit(driver, requests):
    specs = [
        JobSpec("users", "ann", resources, count, Tier.SHARED, time_limit=seconds * SECOND)
        for resources, count, seconds in requests
    ]
    return driver.execute(lambda transaction: [jobs.submit_job(transaction, spec) for spec in specs])


def hold_of(job, names, start):
    counts = Counter(names)
    cpus_on = {node: count * job.spec.resources["cpu"] for node, count in counts.items()}
    return Hold(cpus_on, start, start + job.spec.time_limit)


def running_holds(state):
    return [
        hold_of(job, [one.node for one in job.run.allocations], job.run.started_at)
        for job in state.index.holding.values()
    ]


def slots_from(start, state, spec, holds):
    """None on any node if the pool is short."""
    end, cpus = start + spec.time_limit, spec.resources["cpu"]
    holds = [hold for hold in holds if hold.start < end and hold.end > start]
    slots = {name: spec.count for name, node in state.nodes.items() if node.state == "ready"}
    pool = sum(state.nodes[name].settings.resources["cpu"] for name in slots)
    pool -= state.projects["idle"].settings.private.get("cpu", 0)
    for time in {start, *(hold.start for hold in holds if hold.start > start)}:
        used = Counter()
        for hold in holds:
            for node, amount in hold.cpus_on.items() if hold.start <= time < hold.end else ():
                used[node] += amount
        if sum(used[name] for name in slots) + cpus * spec.count > pool:
            return {}
        for name in slots:
            slots[name] = min(slots[name], (state.nodes[name].settings.resources["cpu"] - used[name]) // cpus)
    return slots


def earliest(state, spec, holds, now):
    times = sorted({now, *(hold.end for hold in holds)})
    return next(time for time in times if sum(slots_from(time, state, spec, holds).values()) >= spec.count)


@pytest.mark.parametrize("private", [None, whole(cpu=14)], ids=["nodes bind", "the pool binds"])
@pytest.mark.parametrize("seed", range(3))
def test_a_deep_plan_gives_each_job_its_first_start_on_the_nodes_that_changed_last(
    seed, private, monkeypatch
):
    if seed % 2:
        monkeypatch.setattr(gaps, "_FEW_GAPS", 0)
    random, driver = Random(seed), cluster_of(12, whole(cpu=8), Backfill.CONSERVATIVE, private)
    sizes = [whole(cpu=cpus) for cpus in (1, 3, 4, 8, 8, 8)]
    submit(driver, [(random.choice(sizes), random.randint(1, 7), random.randint(1, 40)) for _ in range(90)])
    state = driver.state
    promises, holds = planned(state, driver.now), running_holds(state)

    assert len(promises.starts) == len(state.jobs) - len(holds) > 50
    for job_id, start in promises.starts.items():
        job = state.jobs[job_id]
        assert start == earliest(state, job.spec, holds, driver.now)
        slots = slots_from(start, state, job.spec, holds)
        since = dict.fromkeys(slots, driver.now)
        for hold in holds:
            for node in hold.cpus_on:
                since[node] = max([since[node], *(time for time in (hold.start, hold.end) if time <= start)])
        offered = [node for node in sorted(slots, key=lambda node: -since[node]) for _ in range(slots[node])]
        names = [f"n{column}" for column, count in promises.booked[job_id] for _ in range(count)]
        assert names == offered[: job.spec.count]
        holds.append(hold_of(job, names, start))


@pytest.mark.parametrize("wanted", [(whole(cpu=16), 3), (whole(cpu=1), 100), (whole(cpu=5), 45)])
def test_a_promise_among_many_running_jobs_follows_their_ends_and_the_settings(wanted):
    random, driver = Random(1), cluster_of(40, whole(cpu=16), Backfill.EASY, whole(cpu=30))
    running = submit(driver, [(whole(cpu=1), 1, random.randint(100, 160)) for _ in range(610)])
    (waiting,) = submit(driver, [(*wanted, 50)])
    random.shuffle(running)
    state, seen = driver.state, set()

    def release(transaction):
        for _ in range(4):
            steering.release_job(transaction, state.jobs[running.pop()], "ann")

    changes = [
        lambda transaction: nodes.drain_node(transaction, "n3", None),
        lambda transaction: projects.configure_project(transaction, "idle", ProjectSettings(whole(cpu=200))),
        lambda transaction: nodes.configure_node(transaction, "new", NodeSettings(whole(cpu=16), {})),
        lambda transaction: nodes.undrain_node(transaction, "n3"),
        lambda transaction: projects.configure_project(transaction, "idle", ProjectSettings(whole(cpu=60))),
    ]
    for change in changes:
        for command in (release, change):
            driver.execute(command)
            start = planned(state, driver.now).starts[waiting]
            assert start == earliest(state, state.jobs[waiting].spec, running_holds(state), driver.now)
            seen.add(start)
    assert len(seen) > 1


@pytest.mark.parametrize("seed", range(8))
def test_what_is_kept_between_passes_promises_what_a_fresh_walk_does(seed, monkeypatch):
    def promised(state, few, page_size):
        monkeypatch.setattr(timeline, "_FEW", few)
        monkeypatch.setattr(refunds, "_PAGE_SIZE", page_size)
        promises = planned(state, cluster.now)
        rooms = [(one.job_id, one.room is not None and one.room.tolist()) for one in promises.floating]
        return promises.starts, promises.booked, rooms

    cluster, made = RandomCluster(seed), 0
    for _ in range(60):
        cluster.step()
        restarted = snapshot.load(snapshot.dump(cluster.state))
        # A table that is built afresh may have other rows, for resources that are no longer declared.
        fresh, kept = promised(restarted, 10_000, 512), promised(cluster.state, 0, 2)
        is_alike = restarted.table.free.shape == cluster.state.table.free.shape
        assert kept[: 2 + is_alike] == fresh[: 2 + is_alike]
        made += len(kept[0]) + len(kept[2])
    assert made


@pytest.mark.parametrize(
    "limit",
    [
        partial(
            projects.configure_project, name="users", settings=ProjectSettings(shared_limit=whole(cpu=4))
        ),
        partial(queues.configure_queue, name="default", settings=QueueSettings(max_running_per_user=1)),
    ],
    ids=["shared_limit", "max_running_per_user"],
)
def test_a_new_limit_counts_on_the_ends_of_jobs_that_already_run(limit):
    driver = cluster_of(1, whole(cpu=8), Backfill.EASY, whole(cpu=1))
    *_, waiting = submit(driver, [(whole(cpu=3), 1, 10), (whole(cpu=3), 1, 20), (whole(cpu=3), 1, 5)])
    assert planned(driver.state, driver.now).starts == {waiting: 10 * SECOND}
    driver.execute(limit)
    assert planned(driver.state, driver.now).starts == {waiting: 20 * SECOND}


def test_a_gpu_that_is_free_all_through_must_be_the_same_one():
    driver = cluster_of(1, whole(cpu=8, gpu=2), Backfill.CONSERVATIVE)
    gpu = whole(cpu=1, gpu=1)
    first, _ = submit(driver, [(gpu, 1, 10), (gpu, 1, 20)])
    driver.execute(lambda transaction: steering.release_job(transaction, driver.state.jobs[first], "ann"))
    # Device 1 is busy until 20 s, and device 0 is booked from then on.
    booked, last = submit(driver, [(whole(cpu=8, gpu=1), 1, 10), (whole(gpu=1), 1, 25)])
    assert planned(driver.state, driver.now).starts == {booked: 20 * SECOND, last: 20 * SECOND}


def test_a_pool_of_more_bytes_than_64_bits_hold_is_planned_exactly():
    node = {"cpu": ONE, "memory": 1 << 55}
    driver = cluster_of(300, node, Backfill.CONSERVATIVE, {"memory": 1})
    _, *waiting = submit(driver, [(node, 299, 10), (node, 150, 10), (node, 150, 10), (node, 149, 5)])
    starts = planned(driver.state, driver.now).starts
    assert [starts[job] // SECOND for job in waiting] == [10, 20, 10]


@pytest.mark.parametrize(("module", "step"), [(refunds, "_debits"), (endings, "running_totals")])
def test_a_pass_that_raises_halfway_leaves_no_wrong_promise_behind(module, step, monkeypatch):
    monkeypatch.setattr(timeline, "_FEW", 0)
    private = whole(cpu=8) if module is refunds else None
    driver = cluster_of(2 if private else 1, whole(cpu=8), Backfill.EASY, private)
    *_, waiting = submit(driver, [(whole(cpu=1), 1, 100), (whole(cpu=8), 1, 5)])
    assert planned(driver.state, driver.now).starts == {waiting: 100 * SECOND}
    sound, calls = getattr(module, step), count(module is endings)

    def broken(*arguments):
        if next(calls) == 1:
            raise MemoryError
        return sound(*arguments)

    monkeypatch.setattr(module, step, broken)
    submit(driver, [(whole(cpu=2), 1, 10), (whole(cpu=3), 1, 20)])
    with pytest.raises(MemoryError):
        planned(driver.state, driver.now)
    assert planned(driver.state, driver.now).starts == {waiting: 100 * SECOND}
