"""`tenure simulate` from end to end. No job here could pass another, so any backfill gives these results."""

import subprocess
import sys
from pathlib import Path

import pytest

from tenure.api.client import Client

ROOT = Path(__file__).parents[2]
FOUR_SMALL_NODES = "nodes:\n  n[1-4]: {resources: {cpu: 1}}\n"
DUMP_HEADER = "JobID|Account|Submit|Start|ElapsedRaw|AllocTRES\n"


def job(job_id, submit, run, size, limit=-1, group=1):
    return f"{job_id} {submit} -1 {run} {size} -1 -1 {size} {limit} -1 1 1 {group} -1 -1 -1 -1 -1\n"


def swf(*jobs):
    return "; MaxProcs: 4\n; UnixStartTime: 1000000000\n" + "".join(jobs)


def causes(report):
    return {cause: skipped["count"] for cause, skipped in report["skipped_by_cause"].items()}


IN_TURN = swf(job(11, 50, 100, 4, limit=500), job(12, 60, 5, 3, group=2), job(13, 155, 95, 4))


@pytest.mark.parametrize("cluster", [None, FOUR_SMALL_NODES], ids=["one node", "gangs"])
def test_jobs_start_in_the_second_that_room_is_released(simulate, cluster):
    report, schedule = simulate(IN_TURN, cluster)
    assert schedule == {"11": (50, 50, 150), "12": (60, 150, 155), "13": (155, 155, 250)}
    assert (report["jobs"], report["skipped"], report["mean_wait_seconds"]) == (3, 0, 30)
    assert report["mean_bounded_slowdown"] == pytest.approx((1 + 95 / 10 + 1) / 3)
    assert report["utilization"] == pytest.approx((400 + 15 + 380) / (4 * 200))
    assert report["projects"]["2"]["mean_wait_seconds"] == 90


def test_rows_out_of_order_arrive_in_order(simulate):
    _, schedule = simulate(swf(job(1, 30, 10, 4), job(2, 0, 40, 4)))
    assert list(schedule.items()) == [("2", (0, 0, 40)), ("1", (30, 40, 50))]


def test_a_run_is_cut_at_its_requested_time(simulate):
    report, schedule = simulate(swf(job(1, 0, 100, 4, limit=60), job(2, 0, 70, 4, limit=70)))
    assert schedule == {"1": (0, 0, 60), "2": (0, 60, 130)}
    assert report["cut_at_limit"] == 1


def test_more_jobs_than_one_pass_starts_all_start_in_their_second(simulate):
    report, _ = simulate("; MaxProcs: 1500\n" + "".join(job(number, 0, 10, 1) for number in range(1500)))
    assert (report["jobs"], report["max_wait_seconds"]) == (1500, 0)


def test_rows_that_cannot_run_are_counted_by_cause(simulate):
    rows = job(1, 0, 10, 1), job(2, 0, 0, 1), job(3, 0, 10, -1), job(4, -1, 10, 1), job(5, 0, 10, 5), "6 0 -"
    report, schedule = simulate(swf(*rows))
    assert (list(schedule), report["skipped"]) == (["1"], 5)
    expected = ["no_run_time", "no_processors", "no_submit_time", "impossible", "unreadable"]
    assert causes(report) == dict.fromkeys(expected, 1)
    assert report["skipped_by_cause"]["impossible"]["first_line"] == 7
    assert "line 8" in report["warnings"][0]


def test_jobs_that_wait_for_ever_are_counted_with_the_reason(simulate):
    report, schedule = simulate(IN_TURN, FOUR_SMALL_NODES + "pool: {enabled: false}\n")
    assert (schedule, causes(report), report["mean_wait_seconds"]) == ({}, {"left_waiting": 3}, None)
    assert "pool" in report["skipped_by_cause"]["left_waiting"]["detail"]


def test_the_cluster_files_projects_bind_and_the_others_are_created(simulate):
    cluster = FOUR_SMALL_NODES + "projects:\n  Vision: {shared_limit: {cpu: 1}, max_priority: 10}\n"
    rows = "1|vision|0|0|10|cpu=1\n2|VISION|0|0|10|cpu=1\n3|speech|50|50|10|cpu=4,mem=1G\n"
    report, schedule = simulate(DUMP_HEADER + rows, cluster)
    assert schedule == {"1": (0, 0, 10), "2": (0, 10, 20), "3": (50, 50, 60)}
    assert set(report["projects"]) == {"Vision", "speech"}
    assert "No node declares memory" in report["warnings"][0]


