"""Resource-hours and cost."""

import csv
import io
from functools import partial

import pytest

from support.calls import ADMIN_TOKEN
from support.cluster import DAY, HOUR, at
from tenure.api.client import Client
from tenure.domain.events import DEADLINE
from tenure.domain.instance import InstanceNotBuilt
from tenure.service import instances
from tenure.service.writer import Request
from tenure.simulation.virtual_cloud import answers_to


@pytest.fixture(autouse=True)
def _lab(cluster):
    cluster.node("gpu-01", cpu=8, gpu=4, memory="64GiB", attributes={"gpu.model": "A100", "rack": "a"})
    cluster.project("vision", private={"gpu": 1})


def usage(cluster, query="", show=lambda row: row["hours"]):
    """By the row's groups, and for what no job used by its kind too."""
    rows = cluster.get(f"/v1/usage?{query}")["rows"]
    keys = ([*row["group"].values(), *([row["kind"]] if row["kind"] != "jobs" else [])] for row in rows)
    return {" ".join(filter(None, key)): show(row) for key, row in zip(keys, rows, strict=True)}


costs = partial(usage, show=lambda row: row["cost"])


def test_a_job_is_charged_while_its_queue_is_paused(cluster):
    cluster.put("/v1/queues/night", {})
    jobs = [cluster.submit("vision", cpu=1, queue=queue) for queue in ("default", "night")]
    cluster.advance(60)
    cluster.patch("/v1/queues/night", {"state": "paused"})
    cluster.advance(60)
    cluster.patch("/v1/queues/night", {"state": "running"})
    cluster.advance(60)
    for job in jobs:
        cluster.release(job)
    cluster.advance(HOUR)
    assert usage(cluster, "by=queue") == {"default": {"cpu": 180 / HOUR}, "night": {"cpu": 180 / HOUR}}


def test_running_work_is_split_at_local_midnights_as_the_clocks_change(cluster):
    cluster.submit("vision", cpu=1)
    cluster.advance(250 * DAY + 5 * DAY)
    days = usage(cluster, "by=day&zone=America/New_York", lambda row: row["hours"]["cpu"])
    assert {day: hours for day, hours in days.items() if hours != 24} == {
        "2027-02-28": 5,
        "2027-03-14": 23,
        "2027-11-07": 25,
        "2027-11-10": 19,
    }
    months = usage(cluster, "by=month&zone=Europe/Paris&since=2027-03&until=2027-05")
    assert months == {"2027-03": {"cpu": 31 * 24 - 2}, "2027-04": {"cpu": 30 * 24}}
    assert usage(cluster, "by=day&zone=Asia/Kathmandu&until=2027-03-02") == {"2027-03-01": {"cpu": 18.25}}


def test_a_resized_job_counts_at_each_size_and_adopted_work_from_when_it_began(cluster):
    job = cluster.submit("vision", cpu=1, memory="2GiB", user="ada")
    cluster.advance(HOUR)
    cluster.patch(f"/v1/jobs/{job['id']}", {"resources": {"cpu": 3}})
    cluster.advance(HOUR)
    before = cluster.position()
    body = {"resources": {"cpu": 1}, "nodes": ["gpu-01"], "external_id": "vm", "started_at": at(-HOUR)}
    cluster.post("/v1/adoptions", {"project": "vision", "user": "alan", **body})
    assert usage(cluster, "by=user") == {"ada": {"cpu": 4, "memory": 4}, "alan": {"cpu": 3}}
    assert usage(cluster, f"by=user&at={before}") == {"ada": {"cpu": 1, "memory": 2}}


def test_nodes_count_with_the_attributes_that_they_had_then(cluster):
    cluster.submit("vision", gpu=1, user="ada")
    cluster.submit("vision", cpu=1, user="alan")
    cluster.advance(HOUR)
    cluster.patch("/v1/nodes/gpu-01", {"attributes": {"gpu.model": "H100", "rack": "b"}})
    cluster.advance(2 * HOUR)
    cluster.delete("/v1/nodes/gpu-01?force=true")
    cluster.advance(HOUR)
    assert usage(cluster, "by=model") == {"": {"cpu": 3}, "A100": {"gpu": 1}, "H100": {"gpu": 2}}
    assert usage(cluster, "by=user&model=A100") == {"ada": {"gpu": 1}}
    assert usage(cluster, "by=node&constraint=rack=b") == {"gpu-01": {"cpu": 2, "gpu": 2}}
    assert usage(cluster, "constraint=rack=c") == usage(cluster, "user=nobody") == {}


