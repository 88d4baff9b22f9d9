"""`tenure replay`. Where a live server makes the log, the figures are worked out by hand."""

import json
from pathlib import Path

import pytest

from support.cluster import HOUR, at
from support.logs import random_log, rewrite, rows_of
from support.scripted_agent import ScriptedAgent
from tenure.api.cluster_file import read_cluster_patch
from tenure.cli.main import main

TRACE = Path(__file__).parents[2] / "examples" / "trace.swf"
ONE_MORE_NODE = "nodes:\n  extra: {resources: {cpu: 4}}"
CLOUD = """
queues: {default: {cloud: true}}
providers:
  sky: {driver: virtual, idle_timeout: 1m, types: {big: {resources: {cpu: 8}, price: 6}}}
"""


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    data = tmp_path_factory.mktemp("simulated")
    with pytest.raises(SystemExit):
        main(["simulate", str(TRACE), "--data", str(data)])
    return data


@pytest.fixture
def data(cluster):
    """The folder of a live server with one node of 4 CPUs."""
    cluster.node("a", cpu=4)
    cluster.project("lab")
    return cluster.storage.data


def in_turn(cluster, **fields):
    """Two jobs of an hour each that take the whole node, submitted at 0 and at 10 minutes."""
    first = cluster.submit("lab", cpu=4, **fields)
    cluster.advance_to(600)
    second = cluster.submit("lab", cpu=4, **fields)
    for job, end in ((first, HOUR), (second, 2 * HOUR)):
        cluster.advance_to(end)
        cluster.release(job)


def waits(report):
    return {job["id"]: job["what_if_wait_seconds"] for job in report["most_changed"]}


def assert_reproduced(report):
    assert report["jobs_moved"] == (report["drift"] or {"jobs_moved": 0})["jobs_moved"] == 0
    for comparison in (report["total"], *report["projects"].values()):
        assert comparison["what_if"] == comparison["actual"]


def test_with_no_changes_a_simulated_log_is_reproduced_and_its_decisions_verify(tenure, replay, simulated):
    assert_reproduced(whole := replay(simulated))
    assert_reproduced(
        part := replay(simulated, "", "--from", "2024-01-03T12:00Z", "--to", "2024-01-05T12:00Z")
    )
    assert whole["jobs"] == 805 > part["jobs"] > 100
    assert json.loads(tenure("verify", "--data", simulated, "--decisions", "--json").out)["passes"] > 500


def test_no_backfill_gives_what_a_simulation_without_it_gives(tenure, replay, simulated):
    expected = json.loads(tenure("simulate", TRACE, "--backfill", "none", "--json").out)
    report = replay(simulated, "scheduler: {backfill: none}")
    assert report["jobs_moved"] > 100
    for figure in ("jobs", "mean_wait_seconds", "p95_wait_seconds", "utilization"):
        assert report["total"]["what_if"][figure] == pytest.approx(expected[figure], rel=1e-12)
    for name, project in expected["projects"].items():
        assert report["projects"][name]["what_if"]["mean_wait_seconds"] == project["mean_wait_seconds"]