def test_a_dump_with_no_cluster_gets_the_most_that_it_ever_held(simulate):
    rows = "1|a|0|0|10|cpu=4,mem=1G\n2|a|0|5|10|cpu=2,mem=2G,gres/gpu=1\n3|a|20|20|10|cpu=5,mem=1G\n"
    report, _ = simulate(DUMP_HEADER + rows)
    assert (report["jobs"], report["capacity"]) == (3, {"cpu": 6, "memory": 3 << 30, "gpu": 1})


def test_a_dump_with_more_gpus_than_a_node_can_have_gets_several_nodes(simulate):
    report, _ = simulate(DUMP_HEADER + "1|a|0|0|10|cpu=800,gres/gpu=400,node=50\n")
    assert (report["jobs"], report["nodes"], report["utilization_by_resource"]["gpu"]) == (1, 2, 1)


def test_gpus_stay_whole_and_together_as_they_were_on_their_nodes(simulate):
    cluster = "nodes:\n  n[1-2]: {resources: {cpu: 8, memory: 8GiB, gpu: 2}}\n"
    rows = "1|a|0|0|10|cpu=12,mem=16G,gres/gpu=4,node=2\n2|a|0|0|10|cpu=4,gres/gpu=4,node=1\n"
    report, schedule = simulate(DUMP_HEADER + rows, cluster)
    assert (list(schedule), causes(report)) == (["1"], {"impossible": 1})


def test_an_id_cannot_become_a_formula(simulate):
    assert list(simulate(DUMP_HEADER + "=SUM(A1,B1)|a|0|0|10|cpu=1\n")[1]) == ["'=SUM(A1,B1)"]


def test_the_summary_shows_projects_and_skipped_rows(tenure, save):
    lines = [line.split() for line in tenure("simulate", save(IN_TURN + job(14, 0, 0, 1))).out.splitlines()]
    assert lines[0][:3] == ["Ran", "3", "jobs"]
    assert ["2", "1", "0.0", "1m30s", "1m30s", "9.50"] in lines
    assert lines[-1][:3] == ["no_run_time", "1", "6"]


def test_a_schedule_that_cannot_be_written_is_refused_before_the_run(tenure, save, tmp_path):
    trace = save(IN_TURN)
    for target in (trace, tmp_path, tmp_path / "absent" / "out.csv"):
        printed = tenure("simulate", trace, "--schedule", target, status=1)
        assert (printed.out, str(target) in printed.err) == ("", True)
    assert trace.read_text() == IN_TURN


def test_a_kept_log_verifies_and_is_served(tenure, save, tmp_path):
    data = tmp_path / "data"
    tenure("simulate", save(IN_TURN), "--data", data)
    assert "intact" in tenure("verify", "--data", data).out
    command = [Path(sys.executable).with_name("tenure"), "serve", "--listen", "127.0.0.1:0", "--data", data]
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = Client(server.stdout.readline().split()[-1], (data / "admin.token").read_text().strip())
            first = client.jobs.get(1)
        finally:
            server.terminate()
    assert (first.name, first.state, first.started_at.timestamp()) == ("11", "completed", 1_000_000_050)


def test_an_existing_log_is_left_alone(tenure, save, tmp_path):
    arguments = "simulate", save(IN_TURN), "--data", tmp_path / "data"
    tenure(*arguments)
    before = {file.name: file.read_bytes() for file in (tmp_path / "data").iterdir()}
    assert "already a log" in tenure(*arguments, status=1).err
    assert {file.name: file.read_bytes() for file in (tmp_path / "data").iterdir()} == before


def test_a_failed_run_leaves_no_log_in_the_way(tenure, save, tmp_path):
    cluster = save("nodes:\n  n1: {resources: {cpu: 4}, owner: nobody}\n", "cluster.yaml")
    printed = tenure("simulate", save(IN_TURN), "--cluster", cluster, "--data", tmp_path / "data", status=1)
    assert "nobody" in printed.err
    assert list((tmp_path / "data").iterdir()) == []


def test_the_example_is_what_its_script_prints_and_all_of_it_runs(simulate):
    example = ROOT / "examples" / "trace.swf"
    printed = subprocess.check_output([sys.executable, ROOT / "scripts" / "generate_trace.py"], text=True)
    assert printed == example.read_text()
    report, _ = simulate(printed)
    assert (report["jobs"], report["skipped"]) == (805, 0)
