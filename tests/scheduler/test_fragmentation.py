"""Placement by least fragmentation, each case beside what binpack does with it."""

import pytest

from support.cluster import Cluster

LEAST, BINPACK = "least-fragmentation", "binpack"


def prepare(cluster, placement):
    cluster.put("/v1/scheduler", {"placement": placement})
    cluster.project("vision")


def lately(cluster, times=1, **request):
    """Puts a request in the mix, and leaves the nodes as they were."""
    for _ in range(times):
        cluster.release(cluster.submit("vision", **request))


def on(node):
    return [{"attribute": "node.name", "operator": "=", "value": node}]


def nodes_of(job):
    return sorted(allocation["node"] for allocation in job["allocations"])


def device_of(job):
    return job["allocations"][0]["gpus"][0]["index"]


@pytest.mark.parametrize(("placement", "node"), [(BINPACK, "lean"), (LEAST, "rich")])
@pytest.mark.parametrize(("resource", "unit"), [("cpu", ""), ("memory", "GiB")])
@pytest.mark.parametrize("gpu", [0, 0.5, 1])
def test_a_hungry_job_goes_where_it_starves_no_gpu(cluster, placement, node, resource, unit, gpu):
    prepare(cluster, placement)
    cluster.node("lean", gpu=4, **{resource: f"32{unit}"})
    cluster.node("rich", gpu=4, **{resource: f"96{unit}"})
    lately(cluster, gpu=1, **{resource: f"8{unit}"})
    assert nodes_of(cluster.submit("vision", gpu=gpu, **{resource: f"30{unit}"})) == [node]


@pytest.mark.parametrize(("placement", "device"), [(BINPACK, 0), (LEAST, 1)])
def test_a_fraction_leaves_pieces_that_others_can_use(cluster, placement, device):
    prepare(cluster, placement)
    cluster.node("gpu-01", gpu=2)
    taken = [cluster.submit("vision", gpu=gpu) for gpu in (0.55, 0.46)]
    assert [device_of(job) for job in taken] == [0, 1]
    lately(cluster, 8, gpu=0.4)
    assert device_of(cluster.submit("vision", gpu=0.1)) == device


@pytest.mark.parametrize(("placement", "node"), [(BINPACK, "pair"), (LEAST, "triple")])
def test_whole_gpus_stay_in_the_numbers_that_are_asked_for(cluster, placement, node):
    prepare(cluster, placement)
    cluster.node("pair", gpu=2)
    cluster.node("triple", gpu=3)
    lately(cluster, gpu=2)
    assert nodes_of(cluster.submit("vision", gpu=1)) == [node]


@pytest.mark.parametrize(("placement", "node"), [(BINPACK, "a100"), (LEAST, "t4")])
@pytest.mark.parametrize("gpu", [0.5, 1])
@pytest.mark.parametrize("asks", [{"resources": {"gpu:A100": 1}}, {"gpu": 1, "queue": "fast"}])
def test_a_job_that_takes_any_model_leaves_the_one_that_others_need(cluster, placement, node, gpu, asks):
    prepare(cluster, placement)
    cluster.node("a100", gpu=2, attributes={"gpu.model": "A100"})
    cluster.node("t4", gpu=4, attributes={"gpu.model": "T4"})
    cluster.put("/v1/queues/fast", {"constraints": on("a100")})
    lately(cluster, **asks)
    assert nodes_of(cluster.submit("vision", gpu=gpu)) == [node]


def test_of_two_models_that_are_asked_for_alike_the_scarcer_is_left(cluster):
    prepare(cluster, LEAST)
    cluster.node("a100", gpu=2, attributes={"gpu.model": "A100"})
    cluster.node("t4", gpu=8, attributes={"gpu.model": "T4"})
    for model in ("A100", "T4", "T4"):
        lately(cluster, resources={f"gpu:{model}": 1})
    assert nodes_of(cluster.submit("vision", gpu=1)) == ["t4"]


@pytest.mark.parametrize(("placement", "node"), [(BINPACK, "lean"), (LEAST, "rich")])
def test_a_gang_is_weighed_by_all_that_it_would_put_on_a_node(cluster, placement, node):
    prepare(cluster, placement)
    # Either node could spare the CPUs of one allocation.
    cluster.node("lean", gpu=8, cpu=48)
    cluster.node("rich", gpu=8, cpu=96)
    lately(cluster, gpu=1, cpu=4)
    assert nodes_of(cluster.submit("vision", gpu=1, cpu=12, count=4)) == [node] * 4


