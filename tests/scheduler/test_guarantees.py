"""What the scheduler promises, on seeded random clusters, checked from the log against a plain model."""

from collections import Counter
from contextlib import suppress
from functools import partial
from math import inf
from random import Random

import pytest

from support.planner import RESOURCES, Booking, Hold, Planner, Request
from tenure.api.apply import apply_cluster
from tenure.api.decoding import convert
from tenure.api.kinds import RESERVATION
from tenure.api.schemas.cluster import ClusterBody
from tenure.domain.amounts import ONE
from tenure.domain.constraints import make_constraint
from tenure.domain.errors import Refusal
from tenure.domain.job_events import JobEnded, JobStarted, JobSubmitted
from tenure.domain.job_spec import JobSpec
from tenure.domain.project import Tier
from tenure.domain.reservation import OccurrenceEnded, OccurrenceStarted, ReservationConfigured
from tenure.domain.times import SECOND, to_datetime
from tenure.scheduler.passes import Pass
from tenure.service import scheduling
from tenure.service.commands.reservations import defer_occurrence, release_reservation
from tenure.simulation.driver import Arrival, Change, Driver, Ran
from tenure.simulation.stores import MemoryStore

SEEDS = range(15)
MODES = ["none", "easy", "conservative"]
RULES = {
    "distinct_hosts": make_constraint("", "distinct_hosts", None, ""),
    "same_rack": make_constraint("rack", "same_property", None, ""),
}


class RecordingStore(MemoryStore):
    def __init__(self):
        super().__init__()
        self.records = []

    def append(self, records):
        self.records += records


def driver_for(store=None, **sections):
    driver = Driver(store or MemoryStore(), 0)
    driver.execute(lambda transaction: apply_cluster(transaction, convert(sections, ClusterBody)))
    return driver


def written(seconds):
    return to_datetime(seconds * SECOND).isoformat()


def random_planner(random, *, bookings):
    nodes = {
        f"n{number}": {
            "cpu": random.choice([4, 6, 8]),
            "memory": random.choice([8, 16]),
            "gpu": random.choice([0, 2, 4]) if number else 2,
            "model": random.choice(["A100", "V100"]),
            "rack": random.choice("ab"),
        }
        for number in range(random.randint(2, 4))
    }
    quota = random.choice([{}, {"cpu": 4, "memory": 6, "gpu": 1}])
    starts = [150 * turn + random.randint(30, 90) for turn in range(bookings)]
    booked = [Booking(random.sample(sorted(nodes), random.randint(1, 2)), at, at + 50) for at in starts]
    return Planner(nodes, quota, {"cpu": 5}, booked)


def driver_like(planner, backfill, store):
    def amounts(of):
        return {name: f"{of[name]}B" if name == "memory" else of[name] for name in RESOURCES if name in of}

    return driver_for(
        store,
        scheduler={"backfill": backfill, "backfill_depth": 3},
        queues={"default": {"order": "fifo"}},
        projects={
            "a": {},
            "owner": {"private": amounts(planner.quota)},
            "capped": {"shared_limit": planner.cap},
        },
        nodes={
            name: {
                "resources": amounts(node),
                "attributes": {"gpu.model": node["model"], "rack": node["rack"]},
            }
            for name, node in planner.nodes.items()
        },
        reservations={
            f"r{one.start}": {
                "nodes": one.nodes,
                "start": written(one.start),
                "duration": one.end - one.start,
            }
            for one in planner.bookings
        },
    )


def random_arrivals(random, planner, count, *, unlimited=0.0, **fields):
    """Each key is the request as the model sees it."""
    time = 0
    for _ in range(count):
        time += random.choice([0, 0, 5, 10, 20])
        amounts = {
            "cpu": random.randint(1, 4),
            "memory": random.choice([0, 1, 6]),
            "gpu": random.choice([0, 0, 1, 2]),
        }
        amounts = {name: amount for name, amount in amounts.items() if amount}
        project = random.choice(["a", "a", "a", "capped", "owner" if planner.quota else "a"])
        limit = None if random.random() < unlimited else random.choice([10, 30, 60, 120])
        grace = random.choice([0, 0, 7, 45])
        size, model = random.choice([1, 1, 1, 2, 3]), random.choice([None, None, None, "A100"])
        rule = random.choice([None, *RULES]) if size > 1 else None
        constraints = [make_constraint("gpu.model", "=", model, "")] if model else []
        spec = JobSpec(
            project,
            "ann",
            {name: amount * (1 if name == "memory" else ONE) for name, amount in sorted(amounts.items())},
            size,
            Tier.PRIVATE if project == "owner" else Tier.SHARED,
            time_limit=limit and limit * SECOND,
            grace=grace * SECOND,
            constraints=(*constraints, *([RULES[rule]] if rule else [])),
            name=str(random.random()),
            **fields,
        )
        request = Request(project, amounts, size, limit + grace if limit else inf, model, rule)
        longest = (limit or 100) + grace
        yield Arrival(
            request, time * SECOND, spec, random.choice([longest, random.randint(1, longest)]) * SECOND
        )


