"""Seeing and changing the cluster."""

import pytest

from tenure.api.client import Client, JobBody, Unauthenticated


def rows(result):
    return [line.split() for line in result.out.splitlines()]


def test_apply_shows_the_difference_and_a_dry_run_changes_nothing(tenure, tmp_path):
    file = tmp_path / "cluster.yaml"
    file.write_text(
        "nodes:\n  new-[1-3]: {resources: {cpu: 2, memory: 1GiB}}\n"
        "projects:\n  vision: {private: {gpu: 2}, max_lifetime: 90m}\n"
    )
    planned = tenure(f"apply {file} --dry-run --prune")
    assert "+ 3 nodes: new-1, new-2, new-3\n    resources: cpu=2 memory=1GiB\n" in planned.out
    assert "private.gpu: 4 -> 2" in planned.out
    assert "max_lifetime: none -> 1h30m" in planned.out
    assert "- 2 nodes: " in planned.out
    assert "Warning: " in planned.err
    assert len(tenure("node --json").json) == 2
    assert "3 created" in tenure(f"apply {file}").out
    assert len(tenure("node --json").json) == 5
    assert "already matches" in tenure(f"apply {file}").out


def test_quota_shows_use_and_the_ceiling_with_its_parts(tenure):
    tenure("allocate --gpu 3")
    assert ["vision", "gpu", "3/4", "0", "8", "4", "4", "private", "+", "4", "shared"] in rows(
        tenure("quota")
    )
    assert "over its quota" in tenure("quota set vision --gpu 2").err
    tenure("quota set vision --shared-limit --gpu 1 --memory unlimited")
    tenure("quota set vision --unset gpu --cpu 2")
    project = tenure("quota vision --json").json
    assert (project["private"], project["shared_limit"]) == ({"cpu": 2}, {"gpu": 1, "memory": "unlimited"})


def test_a_project_is_created_changed_and_removed(tenure):
    tenure("project create speech --gpu 1 --member ada,bob --max-lifetime 2h")
    assert "exists" in tenure("project create speech", status=1).err
    tenure("project set speech --member cy --remove-member ada --max-lifetime unlimited")
    project = tenure("project speech --json").json
    assert (project["members"], project["max_lifetime"], project["private"]) == (
        ["bob", "cy"],
        None,
        {"gpu": 1},
    )
    assert "bob, cy" in tenure("project speech").out
    assert "Did you mean 'speech'?" in tenure("project set speach --lend", status=1).err
    tenure("project remove speech")
    assert [row[0] for row in rows(tenure("project"))] == ["PROJECT", "vision"]


def test_a_node_goes_through_its_states(tenure):
    node = tenure("node add gpu-02 --gpu H100:2 --attribute rack=r1 --json").json
    assert (node["resources"], node["attributes"]) == ({"gpu": 2}, {"rack": "r1", "gpu.model": "H100"})
    assert "exists" in tenure("node add gpu-02 --cpu 1", status=1).err
    tenure("node set gpu-02 --cpu 4 --remove-attribute rack")
    assert ["attributes", "gpu.model=H100"] in rows(tenure("node gpu-02"))
    for verb, state in [("drain", "draining"), ("undrain", "ready"), ("down", "down"), ("up", "ready")]:
        assert tenure(f"node {verb} gpu-[01-02]").out == f"Node gpu-01 is {state}.\nNode gpu-02 is {state}.\n"
    tenure("allocate --gpu H100:1")
    assert ["gpu-02", "ready", "0/4", "-", "1/2", "1", "no", "gpu.model=H100"] in rows(tenure("node"))
    tenure("node remove gpu-02", status=1)
    tenure("node remove gpu-02 --force")
    assert tenure("jobs 1 --json").json["state"] == "failed"


def test_a_disabled_pool_shows_in_status_and_on_the_waiting_row(tenure, client):
    tenure("pool set --overcommit cpu=1.5")
    tenure("pool disable")
    client.jobs.submit(JobBody(project="vision", resources={"cpu": 1}, tier="shared"))
    assert "shared pool is disabled" in tenure("jobs").out
    status = tenure("status").out
    assert "1 pending" in status
    assert "disabled" in status
    assert tenure("pool enable --json").json["overcommit"] == {"cpu": 1.5}


def test_a_token_is_printed_alone_and_works_until_it_is_revoked(tenure, client):
    secret = tenure("token create ada --role auditor --expires-in 30d").out.strip()
    with Client(client.url, secret) as auditor:
        token_id = auditor.me().token_id
        assert [str(token_id), "ada", "auditor", "active"] in [row[:4] for row in rows(tenure("token"))]
        tenure(f"token revoke {token_id}")
        with pytest.raises(Unauthenticated):
            auditor.me()


def test_events_show_what_changed_and_why(tenure, client):
    tenure("quota set vision --gpu 6 --reason 'Paper deadline'")
    last = client.status().position
    assert "private.gpu: 4 -> 6 (Paper deadline)" in tenure("events --limit 1").out

    def positions(options):
        return [event["position"] for event in tenure(f"events --json {options}").json]

    assert positions("") == positions("--after 0") == list(range(1, last + 1))
    assert positions("--at 3 --limit 2") == positions("--after 1 --at 3") == [2, 3]


def test_a_name_that_resembles_a_verb_is_shown_and_a_misspelt_verb_is_corrected(tenure):
    tenure("project create demo")
    assert tenure("project demo --json").json["name"] == "demo"
    assert "drain" in tenure("node drian gpu-01", status=2).err


def test_switching_a_quota_between_gpu_and_models_names_the_option_that_does_it(tenure):
    assert "--unset gpu." in tenure("quota set vision --gpu A100:2", status=1).err
    assert tenure("quota set vision --gpu A100:2 --unset gpu --json").json["private"] == {"gpu:A100": 2}
    assert "--unset gpu:A100." in tenure("quota set vision --gpu 3", status=1).err


def test_jobs_of_a_misspelt_project_is_an_error_rather_than_an_empty_list(tenure):
    assert tenure("jobs --project vision --json").json == []
    assert "Did you mean 'vision'" in tenure("jobs --project visoin", status=1).err


def test_a_user_in_no_project_is_told_how_to_join_one(tenure, monkeypatch):
    monkeypatch.setenv("TENURE_TOKEN", tenure("token create ada").out.strip())
    assert "--member ada" in tenure("allocate", status=1).err


def test_help_is_a_command_too(tenure):
    assert tenure("help node drain").out == tenure("node drain --help").out


def test_a_range_of_nodes_is_added_past_one_that_exists(tenure):
    printed = tenure("node add cpu-[01-03] --cpu 2", status=1)
    assert printed.out == "Node cpu-02 is ready.\nNode cpu-03 is ready.\n"
    assert "cpu-01 exists" in printed.err
    tenure("node drain cpu-02")
    tenure("node remove cpu-03")
    added, drained, removed = tenure("events --limit 3").out.splitlines()[1:]
    assert added.endswith(" resources.cpu=2")
    assert "draining" in drained
    assert removed.endswith(" removed")


def test_the_pool_shows_gpu_models_only_when_there_are_several(tenure):
    assert "gpu:A100" not in tenure("pool").out
    tenure("node add gpu-02 --gpu H100:2")
    printed = tenure("pool")
    assert ["gpu:A100", "8", "0", "8", "0", "-"] in rows(printed)
    assert "must fit both" in printed.err