def test_a_gang_of_fractions_fills_each_device_once(cluster):
    prepare(cluster, LEAST)
    cluster.node("gpu-01", gpu=2)
    lately(cluster, gpu=0.7)
    gang = cluster.submit("vision", gpu=0.3, count=6)
    assert sorted(allocation["gpus"][0]["index"] for allocation in gang["allocations"]) == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("gpu", [0, 1])
def test_with_no_gpus_or_no_mix_it_packs_like_binpack(cluster, gpu):
    prepare(cluster, LEAST)
    cluster.node("large", cpu=64, gpu=8 * gpu)
    cluster.node("small", cpu=8, gpu=2 * gpu)
    lately(cluster, cpu=7)
    assert nodes_of(cluster.submit("vision", cpu=7, gpu=gpu)) == ["small"]


def test_a_job_without_gpus_keeps_off_gpu_nodes_though_it_would_strand_nothing(cluster):
    prepare(cluster, LEAST)
    cluster.node("gpu-01", cpu=16, gpu=1)
    cluster.node("cpu-01", cpu=64)
    lately(cluster, gpu=1, cpu=1)
    assert nodes_of(cluster.submit("vision", cpu=4)) == ["cpu-01"]


def test_an_affinity_outweighs_the_scarcest_gpu(cluster):
    prepare(cluster, LEAST)
    cluster.node("rare", gpu=1)
    for number in range(4):
        cluster.node(f"plain-{number}", gpu=256)
    lately(cluster, gpu=1, constraints=on("rare"))
    liking = [on("rare")[0] | {"weight": 1}]
    assert nodes_of(cluster.submit("vision", gpu=1, affinities=liking)) == ["rare"]


def test_a_node_that_shrinks_under_its_work_is_still_weighed_rightly(cluster):
    prepare(cluster, LEAST)
    cluster.node("a100", gpu=2, attributes={"gpu.model": "A100"})
    cluster.node("t4", gpu=4, attributes={"gpu.model": "T4"})
    lately(cluster, 12, resources={"gpu:A100": 0.5})
    first, _ = (cluster.submit("vision", gpu=2, constraints=on("t4")) for _ in range(2))
    cluster.release(first)
    cluster.node("t4", gpu=3, attributes={"gpu.model": "T4"})
    job = cluster.submit("vision", gpu=0.5)
    assert (nodes_of(job), device_of(job)) == (["t4"], 0)


def test_a_dry_run_foretells_the_place_and_shows_the_loss(cluster):
    prepare(cluster, LEAST)
    cluster.node("pair", gpu=2)
    cluster.node("triple", gpu=3, cpu=1)
    cluster.node("lean", gpu=8, cpu=8)
    cluster.node("rich", gpu=8, cpu=96)
    lately(cluster, gpu=2)
    for resources in ({"gpu": 1}, {"gpu": 1, "cpu": 6}, {"gpu": 0.5, "cpu": 2}, {"gpu": 2, "cpu": 1}):
        foretold = cluster.post("/v1/jobs/dry-run", {"project": "vision", "resources": resources})
        assert foretold["allocations"] == cluster.submit("vision", **resources)["allocations"]
        assert foretold["funnel"]["candidates"][0]["parts"]["fragmentation"] < 0


@pytest.mark.parametrize("snapshot_every", [2, 1000])
def test_the_mix_outlives_its_jobs_and_a_restart(tmp_path, snapshot_every):
    with Cluster(tmp_path, snapshot_every=snapshot_every) as cluster:
        prepare(cluster, LEAST)
        cluster.node("pair", gpu=2)
        cluster.node("triple", gpu=3)
        lately(cluster, 21, gpu=2)
        cluster.catch_up()
        mix = cluster.inspect(lambda state: state.request_mix)
        assert mix.shapes
        assert mix.arrivals
        cluster.restart()
        assert cluster.inspect(lambda state: state.request_mix) == mix
        assert nodes_of(cluster.submit("vision", gpu=1)) == ["triple"]


def test_placement_follows_the_mix_as_it_changes(cluster):
    prepare(cluster, LEAST)
    cluster.node("pair", gpu=2)
    cluster.node("triple", gpu=3)
    for asked, node in ((2, "triple"), (3, "pair")):
        lately(cluster, 3, gpu=asked)
        job = cluster.submit("vision", gpu=1)
        assert nodes_of(job) == [node]
        cluster.release(job)