def test_each_hour_is_priced_by_the_rate_and_the_tier_of_its_time(cluster):
    first = {"start": at(HOUR), "private": {"gpu": 9, "gpu:A100": 0.1}, "shared": {"gpu": 2, "memory": 0.01}}
    cluster.post(
        "/v1/apply", {"rates": {"first": first, "second": {"start": at(4 * HOUR), "shared": {"gpu": 5}}}}
    )
    cluster.submit("vision", gpu=1)
    cluster.submit("vision", gpu=0.5, memory="512MiB")
    cluster.advance(6 * HOUR)
    assert costs(cluster, "by=tier") == {"private": 0.3, "shared": 8.015}
    cluster.advance(1)
    cluster.delete("/v1/rates/second")
    assert costs(cluster, f"by=tier&until={at(6 * HOUR)}") == {"private": 0.5, "shared": 5.025}
    assert cluster.get(f"/v1/usage?at={at(6 * HOUR)}")["cost"] == 8.315


def test_two_rates_cannot_start_together_but_one_can_be_renamed(cluster):
    cluster.put("/v1/rates/old", {"start": at(0)})
    assert cluster.put("/v1/rates/new", {"start": at(0)}, status=409)["code"] == "rate_conflict"
    cluster.put("/v1/rates/new", {"start": at(1), "shared": {"gpus": 1}}, status=422)
    cluster.put("/v1/rates/new", {"start": at(1), "shared": {"gpu": -1}}, status=422)
    cluster.post("/v1/apply?prune=true", {"rates": {"new": {"start": at(0)}}})
    assert [rate["name"] for rate in cluster.items("/v1/rates")] == ["new"]


def test_what_a_reservation_leaves_unused_has_a_row_and_maintenance_has_none(cluster):
    cluster.node("cpu-01", cpu=4)
    cluster.put("/v1/rates/all", {"start": at(0), "reserved": {"cpu": 1}})
    booking = {"start": at(HOUR), "duration": "2h"}
    cluster.put("/v1/reservations/course", {"nodes": ["cpu-01"], "projects": ["vision"], **booking})
    cluster.put("/v1/reservations/upkeep", {"nodes": ["gpu-01"], **booking})
    cluster.submit("vision", cpu=3, reservation="course", time_limit="1h")
    cluster.advance(2.5 * HOUR)
    cluster.restart(down_for=DAY)
    assert usage(cluster) == {"vision": {"cpu": 3}, "vision unused_reservation": {"cpu": 5}}
    assert costs(cluster) == {"vision": 3, "vision unused_reservation": 5}
    assert cluster.get("/v1/usage")["rows"][1]["reservation"] == "course"


class Cloud:
    """Answers for the virtual driver, one step at a time."""

    def __init__(self, cluster):
        self._cluster, self._due = cluster, []
        cluster.runtime.observers.append(self._hear)
        types = {"big": {"resources": {"cpu": 16, "memory": "16GiB"}, "price": 4}}
        cluster.put(
            "/v1/providers/sky",
            {"driver": "virtual", "types": types, "idle_timeout": "1h", "boot_timeout": "2h"},
        )
        cluster.patch("/v1/queues/default", {"cloud": True})
        cluster.delete("/v1/nodes/gpu-01")

    def answer(self):
        self.run(self._due.pop(0))

    def run(self, command):
        self._cluster._run(self._cluster.runtime.execute(Request(command, DEADLINE), lambda *_: None))

    def _hear(self, state, records):
        self._due += [command for record in records for _, command in answers_to(record, 0)]