def passes_of(seed, backfill, monkeypatch):
    """For each pass: its time, what was held and waiting before it, what it started, and what it promised."""
    random, store, promised = Random(seed), RecordingStore(), {}

    def run_and_note_promises(state, now):
        plan = (one := Pass(state, now)).run()
        promised[state.position] = {job: start // SECOND for job, start in one.promises.starts.items()}
        return plan

    monkeypatch.setattr(scheduling, "run_pass", run_and_note_promises)
    planner = random_planner(random, bookings=random.randint(0, 3))
    arrivals = list(random_arrivals(random, planner, 40))
    fates = list(driver_like(planner, backfill, store).run(arrivals))
    assert {fate.cause for fate in fates if not isinstance(fate, Ran)} <= {"impossible"}
    requests = {arrival.spec.name: arrival.key for arrival in arrivals}
    holds, waiting, seen = {}, {}, {}
    for record in store.records:
        event, now = record.event, record.time // SECOND
        if isinstance(event, JobSubmitted):
            waiting[event.job_id] = requests[event.spec.name]
        elif isinstance(event, JobEnded):
            del holds[event.job_id]
        elif isinstance(event, JobStarted):
            position = record.origin.cause.position
            if position not in seen:
                seen[position] = planner, now, list(holds.values()), dict(waiting), {}, promised[position]
            hold = Hold(waiting.pop(event.job_id), tuple(sorted(one.node for one in event.allocations)), now)
            assert hold in planner.places(hold.request, list(holds.values()), now)
            holds[event.job_id] = seen[position][4][event.job_id] = hold
    return seen.values()


@pytest.mark.parametrize("backfill", MODES[1:])
def test_no_backfilled_job_delays_the_first_blocked_one(backfill, monkeypatch):
    checked = 0
    for seed in SEEDS:
        for planner, now, holds, waiting, started, _ in passes_of(seed, backfill, monkeypatch):
            ahead, over_their_limit = list(holds), set()
            for job, request in sorted(
                waiting.items(), key=lambda pair: (pair[1].project != "owner", pair[0])
            ):
                if job in started:
                    ahead.append(started[job])
                elif request.project in over_their_limit or not planner.fits_own_limit(request, ahead, now):
                    if planner.fits_own_limit(request, ahead, now):
                        break
                    over_their_limit.add(request.project)
                else:
                    after = [*holds, *started.values()]
                    soonest = planner.earliest(request, ahead, now)
                    assert soonest > now, f"seed {seed}: job {job} could have started at {now}"
                    assert planner.earliest(request, after, now) == soonest, (
                        f"seed {seed}: job {job} at {now}"
                    )
                    checked += len(after) > len(ahead)
                    break
    assert checked > 5 * len(SEEDS)


@pytest.mark.parametrize("backfill", MODES[1:])
def test_all_the_promises_of_a_pass_can_be_kept_together_after_its_starts(backfill, monkeypatch):
    sizes = Counter()
    for seed in SEEDS:
        for planner, now, holds, waiting, started, promised in passes_of(seed, backfill, monkeypatch):
            after = [*holds, *started.values()]
            promises = [(waiting[job], start) for job, start in promised.items()]
            # A project with a limit may have been promised that limit alone.
            on_nodes = [(request, start) for request, start in promises if request.project == "a"]
            assert planner.all_fit(on_nodes, after), f"seed {seed}: {promised} at {now}"
            for request, start in promises:
                assert planner.fits_own_limit(request, after, start), f"seed {seed}: {promised} at {now}"
                after.append(Hold(request, (), start))
            sizes[len(on_nodes)] += 1
    assert sizes[1 if backfill == "easy" else 3] > len(SEEDS)


@pytest.mark.parametrize("backfill", MODES)
@pytest.mark.parametrize("has_limits", [True, False])
@pytest.mark.parametrize("scarce", ["nodes", "pool", "shared_limit", "private"])
def test_a_stream_of_small_jobs_never_starves_a_big_one(backfill, has_limits, scarce):
    for seed in SEEDS[:3]:
        random = Random(seed)
        nodes = random.randint(2, 4)
        room = 4 * nodes - (0 if scarce == "nodes" else 4)
        bound = {scarce: {"cpu": room}} if scarce in ("shared_limit", "private") else {}
        driver = driver_for(
            scheduler={"backfill": backfill},
            projects={"a": bound, "owner": {"private": {"cpu": 4} if scarce == "pool" else {}}},
            nodes={f"n{number}": {"resources": {"cpu": 4}} for number in range(nodes)},
        )
        job = partial(JobSpec, "a", "ann", tier=Tier.PRIVATE if scarce == "private" else Tier.SHARED)
        limits = [30 * SECOND, 40 * SECOND] if has_limits else [None]
        arrivals = [
            Arrival(0, time * SECOND, job({"cpu": ONE}, time_limit=random.choice(limits)), run * SECOND)
            for time, run in ((time, random.randint(20, 30)) for time in range(0, 240, 32 // room))
        ]
        big = Arrival(1, 30 * SECOND, job({"cpu": 4 * ONE}, random.randint(1, room // 4)), SECOND)
        fates = driver.run(sorted([*arrivals, big], key=lambda arrival: arrival.time))
        start = next(fate.start for fate in fates if fate.arrival is big)
        # Those ahead of it need at most two rounds, and those that pass it one more.
        assert start <= (30 + 2 * 30 + 40) * SECOND, f"seed {seed}"


def steer_reservation(transaction, random, nodes):
    name, now = random.choice("rrs"), transaction.now // SECOND
    body = {
        **random.choice([{"count": random.randint(1, 2)}, {"nodes": random.sample(nodes, 1)}]),
        "start": written(now + random.choice([0, 20, 60, 130])),
        "duration": random.choice([20, 70]),
        "repeat": random.choice([None, {"every": 90}, {"every": 210}]),
        "users": ["ann"],
    }
    book = partial(RESERVATION.configure, transaction, name, convert(body, RESERVATION.body), {})
    others = [partial(verb, transaction, name) for verb in (defer_occurrence, release_reservation)]
    with suppress(Refusal):
        random.choice([book] * 4 + others)()


@pytest.mark.parametrize("backfill", MODES)
def test_no_outsider_holds_a_node_during_a_reservation_that_was_not_forced(backfill):
    seen = Counter()
    for seed in SEEDS:
        random, store = Random(seed), RecordingStore()
        planner = random_planner(random, bookings=0)
        steer = partial(steer_reservation, random=random, nodes=sorted(planner.nodes))
        inputs = [
            *random_arrivals(random, planner, 25, unlimited=0.1),
            *random_arrivals(random, planner, 15, unlimited=0.3, reservation="r"),
            *(Change(time * SECOND, steer) for time in range(0, 300, 15)),
            *(Change(600 * SECOND, partial(end_reservation, name=name)) for name in "rs"),
        ]
        list(driver_like(planner, backfill, store).run(sorted(inputs, key=lambda one: one.time)))
        belongs, held, booked, active = {}, {}, {}, set()
        for record, following in zip(store.records, [*store.records[1:], None], strict=True):
            match event := record.event:
                case JobSubmitted():
                    belongs[event.job_id] = event.spec.reservation
                case JobStarted():
                    held[event.job_id] = {allocation.node for allocation in event.allocations}
                case JobEnded():
                    held.pop(event.job_id, None)
                case ReservationConfigured():
                    booked[event.reservation] = set(event.after.nodes)
                case OccurrenceStarted():
                    active.add(event.reservation)
                case OccurrenceEnded():
                    active.remove(event.reservation)
            if following is None or following.time > record.time:
                for name, (job, nodes) in ((name, pair) for name in active for pair in held.items()):
                    assert belongs[job] == name or not nodes & booked[name], f"seed {seed}: job {job}"
                    seen[belongs[job] == name] += 1
    assert min(seen[True], seen[False]) > len(SEEDS)


def end_reservation(transaction, name):
    with suppress(Refusal):
        release_reservation(transaction, name)


@pytest.mark.parametrize("backfill", MODES)
def test_two_saturating_projects_receive_the_pool_in_the_ratio_of_their_shares(backfill):
    random, hour = Random(backfill), 3600 * SECOND
    driver = driver_for(
        scheduler={"backfill": backfill, "backfill_depth": 5},
        projects={"heavy": {"share": 3}, "light": {"share": 1}},
        nodes={f"n{number}": {"resources": {"cpu": 8}} for number in range(2)},
    )
    arrivals = [
        Arrival(
            0,
            0,
            JobSpec(project, "ann", {"cpu": cpu * ONE}, time_limit=2 * hour),
            random.randint(1, 4) * hour // 2,
        )
        for _ in range(350)
        for project, cpu in (("light", random.choice([1, 4])), ("heavy", random.choice([2, 4])))
    ]
    received, end = Counter(), 72 * hour
    for fate in driver.run(arrivals):
        if fate.end > end + 2 * hour:
            break
        spec = fate.arrival.spec
        received[spec.project] += spec.resources["cpu"] * max(0, min(fate.end, end) - fate.start)
    assert received.total() > 0.8 * 16 * ONE * end
    assert received["heavy"] / received["light"] == pytest.approx(3, rel=0.05)
