"""Which nodes a job may use, and which of them it gets."""

from collections import Counter

import pytest

from tenure.domain.constraints import Constraint


def rule(attribute, operator, value=None):
    return {"attribute": attribute, "operator": operator, "value": value}


def nodes_of(job):
    return [allocation["node"] for allocation in job["allocations"]]


def devices_of(job):
    return [gpu["index"] for allocation in job["allocations"] for gpu in allocation["gpus"]]


@pytest.fixture(autouse=True)
def _packing(cluster):
    cluster.patch("/v1/scheduler", {"placement": "binpack"})
    cluster.project("lab")


def add_racks(cluster, **racks):
    """A node for each number of CPUs, named after its rack."""
    for rack, sizes in racks.items():
        for number, cpu in enumerate(sizes, 1):
            cluster.node(f"{rack}{number}", cpu=cpu, attributes={"rack": rack})


def test_each_operator_picks_out_its_nodes(cluster):
    cluster.node("bare", cpu=100)
    cluster.node("old", cpu=100, attributes={"level": "9", "driver": "1.2.3", "tags": "ssd, ib"})
    cluster.node("new", cpu=100, attributes={"level": "10", "driver": "2.0.0-rc.1", "tags": "ssd"})
    for constraint, expected in [
        (rule("level", "=", "9"), {"old"}),
        (rule("level", "!=", "9"), {"bare", "new"}),
        (rule("level", "<", "10"), {"old"}),
        (rule("level", "<=", "10"), {"old", "new"}),
        (rule("level", ">", "9"), {"new"}),
        (rule("level", ">=", "9"), {"old", "new"}),
        (rule("driver", "regexp", r"rc\.\d"), {"new"}),
        (rule("driver", "version", ">= 1.0"), {"old"}),
        (rule("driver", "semver", ">= 1.0.0"), {"old", "new"}),
        (rule("tags", "set_contains", "ib,ssd"), {"old"}),
        (rule("tags", "set_contains_any", "ib,ssd"), {"old", "new"}),
        (rule("tags", "is_set"), {"old", "new"}),
        (rule("tags", "is_not_set"), {"bare"}),
        (rule("node.name", "=", "new"), {"new"}),
    ]:
        gang = {"cpu": 1, "constraints": [constraint, {"operator": "distinct_hosts"}]}
        assert set(nodes_of(cluster.submit("lab", count=len(expected), **gang))) == expected, constraint
        assert cluster.submit("lab", count=len(expected) + 1, status=422, **gang)["code"] == "impossible"


def test_a_bad_operator_pattern_or_version_is_refused_at_submission(cluster):
    cluster.node("n1", cpu=1)
    position = cluster.position()
    for constraint in (rule("a", "like", "b"), rule("a", "regexp", "(?=b)"), rule("a", "version", "soon")):
        assert (
            "constraints[0]" in cluster.submit("lab", cpu=1, constraints=[constraint], status=422)["detail"]
        )
    assert cluster.position() == position


def test_a_model_in_a_request_is_a_constraint(cluster):
    cluster.node("t4", gpu=1, attributes={"gpu.model": "T4"})
    cluster.node("a100", gpu=8, attributes={"gpu.model": "A100"})
    assert nodes_of(cluster.submit("lab", resources={"gpu:A100": 1})) == ["a100"]


def test_a_gang_on_distinct_hosts_waits_as_a_whole(cluster):
    add_racks(cluster, a=[4, 1])
    blocker = cluster.submit("lab", cpu=1)
    gang = cluster.submit("lab", cpu=1, count=2, constraints=[{"operator": "distinct_hosts"}])
    assert (gang["state"], gang["allocations"]) == ("pending", [])
    cluster.release(blocker)
    assert sorted(nodes_of(cluster.job(gang))) == ["a1", "a2"]