@pytest.mark.parametrize("seed", [5, 16, 24, 35])
def test_a_random_history_is_reproduced_from_its_start_and_from_its_middle(replay, tmp_path, seed):
    seen = random_log(data := tmp_path / "data", seed, 150)
    assert min(seen["job.requeued.v1"], seen["job.changed.v1"]) > 0
    assert_reproduced(replay(data))
    assert_reproduced(replay(data, "", "--from", seen.total() // 2))


def test_a_simulation_with_a_cloud_is_reproduced_even_from_while_an_instance_boots(tenure, replay, tmp_path):
    rows = (f"{n} {n * 200} -1 500 4 -1 -1 4 -1 -1 1 1 1 -1 -1 -1 -1 -1\n" for n in range(1, 9))
    (trace := tmp_path / "trace").write_text("; UnixStartTime: 1000000000\n" + "".join(rows))
    (file := tmp_path / "cluster.yaml").write_text(ONE_MORE_NODE + CLOUD)
    ran = json.loads(tenure("simulate", trace, "--cluster", file, "--data", tmp_path / "data", "--json").out)
    assert_reproduced(report := replay(tmp_path / "data"))
    assert report["total"]["actual"]["cost"] == pytest.approx(ran["cloud_cost"], abs=1e-5)
    assert ran["cloud_cost"] > 0
    assert_reproduced(replay(tmp_path / "data", "", "--from", "2001-09-09T01:54:00Z"))

    def name_a_real_driver(topic, stored):
        if topic == "provider.configured":
            stored["data"]["after"]["driver"] = "ec2"

    rewrite(tmp_path / "data", name_a_real_driver)
    report = replay(tmp_path / "data", "providers: {sky: {idle_timeout: 1h}}", "--from", "2001-09-09T01:54Z")
    assert report["total"]["what_if"]["cost"] > report["total"]["actual"]["cost"] + 5


def test_another_node_ends_the_wait_and_the_live_log_is_left_alone(cluster, data, replay, tenure, tmp_path):
    cluster.put("/v1/rates/list", {"start": at(1800), "shared": {"cpu": 0.5}})
    in_turn(cluster)
    before = rows_of(cluster.storage)
    report = replay(data, ONE_MORE_NODE)
    actual, unchanged, what_if = report["projects"]["lab"].values()
    assert actual == unchanged
    assert [actual[name] for name in ("mean_wait_seconds", "p95_wait_seconds", "utilization")] == [
        1500,
        3000,
        1,
    ]
    assert (what_if["mean_wait_seconds"], what_if["utilization"]) == (0, pytest.approx(7200 / (2 * 4200)))
    assert (actual["cost"], what_if["cost"]) == (2 * 1.5, pytest.approx(2 * (1800 + 2400) / HOUR))
    assert (waits(report), report["drift"]["jobs_moved"]) == ({2: 0}, 0)
    assert "25m -> 0s" in tenure("replay", "--data", data, "--with", tmp_path / "changes.yaml").out
    assert rows_of(cluster.storage) == before


def test_a_new_provider_runs_commands_and_its_idle_time_is_in_the_total(cluster, replay):
    agent = ScriptedAgent(cluster, "a", cpu=4)
    cluster.project("lab")
    for job in [cluster.submit("lab", cpu=4, command=["train"]) for _ in range(2)]:
        agent.start_all()
        for _ in range(12):
            cluster.advance(50)
            agent.report()
        agent.exit(job)
    report = replay(cluster.storage.data, CLOUD)
    assert (waits(report), report["drift"]["jobs_moved"]) == ({2: 120}, 0)
    assert report["projects"]["lab"]["what_if"]["cost"] == 6 * 0.5 * 600 / HOUR
    assert report["total"]["what_if"]["cost"] == 6 * (120 + 600 + 60) / HOUR


def test_changes_stay_in_force_while_other_recorded_changes_take_effect(cluster, data, replay):
    cluster.submit("lab", cpu=2, time_limit=HOUR)
    cluster.advance(10)
    cluster.project("lab", shared_limit={"cpu": 2}, max_lifetime=100)
    for _ in range(2):
        cluster.submit("lab", cpu=2)
    cluster.advance(2 * HOUR)
    for limit in ("{cpu: 4}", "{cpu: null}", "null"):
        assert waits(replay(data, f"projects: {{lab: {{shared_limit: {limit}}}}}")) == {2: 0, 3: 100}


def test_a_change_waits_for_an_object_that_is_made_later_and_a_removal_lasts(cluster, data, replay):
    cluster.submit("lab", cpu=4, time_limit=1000)
    cluster.advance(10)
    cluster.node("b", cpu=2)
    cluster.submit("lab", cpu=4, time_limit=100)
    cluster.submit("lab", cpu=1, time_limit=100)
    cluster.advance(10)
    cluster.node("b", cpu=3)
    cluster.advance(HOUR)
    assert waits(replay(data, "nodes: {b: {resources: {cpu: 8}}}")) == {2: 0}
    assert waits(replay(data, "nodes: {b: null}")) == {3: 1090}


def test_arrays_and_dependencies_follow_their_jobs_when_a_refusal_shifts_the_ids(cluster, data, replay):
    cluster.release(cluster.submit("lab", cpu=4))
    body = {"job": {"project": "lab", "resources": {"cpu": 2}}, "indexes": "3,7"}
    array = cluster.post("/v1/arrays", body)
    last = cluster.submit("lab", cpu=1, after=[{"array": array["id"], "on": "success"}])
    orphan = cluster.submit("lab", cpu=1, after=[1])
    for job in (2, 3, last, orphan):
        cluster.advance(100)
        cluster.release(job)
    report = replay(data, "nodes: {a: {resources: {cpu: 2}}}")
    assert waits(report) == {1: None, 3: 100, 4: 300, 5: None}
    assert report["total"]["what_if"]["refused"] == 2
    assert "could never start" in report["warnings"][0]


def test_a_dependency_on_a_job_that_ended_before_the_start_is_met(cluster, data, replay):
    cluster.release(cluster.submit("lab", cpu=1))
    cluster.advance(100)
    cluster.submit("lab", cpu=1, after=[1], time_limit=10)
    cluster.advance(100)
    assert_reproduced(report := replay(data, "", "--from", at(50)))
    assert (report["jobs"], report["total"]["what_if"]["never_started"]) == (1, 0)


def test_holds_cancellations_lapses_adoptions_and_retries_are_replayed(cluster, replay):
    def wait(seconds):
        cluster.advance(seconds)
        agent.report()

    agent = ScriptedAgent(cluster, "a", cpu=4)
    cluster.project("lab")
    adoption = {"project": "lab", "resources": {"cpu": 1}, "nodes": ["a"], "external_id": "vm"}
    adopted = cluster.post("/v1/adoptions", adoption)
    flaky = cluster.submit("lab", cpu=2, command=["train"], retries=1)
    cluster.submit("lab", cpu=1, ttl=25)
    held, impatient, still_running = (cluster.submit("lab", cpu=4) for _ in range(3))
    cluster.post(f"/v1/jobs/{held['id']}/hold")
    for exit_code in (1, 0):
        agent.start_all()
        wait(20)
        agent.exit(flaky, exit_code)
    cluster.post(f"/v1/jobs/{impatient['id']}/cancel")
    wait(20)
    cluster.release(adopted)
    wait(20)
    cluster.post(f"/v1/jobs/{held['id']}/resume")
    assert cluster.states(flaky, held, still_running) == ["completed", "pending", "running"]
    assert_reproduced(report := replay(cluster.storage.data))
    assert report["total"]["what_if"]["never_started"] == 2
    assert waits(replay(cluster.storage.data, "nodes: {a: {resources: {cpu: 16}}}"))[impatient["id"]] == 0


def test_an_evicted_job_runs_once_where_nothing_evicts_it(cluster, data, replay):
    victim = cluster.submit("lab", cpu=4, preemptible=True, requeue=True, priority=10)
    cluster.advance(100)
    urgent = cluster.submit("lab", cpu=4)
    for job, run_time in ((urgent, 50), (victim, 300)):
        cluster.advance(run_time)
        cluster.release(job)
    actual, _, what_if = replay(data, ONE_MORE_NODE)["total"].values()
    assert (actual["evictions"], what_if["evictions"]) == (1, 0)
    assert what_if["utilization"] == pytest.approx((300 + 50) / (2 * 300))


def test_a_job_that_would_not_have_been_evicted_has_moved_though_it_started_at_the_same_time(
    cluster, data, replay
):
    victim = cluster.submit("lab", cpu=4, preemptible=True, requeue=True, priority=10)
    cluster.advance(100)
    cluster.submit("lab", cpu=4)
    cluster.advance(50)
    cluster.project("later")
    report = replay(data, ONE_MORE_NODE)
    assert (report["jobs_moved"], waits(report)) == (1, {victim["id"]: 0})


def test_a_job_that_still_waits_is_not_started_beyond_the_end_of_the_log(cluster, data, replay):
    booking = {"nodes": ["a"], "start": at(HOUR), "duration": HOUR, "projects": ["lab"]}
    cluster.put("/v1/reservations/course", booking)
    cluster.submit("lab", cpu=1, reservation="course")
    assert_reproduced(replay(data))


def test_a_reservation_can_be_shortened_removed_or_added(cluster, data, replay):
    cluster.submit("lab", cpu=1, time_limit=10)
    cluster.advance(50)
    cluster.put("/v1/reservations/upkeep", {"nodes": ["a"], "start": at(100), "duration": HOUR})
    cluster.submit("lab", cpu=1, time_limit=100)
    cluster.advance(2 * HOUR)
    assert waits(replay(data, "reservations: {upkeep: {duration: 10m}}")) == {2: 650}
    assert waits(replay(data, "reservations: {upkeep: null}")) == {2: 0}
    added = f"reservations: {{early: {{nodes: a, start: '{at(5)}', duration: 20s}}}}"
    assert waits(replay(data, added)) == {1: 25}


def test_time_in_which_the_server_was_down_shows_as_drift(cluster, data, replay):
    for _ in range(2):
        cluster.submit("lab", cpu=4, time_limit=100)
    cluster.restart(down_for=500)
    cluster.advance(200)
    report = replay(data, ONE_MORE_NODE)
    assert report["drift"] == {"jobs_moved": 1, "mean_seconds": 200, "max_seconds": 400}
    (job,) = report["most_changed"]
    assert [job[f"{run}_wait_seconds"] for run in ("actual", "unchanged", "what_if")] == [500, 100, 0]


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ("scheduler:\n  backfil: none", (), "line 2: scheduler: 'backfil' is not a field. Did you mean"),
        ("scheduler: {backfill: never}", (), "is not one of"),
        ("nodes: {aa: null}", (), "There is no node 'aa'"),
        ("nodes: {new: {owner: lab}}", (), "resources"),
        ("projects: {lab: {private: {tpu: 1}}}", (), "tpu"),
        ("", ("--from", at(3 * HOUR)), "nothing to replay"),
        ("", ("--from", at(700), "--to", at(100)), "Give a later --to"),
        ("", ("--to", 999), "no position 999"),
    ],
)
def test_a_mistake_is_named(cluster, data, replay, changes, options, words):
    in_turn(cluster)
    assert words in replay(data, changes, *options, status=1)


def test_a_report_is_a_page_in_which_names_stay_text_and_never_replaces_the_log(
    cluster, data, replay, tmp_path
):
    in_turn(cluster, name="<b>bold</b>")
    replay(data, ONE_MORE_NODE, "--report", page := tmp_path / "report.html")
    assert "&lt;b&gt;bold" in page.read_text()
    assert "would overwrite" in replay(data, "", "--report", cluster.storage.file, status=1)


def test_a_misspelt_project_is_added_with_a_warning(cluster, data, replay):
    in_turn(cluster)
    assert "Did you mean 'lab'?" in replay(data, "projects: {labs: {share: 2}}")["warnings"][0]


def test_a_changes_file_keeps_only_what_it_gives_and_its_nulls(tmp_path):
    text = "nodes:\n  n[1-2]: {resources: {GPU: ~, cpu: 500m}}\n  old: ~\nqueues:\npool: {enabled: no}\n"
    (file := tmp_path / "changes.yaml").write_text(text)
    node = {"resources": {"gpu": None, "cpu": 0.5}}
    expected = {"nodes": {"n1": node, "n2": node, "old": None}, "pool": {"enabled": False}}
    assert read_cluster_patch(file) == expected
