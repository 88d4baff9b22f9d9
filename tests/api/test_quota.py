"""Private quotas: what they guarantee, what they refuse, and what is charged to them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

NOTHING = {"private": {}, "shared": {}}


@pytest.fixture
def cluster(cluster):
    cluster.node("cpu-01", cpu=16, memory="64GiB")
    cluster.project("vision", private={"cpu": 4})
    return cluster


@pytest.fixture
def two_models(cluster):
    cluster.node("a100", gpu=4, attributes={"gpu.model": "A100"})
    cluster.node("v100", gpu=4, attributes={"gpu.model": "V100"})


def test_amounts_add_up_exactly(cluster):
    cluster.project("vision", private={"cpu": 0.3})
    jobs = [cluster.submit("vision", cpu=cpu, tier="private") for cpu in (0.1, "200m", 0.001)]
    assert cluster.states(*jobs) == ["running", "running", "pending"]
    assert cluster.used("vision")["private"] == {"cpu": 0.3}


def test_auto_is_private_while_that_has_room_and_then_shared(cluster):
    assert [cluster.submit("vision", cpu=3)["tier"] for _ in range(2)] == ["private", "shared"]
    assert cluster.used("vision") == {"private": {"cpu": 3}, "shared": {"cpu": 3}}


def test_auto_is_decided_when_the_job_starts(cluster):
    private = cluster.submit("vision", cpu=4)
    cluster.submit("vision", cpu=12)
    waiting = cluster.submit("vision", cpu=4)
    assert (waiting["state"], waiting["tier"]) == ("pending", "auto")
    cluster.release(private)
    assert cluster.job(waiting)["tier"] == "private"


def test_shared_work_cannot_take_an_idle_guarantee(cluster):
    cluster.project("speech")
    assert cluster.states(*(cluster.submit("speech", cpu=cpu) for cpu in (12, 1))) == ["running", "pending"]
    assert cluster.submit("vision", cpu=4)["state"] == "running"


def test_a_job_that_takes_nothing_that_the_quota_names_cannot_use_it(cluster):
    assert cluster.submit("vision", memory="1GiB")["tier"] == "shared"
    problem = cluster.submit("vision", memory="1GiB", tier="private", status=422)
    assert "vision has no private quota of memory" in problem["detail"]


@pytest.mark.parametrize("private", [{"cpu": 4}, {"cpu": 4, "memory": "unlimited"}])
def test_what_a_quota_does_not_bound_must_be_free_in_the_pool(cluster, private):
    cluster.project("vision", private=private)
    cluster.project("speech", private={"memory": "32GiB"})
    hog = cluster.submit("speech", memory="30GiB", tier="shared")
    job = cluster.submit("vision", cpu=1, memory="4GiB", tier="private")
    assert (job["state"], job["reason"]["code"]) == ("pending", "pool_full")
    cluster.release(hog)
    assert cluster.states(job) == ["running"]


def test_apply_warns_of_a_quota_that_leaves_out_cpu_or_memory(cluster):
    projects = {"vision": {"private": {"cpu": 4}}, "speech": {"private": {"cpu": 1, "memory": "1GiB"}}}
    (warning,) = cluster.post("/v1/apply", {"projects": projects})["warnings"]
    assert "vision does not name memory" in warning


@pytest.mark.parametrize("unlimited", [-1, "unlimited"])
def test_an_unlimited_quota_grants_and_promises_nothing_until_it_is_used(cluster, unlimited):
    assert cluster.project("vision", private={"cpu": unlimited})["private"] == {"cpu": "unlimited"}
    assert cluster.get("/v1/pool")["size"]["cpu"] == 16
    assert cluster.submit("vision", cpu=1, tier="private")["state"] == "running"
    assert cluster.get("/v1/pool")["size"]["cpu"] == 15


def test_a_quota_of_instances_counts_allocations(cluster):
    cluster.project("vision", private={"cpu": 4, "instances": 1})
    cluster.submit("vision", cpu=1, tier="private")
    problem = cluster.submit("vision", cpu=1, tier="private", if_busy="refuse", status=409)
    assert "1 instance" in problem["detail"]
    cluster.submit("vision", cpu=1, count=2, tier="private", status=422)
    assert cluster.used("vision")["private"] == {"cpu": 1, "instances": 1}


def test_a_quota_can_name_any_resource_that_a_node_declares(cluster):
    cluster.node("licence-server", matlab=5)
    cluster.project("vision", private={"matlab": 2})
    jobs = [cluster.submit("vision", resources={"matlab": 2}, tier="private") for _ in range(2)]
    assert cluster.states(*jobs) == ["running", "pending"]
    assert cluster.get("/v1/pool")["size"]["matlab"] == 3


@pytest.mark.usefixtures("two_models")
class TestGpuModels:
    def test_a_plain_request_uses_a_quota_of_models_and_is_charged_as_both(self, cluster):
        cluster.project("vision", private={"gpu:V100": 2})
        job = cluster.submit("vision", gpu=2)
        assert (job["tier"], job["allocations"][0]["node"]) == ("private", "v100")
        assert cluster.used("vision")["private"] == {"gpu": 2, "gpu:V100": 2}

    def test_a_quota_of_models_covers_no_other_model(self, cluster):
        cluster.project("vision", private={"gpu:V100": 2})
        cluster.submit("vision", resources={"gpu:A100": 1}, tier="private", status=422)
        assert cluster.submit("vision", resources={"gpu:A100": 1})["tier"] == "shared"

    def test_models_promise_gpu_at_their_sum(self, cluster):
        cluster.project("vision", private={"gpu:V100": 3, "gpu:A100": 1})
        size = cluster.get("/v1/pool")["size"]
        assert (size["gpu"], size["gpu:A100"], size["gpu:V100"]) == (4, 3, 1)

    def test_shared_work_is_kept_off_a_promised_model(self, cluster):
        cluster.project("vision", private={"gpu:A100": 4})
        cluster.project("speech")
        assert cluster.submit("speech", gpu=4)["allocations"][0]["node"] == "v100"
        assert cluster.submit("vision", gpu=4)["state"] == "running"

    def test_a_quota_names_either_gpu_or_models(self, cluster):
        problem = cluster.put("/v1/projects/vision", {"private": {"gpu": 2, "gpu:A100": 1}}, status=422)
        assert "either gpu or GPU models" in problem["detail"]

    def test_a_release_refunds_the_model_that_was_charged(self, cluster):
        job = cluster.submit("vision", resources={"gpu:A100": 2})
        cluster.patch("/v1/nodes/a100", {"attributes": {"gpu.model": "H100"}})
        cluster.release(job)
        assert cluster.used("vision") == NOTHING
        assert cluster.get("/v1/pool")["used"] == {}


def test_a_release_refunds_the_tier_that_was_charged(cluster):
    job = cluster.submit("vision", cpu=2)
    cluster.project("vision")
    cluster.release(job)
    assert cluster.used("vision") == NOTHING


def test_a_shrunk_quota_evicts_nothing_and_new_work_waits_even_after_a_restart(cluster):
    cluster.project("vision", private={"cpu": 6})
    running = [cluster.submit("vision", cpu=3, tier="private") for _ in range(2)]
    cluster.project("vision", private={"cpu": 4})
    waiting = cluster.submit("vision", cpu=1, tier="private")
    for _ in range(2):
        project = cluster.get("/v1/projects/vision")
        assert (project["over_quota"], project["used"]["private"]) == (True, {"cpu": 6})
        assert cluster.states(*running, waiting) == ["running", "running", "pending"]
        assert cluster.get("/v1/pool")["size"]["cpu"] == 10
        cluster.restart()
    cluster.release(running[0])
    assert cluster.states(waiting) == ["running"]
    assert not cluster.get("/v1/projects/vision")["over_quota"]


def test_use_cannot_be_reset_by_writing_it(cluster):
    cluster.submit("vision", cpu=4, tier="private")
    cluster.put("/v1/projects/vision", cluster.get("/v1/projects/vision") | {"used": NOTHING})
    assert cluster.delete("/v1/projects/vision", status=409)["code"] == "project_in_use"
    cluster.submit("vision", cpu=4, tier="private", if_busy="refuse", status=409)
    assert cluster.used("vision")["private"] == {"cpu": 4}


def test_racing_requests_across_a_restart_fill_the_quota_exactly(cluster):
    def request(number):
        return cluster.submit("vision", cpu=1, tier="private", key=f"request-{number}")

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(request, range(10)))
        cluster.restart()
        jobs = list(threads.map(request, range(20)))
    assert sorted(job["id"] for job in jobs) == list(range(1, 21))
    assert len(cluster.items("/v1/jobs?state=running")) == 4
    assert cluster.used("vision")["private"] == cluster.get("/v1/nodes/cpu-01")["used"] == {"cpu": 4}


def test_a_job_that_is_cancelled_expires_and_is_released_at_once_is_refunded_once(cluster):
    cluster.submit("vision", cpu=1)
    job = cluster.submit("vision", cpu=2, time_limit=60, ttl=60)
    cluster.jump(60)
    with ThreadPoolExecutor(4) as threads:
        list(
            threads.map(cluster.post, [f"/v1/jobs/{job['id']}/{verb}" for verb in ("cancel", "release") * 2])
        )
    assert [event["data"]["amounts"]["cpu"] for event in cluster.events("project.refunded")] == [2]
    assert cluster.used("vision")["private"] == {"cpu": 1}


def test_a_project_shows_its_ceiling_and_is_held_to_it(cluster):
    cluster.node("cpu-01", cpu=8)
    cluster.project("speech", private={"cpu": 2})
    ceiling = cluster.project("vision", private={"cpu": 2})["ceiling"]["cpu"]
    assert ceiling == {"private": 2, "shared": 4, "total": 6, "largest_job": 4, "borrowable": 0}
    cluster.submit("vision", cpu=5, status=422)
    jobs = [cluster.submit("vision", cpu=cpu) for cpu in (4, 2, 1)]
    assert cluster.states(*jobs) == ["running", "running", "pending"]


def test_what_could_never_start_is_refused_with_the_numbers(cluster):
    before = cluster.position()
    problem = cluster.submit("vision", cpu=5, tier="private", status=422)
    (reason,) = problem["reasons"]
    assert problem["code"] == "impossible"
    assert (reason["code"], reason["limit"], reason["asked"]) == ("private_quota", 4, 5)
    assert "The most on one node is 16 CPUs" in cluster.submit("vision", cpu=17, status=422)["detail"]
    assert cluster.position() == before


def test_a_job_that_becomes_impossible_waits_says_so_and_blocks_nobody(cluster):
    first, large = (cluster.submit("vision", cpu=4, tier="private") for _ in range(2))
    small = cluster.submit("vision", cpu=1, tier="private")
    cluster.project("vision", private={"cpu": 2})
    cluster.release(first)
    assert cluster.states(large, small) == ["pending", "running"]
    assert cluster.job(large)["reason"]["code"] == "impossible"
    cluster.project("vision", private={"cpu": 5})
    assert cluster.states(large) == ["running"]


def test_a_refusal_to_queue_creates_no_job(cluster):
    assert cluster.submit("vision", cpu=4, tier="private", if_busy="refuse")["state"] == "running"
    before = cluster.position()
    problem = cluster.submit("vision", cpu=1, tier="private", if_busy="refuse", status=409)
    assert "vision uses 4 of its private quota of 4 CPUs; this needs 1" in problem["detail"]
    assert cluster.position() == before
    assert cluster.submit("vision", cpu=1)["id"] == 2


def test_a_priority_above_the_cap_is_refused_not_trimmed(cluster):
    assert "max_priority" in cluster.submit("vision", cpu=1, priority=51, status=422)["detail"]
    cluster.project("vision", max_priority=80)
    assert cluster.submit("vision", cpu=1, priority=80)["priority"] == 80
