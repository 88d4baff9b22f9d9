"""A file that cannot be read as meant is refused with its name, the line and the mend."""

import pytest

from tenure.api.cluster_file import read_cluster_file
from tenure.domain import limits
from tenure.domain.errors import Invalid

NODE = "nodes:\n  a:\n    resources:\n      cpu: 1\n"
BOMB = "x-0: &x0 [a, a]\n" + "".join(f"x-{n + 1}: &x{n + 1} [{f'*x{n}, ' * 10}]\n" for n in range(30))

YAML_FAULTS = {
    "repeated key": (NODE + "      cpu: 2\n", 5, "'cpu' is given twice; the first is on line 4"),
    "repeated in capitals": (NODE + "      CPU: 2\n", 5, "'cpu' is given twice"),
    "repeated section": (NODE + "nodes:\n", 5, "'nodes' is given twice"),
    "repeated item": ("projects:\n- name: a\n- name: a\n", 3, "'a' is given twice"),
    "overlapping ranges": (
        "nodes:\n  n[1-3]: &n {resources: {cpu: 1}}\n  n[3-4]: *n\n",
        3,
        "'n3' is given twice",
    ),
    "misspelt field": (NODE + "    atributes: {}\n", 5, "Did you mean 'attributes'?"),
    "misspelt section": ("\nproject: {}\n", 2, "Did you mean 'projects'?"),
    "misspelt resource": (NODE + "      memroy: 8GiB\n", 5, "Did you mean 'memory'?"),
    "bare memory": (
        NODE + "      memory: 64\n",
        5,
        "nodes.a.resources.memory: '64' has no unit. Write 64GiB",
    ),
    "bare duration": ("projects:\n  a:\n    max_lifetime: 90\n", 3, "has no unit. Write 90s"),
    "negative amount": (NODE + "      gpu: -1\n", 5, "is negative"),
    "not a number": ("projects:\n  a: {share: nan}\n", 2, "is not a number"),
    "not whole": ("projects:\n  a: {max_priority: 1.5}\n", 2, "is not a whole number"),
    "not a boolean": ("pool:\n  enabled: maybe\n", 2, "neither true nor false"),
    "not a list": ("projects:\n  a:\n    members: ada, bob\n", 3, "must be a list"),
    "blank amount": (NODE + "      gpu:\n", 5, "has no value"),
    "missing field": ("nodes:\n  a:\n", 2, "nodes.a has no resources"),
    "missing name": ("nodes:\n- resources: {cpu: 1}\n", 2, "has no name"),
    "bad name": ("projects:\n  a/b:\n", 2, "is not a name"),
    "backward range": ("nodes:\n  n[8-1]:\n", 2, "Count upwards"),
    "open range": ("nodes:\n  n[1-8:\n", 2, "unmatched bracket"),
    "huge range": ("nodes:\n  n[1-99999999999]:\n", 2, "too many names"),
    "heavy range": (f"nodes:\n  n[1-99999]: {{resources: {{cpu: 1}}, address: {'a' * 999}}}", 2, "too large"),
    "tab": ("nodes:\n\ta: {}\n", 2, "indented with a tab"),
    "open bracket": ("nodes:\n  a: {resources: {cpu: 1}\n", 3, "that starts on line 2"),
    "two documents": (NODE + "---\nprojects: {}\n", 6, "second document"),
    "python tag": ("nodes: !!python/object/apply:print [1]\n", 1, "The tag"),
    "alias to itself": ("nodes: &all {a: *all}\n", 1, "no finished anchor"),
    "alias bomb": (BOMB, 7, "aliases written out"),
    "deep nesting": ("nodes: " + "[" * 99, 1, "levels deep"),
    "empty": ("# to come\n", 1, "The file is empty"),
    "prose": ("hello there\n", 1, "must hold `name: value` pairs"),
    "NUL byte": (NODE + "\0", 5, "control character"),
    "escaped NUL": (NODE + '    address: "a\\0"\n', 5, "NUL byte"),
}
TOML_FAULTS = {
    "repeated key": ("[pool]\nenabled = true\nenabled = false\n", 3, "given twice"),
    "bare memory": ("[nodes.a.resources]\ncpu = 1\nmemory = 64\n", 3, "has no unit"),
    "unquoted text": ("[nodes.a.resources]\nmemory = 64GiB\n", 2, "Text needs quotes"),
    "second item": ('[[projects]]\nname = "a"\n[[projects]]\nname = "b"\nshares = 2\n', 5, "mean 'share'?"),
    "deep nesting": ("nodes = " + "[" * 100_000, 1, "levels deep"),
}
FAULTS = {f"yaml {name}": ("a.yaml", *fault) for name, fault in YAML_FAULTS.items()} | {
    f"toml {name}": ("a.toml", *fault) for name, fault in TOML_FAULTS.items()
}


@pytest.mark.parametrize(("name", "text", "line", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, name, text, line, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(Invalid) as refusal:
        read_cluster_file(tmp_path / name)
    assert refusal.value.detail.startswith(f"{tmp_path / name}, line {line}: ")
    assert words in refusal.value.detail


def test_an_oversize_file_is_refused_unparsed(tmp_path):
    with (tmp_path / "a.yaml").open("wb") as file:
        file.truncate(limits.CLUSTER_BYTES + 1)
    with pytest.raises(Invalid, match="is over 32MiB"):
        read_cluster_file(tmp_path / "a.yaml")


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(Invalid, match="No such file"):
        read_cluster_file(tmp_path / "a.yaml")
    with pytest.raises(Invalid, match="Is a directory"):
        read_cluster_file(tmp_path)


def test_damaged_utf8_is_not_taken_for_another_encoding(tmp_path):
    (tmp_path / "a.yaml").write_bytes("# Zürich\n".encode() + b"# \xff\n")
    with pytest.raises(Invalid, match=r"line 2: .* Save the file as UTF-8"):
        read_cluster_file(tmp_path / "a.yaml")
