"""Idle guarantees are lent to preemptible work, and taken back when they are wanted."""

import pytest


def pool(cluster, *fields, resource="cpu"):
    view = cluster.get("/v1/pool")
    return [view[field].get(resource, 0) for field in fields]


def borrow(cluster, project="guest", **fields):
    return cluster.submit(project, tier="shared", preemptible=True, **fields)


@pytest.fixture
def lending(cluster):
    """Of 10 CPUs, 4 are lent, 2 are kept, and 4 are the pool."""
    cluster.node("n1", cpu=10)
    cluster.project("lender", private={"cpu": 4}, lend=True)
    cluster.project("keeper", private={"cpu": 2})
    cluster.project("guest")
    return cluster


def test_only_preemptible_work_may_borrow_and_only_what_is_lent(lending):
    assert "preemptible" in lending.submit("guest", cpu=5, status=422)["detail"]
    assert borrow(lending, cpu=9, status=422)["code"] == "impossible"
    assert borrow(lending, cpu=8)["state"] == "running"
    assert borrow(lending, cpu=1)["reason"]["code"] == "pool_full"


def test_borrowing_counts_against_lent_quota_first_and_then_the_pool(lending):
    borrow(lending, cpu=3)
    assert pool(lending, "size", "used", "lent", "borrowed") == [4, 0, 4, 3]
    borrow(lending, cpu=2)
    assert pool(lending, "size", "used", "lent", "borrowed") == [4, 1, 4, 4]
    assert [lending.submit("guest", cpu=cpu)["state"] for cpu in (3, 1)] == ["running", "pending"]


def test_quota_in_use_is_not_lent(lending):
    own = lending.submit("lender", cpu=3)
    waiting = borrow(lending, cpu=6)
    assert (waiting["state"], pool(lending, "lent")) == ("pending", [1])
    lending.release(own)
    assert lending.states(waiting) == ["running"]


def test_a_project_may_borrow_its_own_quota(lending):
    assert borrow(lending, "lender", cpu=8)["state"] == "running"
    assert lending.used("lender")["private"].get("cpu", 0) == 0


def test_a_lender_takes_back_no_more_than_it_needs(lending):
    borrowers = [borrow(lending, cpu=2) for _ in range(4)]
    lending.submit("keeper", cpu=2)
    own = lending.submit("lender", cpu=2, priority=0)
    assert (own["state"], own["tier"]) == ("running", "private")
    assert lending.states(*borrowers) == ["running", "running", "running", "evicted"]
    reason = lending.job(borrowers[3])["end_reason"]
    assert (reason["by_job"], reason["rule"]) == (own["id"], "reclaim")


def test_a_guarantee_that_is_not_lent_survives_a_lender_taking_its_room(lending):
    borrowers = [borrow(lending, cpu=2) for _ in range(4)]
    owners = [lending.submit("lender", cpu=2), lending.submit("keeper", cpu=2)]
    assert lending.states(*owners) == ["running", "running"]
    assert lending.states(*borrowers).count("evicted") == 1


def test_ceasing_to_lend_evicts_nobody_until_the_quota_is_wanted(lending):
    borrower = borrow(lending, cpu=8)
    lending.patch("/v1/projects/lender", {"lend": False})
    assert lending.states(borrower) == ["running"]
    assert lending.states(lending.submit("lender", cpu=4), borrower) == ["running", "evicted"]


def test_gpus_are_lent_and_reclaimed_by_model(cluster):
    cluster.node("a100", gpu=4, attributes={"gpu.model": "A100"})
    cluster.node("t4", gpu=4, attributes={"gpu.model": "T4"})
    cluster.project("lender", private={"gpu:A100": 4}, lend=True)
    cluster.project("keeper", private={"gpu:T4": 2})
    cluster.project("guest")
    assert borrow(cluster, resources={"gpu:T4": 3}, status=422)["code"] == "impossible"
    assert cluster.submit("guest", resources={"gpu:A100": 1}, status=422)["code"] == "impossible"
    large, small = borrow(cluster, gpu=3), borrow(cluster, gpu=2)
    assert [job["allocations"][0]["node"] for job in (large, small)] == ["a100", "t4"]
    assert pool(cluster, "lent", "borrowed", "used", resource="gpu:A100") == [4, 3, 0]
    assert pool(cluster, "lent", "borrowed", "used", resource="gpu:T4") == [0, 0, 2]
    own = cluster.submit("lender", gpu=2, tier="private")
    assert own["allocations"][0]["node"] == "a100"
    assert cluster.states(large, small) == ["evicted", "running"]


def test_others_run_on_an_owned_node_only_as_preemptible_shared_jobs(cluster):
    cluster.project("owner")
    cluster.project("guest")
    cluster.node("owned", cpu=8, owner="owner")
    cluster.project("guest", private={"cpu": 2})
    assert "another project" in cluster.submit("guest", cpu=1, status=422)["detail"]
    assert (
        cluster.submit("guest", cpu=1, tier="private", preemptible=True, status=422)["code"] == "impossible"
    )
    guest = cluster.submit("guest", cpu=1, preemptible=True)
    assert (guest["state"], guest["tier"]) == ("running", "shared")
    assert cluster.submit("owner", cpu=1)["state"] == "running"


def test_an_owner_evicts_guests_by_the_ordinary_rules(cluster):
    cluster.project("owner")
    cluster.project("guest")
    cluster.node("owned", cpu=4, owner="owner")
    guest, own = borrow(cluster, cpu=4), cluster.submit("owner", cpu=4)
    assert cluster.states(guest, own) == ["running", "pending"]
    cluster.project("owner", private={"cpu": 4}, lend=True)
    assert cluster.states(guest, own) == ["evicted", "running"]


@pytest.mark.parametrize("shares", [(1, 1, 1), (1000, 1, 0.001), (0.001, 1, 1000)])
@pytest.mark.parametrize("priority", [40, 50])
def test_borrowers_of_one_quota_do_not_evict_each_other_in_turn(cluster, shares, priority):
    cluster.node("n1", cpu=300)
    for name, quota, share in zip("abz", (150, 150, 0), shares, strict=True):
        cluster.project(name, private={"cpu": quota} if quota else {}, lend=True, share=share)
    job = {"cpu": 50, "preemptible": True, "requeue": True}
    for _ in range(5):
        cluster.submit("a", **job)
    cluster.submit("z", priority=priority, **job)
    last = cluster.submit("a", **job)
    evictions = len(cluster.events("job.requeued"))
    assert (last["state"], evictions) == (("running", 1) if priority == 40 else ("pending", 0))
    for number in range(3):
        cluster.advance(86400)
        position = cluster.position()
        cluster.project(f"bystander{number}")
        assert cluster.position() == position + 1


def test_a_gang_that_blocks_a_reclaim_is_evicted_whole(cluster):
    cluster.node("n1", cpu=10)
    cluster.node("n2", cpu=10)
    for name in "ab":
        cluster.project(name, private={"cpu": 10}, lend=True)
    gang = cluster.submit("a", cpu=1, count=12, preemptible=True)
    first, second = cluster.submit("b", cpu=8), cluster.submit("b", cpu=2)
    assert cluster.states(gang, first, second) == ["evicted", "running", "running"]
    assert cluster.used("a")["shared"].get("cpu", 0) == 0