def test_distinct_property_caps_the_allocations_for_each_value(cluster):
    add_racks(cluster, a=[8, 8], b=[8])
    cluster.node("unracked", cpu=8)
    two_a_rack = {"cpu": 1, "constraints": [rule("rack", "distinct_property", "2")]}
    assert Counter(name[0] for name in nodes_of(cluster.submit("lab", count=4, **two_a_rack))) == {
        "a": 2,
        "b": 2,
    }
    assert "distinct_property rack 2" in cluster.submit("lab", count=5, status=422, **two_a_rack)["detail"]


def test_same_property_takes_the_tightest_rack_that_holds_the_whole_gang(cluster):
    add_racks(cluster, a=[1, 1], b=[4, 4], c=[1, 2])
    together = {"cpu": 1, "constraints": [rule("rack", "same_property")]}
    assert sorted(nodes_of(cluster.submit("lab", count=3, **together))) == ["c1", "c2", "c2"]
    assert cluster.submit("lab", count=9, status=422, **together)["code"] == "impossible"


def test_a_constraint_is_tested_once_for_a_class_unless_it_escapes(cluster, monkeypatch):
    for number in range(6):
        cluster.node(f"n{number}", cpu=1, attributes={"rack": f"r{number % 2}", "unique.id": str(number)})
    tested, matches = Counter(), Constraint.matches

    def counting(constraint, actual):
        tested[constraint.attribute] += 1
        return matches(constraint, actual)

    monkeypatch.setattr(Constraint, "matches", counting)
    constraints = [rule("rack", "=", "r1"), rule("unique.id", ">", "1"), rule("node.name", "!=", "n3")]
    assert nodes_of(cluster.submit("lab", cpu=1, constraints=constraints)) == ["n5"]
    assert tested == {"rack": 2, "unique.id": 6, "node.name": 6}


def test_a_class_that_one_request_rejected_is_open_to_the_next(cluster):
    add_racks(cluster, a=[2], b=[2])
    cluster.put("/v1/queues/picky", {"constraints": [rule("rack", "=", "a")]})
    _, waiting = (cluster.submit("lab", cpu=2, queue="picky") for _ in range(2))
    assert waiting["state"] == "pending"
    cluster.put("/v1/queues/picky", {"constraints": [rule("rack", "=", "b")]})
    assert nodes_of(cluster.job(waiting)) == ["b1"]


def test_the_constraints_of_a_queue_and_its_job_both_hold_and_stay_apart(cluster):
    add_racks(cluster, a=[1], b=[2], c=[3])
    not_a, not_b = rule("rack", "!=", "a"), rule("rack", "!=", "b")
    cluster.put("/v1/queues/picky", {"constraints": [not_a]})
    job = cluster.submit("lab", cpu=1, queue="picky", constraints=[not_b])
    assert (nodes_of(job), job["constraints"]) == (["c1"], [not_b])
    assert cluster.get("/v1/queues/picky")["constraints"] == [not_a]
    assert nodes_of(cluster.submit("lab", cpu=1, queue="picky")) == ["b1"]


@pytest.mark.parametrize("quota", ["private", "shared_limit"])
def test_a_job_that_two_quotas_stop_wakes_when_either_grows(cluster, quota):
    cluster.node("n1", cpu=8)
    cluster.project("lab", private={"cpu": 1}, shared_limit={"cpu": 1})
    jobs = [cluster.submit("lab", cpu=1) for _ in range(3)]
    assert cluster.states(*jobs) == ["running", "running", "pending"]
    cluster.patch("/v1/projects/lab", {quota: {"cpu": 2}})
    assert cluster.states(jobs[2]) == ["running"]


def test_nodes_of_one_class_are_each_judged_on_their_own_resources_and_state(cluster):
    cluster.node("no-disk", cpu=1)
    for name in ("down", "draining", "full", "good"):
        cluster.node(name, cpu=1, disk="1G")
    cluster.post("/v1/nodes/down/down")
    cluster.post("/v1/nodes/draining/drain")
    assert [nodes_of(cluster.submit("lab", cpu=1, disk="1G")) for _ in range(3)] == [["full"], ["good"], []]


