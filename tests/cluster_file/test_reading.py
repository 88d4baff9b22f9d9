"""Files as people save and type them read like clean ones."""

import json
from pathlib import Path

import pytest

from tenure.api.cluster_file import read_cluster_file
from tenure.api.schemas.cluster import ClusterBody, NodeBody, PoolBody, ProjectBody

NODE = NodeBody(resources={"cpu": 8, "memory": "64GiB"}, attributes={"gpu.model": "A100", "site": "Zürich"})
CLUSTER = ClusterBody(
    nodes={"gpu-01": NODE, "gpu-02": NODE},
    projects={
        "vision": ProjectBody(private={"cpu": 0.5, "gpu:A100": "unlimited"}, lend=True, members=["ada"])
    },
    pool=PoolBody(overcommit={"cpu": 1.5}),
)
YAML = """\
nodes:
  gpu-[01-02]:
    resources: {cpu: 8, memory: 64GiB}
    attributes:
      gpu.model: A100
      site: Zürich
projects:
  vision:
    private: {cpu: 500m, "gpu:A100": -1}
    lend: yes
    members: [ada]
pool:
  overcommit: {cpu: 1.5}
"""
TOML = """\
# Our cluster
[[nodes]]
name = "gpu-[01-02]"
resources = {cpu = 8, memory = "64GiB"}
attributes = {gpu.model = "A100", site = "Zürich"}

[projects.vision]
private = {cpu = 0.5, "gpu:A100" = "unlimited"}
lend = true
members = ["ada"]

[pool]
overcommit.cpu = 1.5
"""
JSON = json.dumps(
    {
        "nodes": [{"name": "gpu-[01-02]", "resources": NODE.resources, "attributes": NODE.attributes}],
        "projects": {"vision": {"private": {"cpu": 0.5, "gpu:A100": -1}, "lend": True, "members": ["ada"]}},
        "pool": {"overcommit": {"cpu": 1.5}},
    },
    indent="\t",
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="cluster.yaml"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cluster_file(tmp_path / name)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("text", "name"), [(YAML, "a.yml"), (TOML, "a.TOML"), (JSON, "a.json")], ids="ytj")
def test_every_syntax_encoding_and_line_end_gives_the_same_cluster(read, text, name, line_end, encoding):
    assert read(text.replace("\n", line_end).encode(encoding), name) == CLUSTER


@pytest.mark.parametrize("text", [YAML, TOML, JSON], ids="ytj")
def test_the_syntax_of_a_file_with_no_telling_suffix_is_recognised(read, text):
    assert read(text, "cluster.txt") == CLUSTER


def test_text_pasted_from_a_web_page_reads_like_typed_text(read):
    assert read("---\n" + YAML.replace("  ", "\xa0 ") + "---\n") == CLUSTER
    assert read(f"```toml\n{TOML}```\n", "a.toml") == CLUSTER
    assert read(f"// Our cluster\n{JSON}", "a.json") == CLUSTER


@pytest.mark.parametrize("text", ["no", "1.10", "007", "01:30:00", "1e3", "0x1F", "null", "2027-03-01", "On"])
def test_an_attribute_is_the_text_that_was_typed(read, text):
    cluster = read(f"nodes:\n  a:\n    resources: {{cpu: 1}}\n    attributes:\n      tag: {text}\n")
    assert cluster.nodes["a"].attributes == {"tag": text}


def test_a_toml_attribute_keeps_its_trailing_zero(read):
    cluster = read("[nodes.a]\nresources.cpu = 1\nattributes = {cuda = 12.10, fast = true}", "a.toml")
    assert cluster.nodes["a"].attributes == {"cuda": "12.10", "fast": "true"}


def test_a_json_attribute_can_hold_an_escaped_emoji(read):
    text = json.dumps({"nodes": {"a": {"resources": {"cpu": 1}, "attributes": {"mood": "🙂"}}}})
    assert read(text, "a.json").nodes["a"].attributes == {"mood": "🙂"}


def test_names_durations_and_numbers_are_not_retyped_by_yaml(read):
    cluster = read("projects:\n  no:\n    max_lifetime: 01:30:00\n    max_priority: 010\n    members: [007]")
    assert cluster.projects == {"no": ProjectBody(max_lifetime="01:30:00", max_priority=10, members=["007"])}


def test_a_project_needs_no_settings(read):
    expected = {"a": ProjectBody(), "b": ProjectBody()}
    assert read("projects:\n  a:\n  b:\n    members:\nnodes:\n").projects == expected
    assert read("projects: [a, {name: b}]").projects == expected


def test_a_built_in_resource_can_be_in_capitals(read):
    assert read("nodes: {a: {resources: {CPU: 2, Memory: 1G}}}").nodes["a"].resources == {
        "cpu": 2,
        "memory": "1G",
    }


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("n[8-10]", ["n8", "n9", "n10"]),
        ("n[099-100]", ["n099", "n100"]),
        ("n[1, 3-4].lab", ["n1.lab", "n3.lab", "n4.lab"]),
        ("r[1-2]n[1-2]", ["r1n1", "r1n2", "r2n1", "r2n2"]),
    ],
)
def test_a_range_stands_for_its_nodes(read, pattern, names):
    assert list(read(f"nodes:\n  {pattern}:\n    resources: {{cpu: 1}}").nodes) == names


def test_own_keys_win_over_merged_ones_and_earlier_merges_over_later(read):
    cluster = read(
        "x-small: &small {resources: {cpu: 1}, owner: a}\n"
        "x-big: &big {resources: {cpu: 9}, owner: b, address: host}\n"
        "nodes:\n  one: {owner: c, <<: [*small, *big]}\n  two: *big\n"
    )
    assert cluster.nodes == {
        "one": NodeBody(resources={"cpu": 1}, owner="c", address="host"),
        "two": NodeBody(resources={"cpu": 9}, owner="b", address="host"),
    }


def test_the_example_describes_two_projects_on_six_nodes():
    cluster = read_cluster_file(Path(__file__).parents[2] / "examples" / "cluster.yaml")
    assert (list(cluster.projects), len(cluster.nodes)) == (["vision", "speech"], 6)
