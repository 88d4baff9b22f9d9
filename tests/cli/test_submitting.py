"""Queueing jobs and arrays, steering them, and trying them out."""

import pytest


@pytest.fixture
def full(tenure):
    """Jobs 1 and 2 hold every GPU for an hour."""
    for _ in range(2):
        tenure("submit --gpu 4 --time 1h")


def test_a_lease_that_cannot_start_is_queued_and_its_row_says_why(tenure, full):
    assert tenure("submit --gpu 2").out.startswith("Job 3 is pending. vision uses 4 of")
    assert tenure("jobs").out.splitlines()[3].endswith("private quota is full")


@pytest.mark.parametrize("dashes", ["--", ""])
def test_a_command_keeps_its_own_options(tenure, dashes):
    job = tenure(f"submit --json --gpu 1 {dashes} python train.py --gpu 'a b' --help").json
    assert job["command"] == ["python", "train.py", "--gpu", "a b", "--help"]
    assert job["resources"] == {"gpu": 1}


@pytest.mark.parametrize("verb", ["submit", "allocate"])
def test_the_options_reach_the_job(tenure, verb):
    tenure("queue create fast")
    job = tenure(
        f"{verb} --json --count 2 -q fast --priority 20 --preemptible --min-run 5m --grace 0 --requeue"
        " --prefer '80:gpu.model = A100' --avoid 'node.name = cpu-01' --spread-over node.name"
    ).json
    expected = {
        "count": 2,
        "queue": "fast",
        "priority": 20,
        "preemptible": True,
        "min_run": 300,
        "requeue": True,
    }
    assert job.items() >= expected.items()
    assert [(one["value"], one["weight"]) for one in job["affinities"]] == [("A100", 80), ("cpu-01", -50)]
    assert job["spread_over"] == "node.name"


@pytest.mark.parametrize(
    ("options", "resources"),
    [
        ("", {"cpu": 1, "memory": 1 << 30}),
        ("--cpu 3", {"cpu": 3, "memory": 1 << 30}),
        ("--gpu A100:2", {"cpu": 6, "memory": 1 << 30, "gpu": 2}),
        ("--gpu 0.5 --memory 2g", {"cpu": 1.5, "memory": 2 << 30, "gpu": 0.5}),
        ("--gpu 1 --cpu 0", {"memory": 1 << 30, "gpu": 1}),
    ],
)
def test_what_is_omitted_comes_from_the_queue(tenure, options, resources):
    tenure("queue set default --default memory=1GiB --default-per-gpu cpu=3")
    assert tenure(f"submit --json {options}").json["resources"] == resources


def test_an_array_is_capped_listed_in_short_and_steered_as_one(tenure):
    assert (
        "(1 to 200, at most 2 at once): 198 pending, 2 running"
        in tenure("submit --array 0-199%2 --name sweep").out
    )
    assert tenure("jobs").out.splitlines()[3].split()[:5] == [
        "3-200",
        "pending",
        "vision",
        "admin",
        "sweep[2-199]",
    ]
    assert tenure("hold --array 1 --json").json["jobs"] == {"held": 198, "running": 2}
    assert "tenure release --array 1" in tenure("release 1").err
    assert tenure("resume --array 1 --json").json["jobs"] == {"pending": 197, "running": 2, "completed": 1}
    assert tenure("cancel --array 1 --json").json["jobs"] == {"completed": 1, "cancelled": 199}
    assert len(tenure("jobs --array 1 --json").json) == 200


def test_the_id_of_an_array_means_all_of_it_unless_a_job_is_named(tenure):
    tenure("submit --array 1-2")
    for after in ("1", "job:1", "2:failure", "array:1:any"):
        tenure(f"submit --after {after}")

    def states():
        return [job["state"] for job in tenure("jobs --all --json").json[2:]]

    tenure("release 1")
    assert states() == ["pending", "running", "pending", "pending"]
    tenure("cancel 2")
    assert states() == ["cancelled", "running", "running", "running"]


def test_a_held_job_starts_when_it_is_resumed(tenure):
    assert "tenure resume 1" in tenure("submit --hold").out
    assert tenure("resume 1").out == "Job 1 is running.\n"
    assert "Only a waiting job" in tenure("hold 1", status=1).err


def test_priority_limit_and_size_are_changed(tenure):
    tenure("submit --gpu 1 --cpu 2 --time 1h")
    changed = tenure("change 1 --priority 10 --time +30m --gpu 2").out
    assert changed == "Job 1 is running: 2 CPUs, 2 GPUs for 1h30m, at priority 10.\n"
    assert tenure("change 1 --time unlimited --json").json["time_limit"] is None
    assert "no time limit to add to" in tenure("change 1 --time +1h", status=1).err
    tenure("change 1", status=2)


def test_a_dry_run_names_the_place_and_the_victims_and_writes_nothing(tenure, client):
    tenure("project set vision --lend")
    tenure("submit --gpu 8 --preemptible --tier shared")
    before = client.status().position
    evicting = tenure("submit --gpu 4 --dry-run").out
    assert "would evict 1 job and start now, from the private quota of vision" in evicting
    assert "job 1 (vision, admin, 8 GPUs), by the rule reclaim" in evicting
    assert "would wait" in tenure("submit --gpu 4 --tier shared --dry-run").out
    assert "would be refused" in tenure("allocate --gpu 4 --tier shared --dry-run", status=3).out
    assert "The most on one node is 8 GPUs" in tenure("allocate --gpu 9 --dry-run", status=1).out
    assert tenure("submit --array 1-9 --dry-run --json").json["allocations"][0]["node"] == "cpu-01"
    assert client.status().position == before


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--array 9-1", "--array: '9-1' is an empty range"),
        ("--array 0-9%0", "a number above 0"),
        ("--array 0-999999999", "The limit is 100,000"),
        ("--after 1:ok", "--after: '1:ok' is not a dependency"),
        ("--after 99", "There is no job 99"),
        ("--queue defualt", "Did you mean 'default'?"),
        ("--prefer '101:rack = a'", "the weight of --prefer"),
        ("--constraint 'gpu.model A100'", "Did you mean 'gpu.model = A100'?"),
        ("--constraint 'gpu.model Tesla T4'", 'gpu.model = "Tesla T4"'),
        ("--constraint 'gpu.model regex A.*'", "Did you mean 'regexp'?"),
        ("--min-run 5", "--min-run: '5' has no unit"),
    ],
)
def test_a_bad_value_is_named_and_queues_nothing(tenure, client, options, words):
    assert words in tenure(f"submit {options}", status=1).err
    assert list(client.jobs.list()) == []