def test_jobs_share_the_price_of_an_instance_and_the_rest_is_idle(cluster):
    cloud = Cloud(cluster)
    first = cluster.submit("vision", cpu=12, memory="1GiB", user="ada")
    cloud.answer()
    cluster.advance(HOUR)
    cloud.answer()
    cluster.advance(HOUR)
    second = cluster.submit("vision", cpu=1, memory="12GiB", user="alan")
    cluster.advance(HOUR)
    cluster.release(first)
    cluster.release(second)
    cluster.advance(HOUR)
    cloud.answer()
    cluster.advance(HOUR)
    assert costs(cluster, "by=user") == {"ada": 3 + 2, "alan": 2, "idle_cloud": 4 + 1 + 0 + 4}
    assert cluster.get("/v1/usage")["cost"] == cluster.get("/v1/providers/sky")["spent_this_month"]
    assert usage(cluster, "by=node")["sky@1 idle_cloud"]["cpu"] == 16 + 4 + 3 + 16
    told = [line["text"] for line in cluster.get("/v1/jobs/1/story")["lines"]]
    assert any("sky@1 is rented: big from sky, at 4.00 an hour." in text for text in told)
    assert cluster.get("/v1/nodes/sky@1/story")["lines"][-1]["text"].startswith("Instance sky@1 is gone")


def test_an_instance_that_was_never_paid_for_costs_nothing_once_that_is_known(cluster):
    cloud = Cloud(cluster)
    job = cluster.submit("vision", cpu=1)
    cloud.answer()
    cluster.advance(HOUR / 2)
    cluster.release(job)
    cloud.run(lambda live: instances.end_instance(live, live.state.instances[1], "refused", "No."))
    then = cluster.position()
    cloud.run(lambda live: live.emit(InstanceNotBuilt(1)))
    cloud.run(lambda live: instances.confirm_gone(live, live.state.instances[1]))
    assert (costs(cluster), costs(cluster, f"at={then}")) == ({}, {"idle_cloud": 2})


def test_csv_keeps_names_from_being_formulas(cluster):
    users = ["=1+1", "@SUM(A1)", "a;=1", 'o"neil, 日本', "-2"]
    for user in users:
        cluster.submit("vision", cpu=0.001, memory="1GiB", user=user)
    cluster.advance(36)
    with Client(cluster.url, ADMIN_TOKEN) as client:
        rows = list(csv.DictReader(io.StringIO(client.history.usage_csv(by=["user"]).decode())))
    assert {row["user"] for row in rows} == {"'=1+1", "'@SUM(A1)", "a;'=1", 'o"neil, 日本', "'-2"}
    assert {(row["cpu_hours"], row["memory_gib_hours"], row["cost"]) for row in rows} == {
        ("0.00001", "0.01", "0")
    }


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("by=projects", "Did you mean 'project'?"),
        ("by=day,month", "Keep one."),
        ("zone=Paris", "Europe/Paris"),
        ("since=March", "is not a time"),
        ("since=0001-01-01&zone=Asia/Tokyo", "out of range"),
        ("since=2027-04&until=2027-03", "not later than since"),
        ("constraint=distinct_hosts", "constraint"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(cluster, query, said):
    assert said in cluster.get(f"/v1/usage?{query}", status=422)["detail"]


def test_intervals_say_who_held_which_node_when(cluster):
    cluster.node("cpu-01", cpu=16)
    short, _ = cluster.submit("vision", gpu=1, count=2), cluster.submit("vision", cpu=12)
    cluster.advance(10)
    cluster.release(short)
    cluster.advance(10)

    def held(query):
        items = cluster.get(f"/v1/intervals?{query}")["items"]
        return [(one["job_id"], one["node"], one["resources"], one["end"]) for one in items]

    ended, running = (1, "gpu-01", {"gpu": 2}, at(10)), (2, "cpu-01", {"cpu": 12}, None)
    assert held("") == [ended, running]
    assert held("node=gpu-01") == [ended]
    assert held(f"since={at(10)}") == held("limit=1") == [running]
    assert held(f"at={at(5)}&node=gpu-01") == [(*ended[:3], None)]
    assert held("project=speech") == held(f"since={at(99)}&until={at(100)}") == []