def test_a_waiting_job_wakes_when_a_node_joins_or_comes_to_suit_it(cluster):
    add_racks(cluster, a=[1], b=[1])
    jobs = [cluster.submit("lab", cpu=1, constraints=[rule("rack", "=", "a")]) for _ in range(3)]
    cluster.node("b1", cpu=1, attributes={"rack": "a"})
    assert cluster.states(*jobs) == ["running", "running", "pending"]
    cluster.node("other", cpu=1, attributes={"rack": "a", "never": "seen"})
    assert nodes_of(cluster.job(jobs[2])) == ["other"]


@pytest.mark.parametrize(
    ("placement", "nodes", "devices"),
    [("binpack", ["n1"] * 4, [0, 0, 1, 1]), ("spread", ["n1", "n2"] * 2, [0, 0, 1, 1])],
)
def test_binpack_fills_nodes_and_devices_and_spread_empties_none(cluster, placement, nodes, devices):
    cluster.patch("/v1/scheduler", {"placement": placement})
    for name in ("n1", "n2"):
        cluster.node(name, cpu=8, gpu=2)
    jobs = [cluster.submit("lab", cpu=1, gpu=0.5) for _ in range(4)]
    assert [nodes_of(job)[0] for job in jobs] == nodes
    assert [devices_of(job)[0] for job in jobs] == devices


def test_spread_deals_a_gang_over_the_nodes(cluster):
    cluster.patch("/v1/scheduler", {"placement": "spread"})
    add_racks(cluster, a=[8, 8])
    assert Counter(nodes_of(cluster.submit("lab", cpu=1, count=4))) == {"a1": 2, "a2": 2}


def test_parts_of_two_devices_do_not_make_one(cluster):
    cluster.node("n1", gpu=2)
    assert [cluster.submit("lab", gpu=0.6)["state"] for _ in range(3)] == ["running", "running", "pending"]


def test_affinities_are_weighed_together_and_never_keep_a_job_waiting(cluster):
    add_racks(cluster, a=[1], b=[1], c=[1], d=[1])
    affinities = [
        rule("rack", "=", "a") | {"weight": -10},
        rule("rack", "=", "c") | {"weight": 30},
        rule("rack", ">=", "c") | {"weight": 20},
    ]
    jobs = [cluster.submit("lab", cpu=1, affinities=affinities) for _ in range(4)]
    assert [nodes_of(job) for job in jobs] == [["c1"], ["d1"], ["b1"], ["a1"]]


def test_a_gang_is_spread_over_an_attribute_as_evenly_as_room_allows(cluster):
    add_racks(cluster, a=[8, 8], b=[8], c=[1])
    gang = cluster.submit("lab", cpu=1, count=7, spread_over="rack")
    assert Counter(name[0] for name in nodes_of(gang)) == {"a": 3, "b": 3, "c": 1}


@pytest.mark.parametrize(("first_back", "expected"), [(("a1", "a2"), "a2"), (("a1",), "a1")])
def test_a_job_avoids_the_node_on_which_it_failed_if_it_can(cluster, first_back, expected):
    add_racks(cluster, a=[1, 8])
    job = cluster.submit("lab", cpu=1, requeue=True)
    assert nodes_of(job) == ["a1"]
    cluster.patch("/v1/scheduler", {"enabled": False})
    for name in ("a1", "a2"):
        cluster.post(f"/v1/nodes/{name}/down")
    for name in first_back:
        cluster.post(f"/v1/nodes/{name}/up")
    cluster.patch("/v1/scheduler", {"enabled": True})
    assert nodes_of(cluster.job(job)) == [expected]


@pytest.mark.parametrize("placement", ["binpack", "spread", "least-fragmentation"])
def test_cpu_jobs_keep_off_gpu_nodes_while_others_have_room(cluster, placement):
    cluster.patch("/v1/scheduler", {"placement": placement})
    cluster.node("gpu-small", cpu=2, gpu=1)
    cluster.node("gpu-large", cpu=64, gpu=1)
    cluster.node("plain", cpu=4)
    names = [nodes_of(cluster.submit("lab", cpu=2))[0] for _ in range(3)]
    assert [name.partition("-")[0] for name in names] == ["plain", "plain", "gpu"]
