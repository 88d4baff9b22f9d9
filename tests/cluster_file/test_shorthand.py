"""Constraints as text, ranges of nodes, and times as YAML and TOML write them."""

import pytest

from tenure.api.client import ConstraintBody, RepeatBody
from tenure.api.cluster_file import read_cluster_file
from tenure.domain.errors import Invalid


@pytest.fixture
def reservation(tmp_path):
    def read(suffix="yaml", **fields):
        fields = {"start": "2027-03-01T08:00:00Z", "duration": '"1h"'} | fields
        head, sign = ("reservations:\n  r:\n", ":") if suffix == "yaml" else ("\n[reservations.r]\n", " =")
        file = tmp_path / f"cluster.{suffix}"
        file.write_text(head + "".join(f"    {key}{sign} {value}\n" for key, value in fields.items()))
        return read_cluster_file(file).reservations["r"]

    return read


@pytest.mark.parametrize(
    ("suffix", "fields"),
    [
        ("yaml", {"start": "2027-03-01T09:00:00+01:00"}),
        ("yaml", {"start": "2027-03-01t09:00:00.0 +1"}),
        ("yaml", {"start": "2027-03-01 09:00 +0100"}),
        ("yaml", {"start": "2027-03-01 09:00", "repeat": "{every: day, zone: europe/paris}"}),
        ("toml", {"start": "2027-03-01 09:00:00+01:00"}),
        ("toml", {"start": "2027-03-01T09:00:00", "repeat": '{every = "week", zone = "Europe/Paris"}'}),
    ],
)
def test_a_time_is_read_with_its_offset_or_in_the_zone_in_which_it_repeats(reservation, suffix, fields):
    assert reservation(suffix, **fields).start == "2027-03-01T09:00:00+01:00"


@pytest.mark.parametrize("nodes", ["gpu-[01,02], cpu-1", "['gpu-[01-02]', cpu-1]", "gpu-01 gpu-02 cpu-1"])
def test_nodes_can_be_ranges(reservation, nodes):
    assert reservation(nodes=nodes).nodes == ["gpu-01", "gpu-02", "cpu-1"]


@pytest.mark.parametrize(
    "written", ["a >= 1.10", "[a>=1.10]", "[{attribute: a, operator: '>=', value: 1.10}]"]
)
def test_a_constraint_can_be_text(reservation, written):
    assert reservation(constraints=written).constraints == [
        ConstraintBody(attribute="a", operator=">=", value="1.10")
    ]


def test_a_period_can_stand_alone(reservation):
    assert reservation(repeat="Week").repeat == RepeatBody(every="7d", zone="UTC")
    assert reservation(repeat="36h").repeat == RepeatBody(every="1d12h")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"start": "2027-03-01 09:00"}, "line 3: .*has no offset"),
        ({"start": "2027-03-01"}, "line 3: .*has no offset"),
        ({"start": "tomorrow"}, "line 3: .*is not a time"),
        ({"nodes": "gpu-[9-1]"}, "line 5: .*is not a range"),
        ({"nodes": "['a[1-99999]', 'b[1-99999]']"}, "line 5: .*too many"),
        ({"constraints": "[gpu.model A100]"}, "line 5: .*gpu.model = A100"),
        ({"repeat": "{every: 3}"}, "line 5: .*has no unit"),
        ({"repeat": "{every: day, zone: Paris}"}, "line 5: .*Europe/Paris"),
    ],
)
def test_a_fault_is_named_with_its_line(reservation, fields, words):
    with pytest.raises(Invalid, match=words):
        reservation(**fields)
