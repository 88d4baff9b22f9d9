"""Making the cluster match a description."""

CLUSTER = {
    "nodes": {"fpga-01": {"resources": {"cpu": 8, "fpga": 2}, "owner": "vision"}},
    "projects": {"vision": {"private": {"fpga": 1}}},
}


def changes(applied):
    return [(change["action"], change["kind"], change["name"]) for change in applied["changes"]]


def test_a_dry_run_shows_what_a_real_one_does_and_a_second_does_nothing(cluster):
    before = cluster.position()
    dry = cluster.post("/v1/apply?dry_run=true", CLUSTER)
    assert changes(dry) == [("create", "project", "vision"), ("create", "node", "fpga-01")]
    assert cluster.position() == before
    assert cluster.post("/v1/apply", CLUSTER)["changes"] == dry["changes"]
    assert cluster.post("/v1/apply", CLUSTER)["changes"] == []


def test_what_is_omitted_is_removed_only_by_pruning(cluster):
    cluster.project("speech")
    cluster.post("/v1/apply", CLUSTER)
    assert changes(cluster.post("/v1/apply?prune=true", CLUSTER)) == [("remove", "project", "speech")]


def test_a_refusal_at_the_last_step_leaves_everything_as_it_was(cluster):
    cluster.node("cpu-01", cpu=1)
    cluster.project("speech")
    cluster.submit("speech", cpu=1)
    before = cluster.position()
    assert cluster.post("/v1/apply?prune=true", CLUSTER, status=409)["code"] == "node_in_use"
    assert cluster.position() == before
    cluster.get("/v1/projects/vision", status=404)
