"""Environments and output, which live beside the log on each kind of database."""

import json

import pytest
import sqlalchemy as sql

from support.cluster import DAY
from support.commands import cancel, output_of
from support.scripted_agent import ScriptedAgent
from support.server_process import eventually

SECRET = "a-well-kept-secret"


@pytest.fixture
def cluster(any_cluster):
    any_cluster.project("lab", members=["ada", "bob"])
    any_cluster.patch("/v1/scheduler", {"node_timeout": "365d", "output_limit": 1024})
    return any_cluster


@pytest.fixture
def agent(cluster):
    return ScriptedAgent(cluster, "a")


def run(cluster, agent, **fields):
    job = cluster.submit("lab", **{"cpu": 1, "command": ["train"], "user": "ada", **fields})
    agent.start_all()
    return job


def stored(cluster, table):
    engine = cluster.storage.side_engine()
    try:
        with engine.connect() as connection:
            return connection.execute(sql.text(f"SELECT * FROM {table}")).all()
    finally:
        engine.dispose()


def test_an_environment_is_shown_to_its_owner_and_its_agent_alone_without_tokens(cluster, agent):
    job = run(cluster, agent, environment={"KEY": SECRET, "TENURE_TOKEN": "x", "TENURE_ADMIN_TOKEN": "y"})
    path = f"/v1/jobs/{job['id']}/environment"
    cluster.restart()
    assert cluster.get(path, token=cluster.token("ada")) == {"environment": {"KEY": SECRET}}
    assert agent.launch(job)["environment"] == {"KEY": SECRET}
    for token in (
        cluster.token("bob"),
        cluster.token("ops", "admin"),
        cluster.token("ada", "auditor"),
        agent.token,
    ):
        cluster.get(path, token=token, status=403)
    assert SECRET not in json.dumps([cluster.job(job), cluster.events()])


def test_an_environment_lasts_through_retries_and_leaves_no_trace_after_the_end(cluster, agent):
    job = run(cluster, agent, environment={"KEY": SECRET}, retries=1)
    agent.exit(job, 1)
    agent.start_all()
    assert agent.launch(job)["environment"] == {"KEY": SECRET}
    agent.exit(job, 0)
    assert cluster.get(f"/v1/jobs/{job['id']}/environment", token=cluster.token("ada"))["environment"] is None
    eventually(lambda: not stored(cluster, "tenure_environments"))
    cluster.stop()
    assert not any(
        SECRET.encode() in path.read_bytes() for path in cluster.storage.data.rglob("*") if path.is_file()
    )


def test_an_array_keeps_its_environment_to_its_last_job_and_a_refused_job_keeps_none(cluster, agent):
    job = {"project": "lab", "resources": {"cpu": 4}, "command": ["train"], "environment": {"KEY": SECRET}}
    first = cluster.post("/v1/arrays", {"job": job, "indexes": "0-1"})["id"]
    agent.start_all()
    agent.exit({"id": first})
    cluster.submit("lab", cpu=99, command=["train"], environment={"KEY": "refused"}, status=422)
    eventually(lambda: len(stored(cluster, "tenure_environments")) == 1)
    assert agent.launch({"id": first + 1})["environment"] == {"KEY": SECRET}
    agent.start_all()
    agent.exit({"id": first + 1})
    eventually(lambda: not stored(cluster, "tenure_environments"))


def test_output_that_is_sent_again_is_kept_once_and_up_to_the_limit_of_each_stream(cluster, agent):
    job, data = run(cluster, agent), bytes(range(256)) * 5
    for start, end in ((0, 10), (0, 10), (5, 300), (0, 20), (300, 1200), (1200, 1280)):
        agent.print(job, data[start:end], offset=start)
    agent.print(job, b"warning", stream="stderr")
    agent.print(job, b"x", offset=-1, status=422)
    agent.exit(job)
    cluster.restart()
    assert (output_of(cluster, job), output_of(cluster, job, "stderr")) == (data[:1024], b"warning")
    page = cluster.get(f"/v1/jobs/{job['id']}/output?limit=2")
    assert ([chunk["number"] for chunk in page["items"]], page["next"], page["state"]) == (
        [1, 2],
        2,
        "completed",
    )


def test_output_is_taken_only_for_a_member_that_is_on_the_node(cluster, agent):
    job = run(cluster, agent)
    ScriptedAgent(cluster, "b").print(job, b"from another node")
    agent.print(job, b"from another attempt", attempt=2)
    agent.print(job, b"from another rank", rank=1)
    agent.print(job, b"real")
    agent.exit(job)
    agent.print(job, b"after the end", offset=4)
    assert output_of(cluster, job) == b"real"


def test_output_is_for_the_project_and_for_admins(cluster, agent):
    job = run(cluster, agent)
    agent.print(job, b"loss 0.1")
    for token in (cluster.token("ada"), cluster.token("bob"), cluster.token("ops", "admin")):
        assert output_of(cluster, job, token=token) == b"loss 0.1"
    for token in (cluster.token("eve"), agent.token):
        cluster.get(f"/v1/jobs/{job['id']}/output", token=token, status=403)


def test_output_is_erased_its_retention_after_the_job_ends(cluster, agent):
    early, late, running = jobs = [run(cluster, agent) for _ in range(3)]
    for job in jobs:
        agent.print(job, b"words")
    agent.exit(early)
    cluster.advance(2 * DAY)
    cancel(cluster, late)
    agent.exit(late, 143, stopped="asked")
    cluster.catch_up()
    cluster.advance(29 * DAY)
    eventually(lambda: not output_of(cluster, early))
    assert (output_of(cluster, late), output_of(cluster, running)) == (b"words", b"words")
