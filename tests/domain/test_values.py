"""Amounts, durations and times as users write them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenure.domain.amounts import parse_amount, to_number
from tenure.domain.errors import Invalid
from tenure.domain.times import DAY, SECOND, format_duration, parse_duration, parse_instant

GIB = 1 << 30

seeded = settings(derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("value", "thousandths"),
    [(2, 2000), (0.5, 500), ("500m", 500), (" 1.25 ", 1250), (".5", 500), (0.1 + 0.2, 300), ("1e3", 10**6)],
)
def test_cpus_are_read_to_a_thousandth(value, thousandths):
    assert parse_amount("cpu", value, "cpu") == thousandths


@pytest.mark.parametrize(
    ("value", "size"),
    [
        *((text, 8 * GIB) for text in ("8GiB", "8Gi", "8G", "8g", "8 gib", "8192M")),
        ("8 GB", 8 * 10**9),
        ("1.5T", 1536 * GIB),
        (1024, 1024),
        (1e9, 10**9),
        ("0", 0),
    ],
)
def test_memory_is_read_as_bytes(value, size):
    assert parse_amount("memory", value, "memory") == size


@pytest.mark.parametrize(
    ("resource", "value", "fault"),
    [
        ("cpu", "", "not an amount"),
        ("cpu", "1,5", "not an amount"),
        ("cpu", float("nan"), "not an amount"),
        ("cpu", "2G", "unknown unit"),
        ("cpu", "0.5m", "finer than a thousandth"),
        ("cpu", "1e999", "too large"),
        ("cpu", 10**40, "too large"),
        ("memory", "8", "no unit"),
        ("memory", 0.5, "whole number of bytes"),
        ("memory", "8 gigs", "unknown unit"),
        ("memory", "-1G", "negative"),
    ],
)
def test_a_bad_amount_is_refused_with_its_fault(resource, value, fault):
    with pytest.raises(Invalid, match=f"^field: .*{fault}"):
        parse_amount(resource, value, "field")


@seeded
@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 10**12))
def test_an_amount_that_is_returned_reads_back_exactly(resource, amount):
    assert parse_amount(resource, to_number(resource, amount), "field") == amount


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *(("90s", 90), ("1h30m", 5400), ("1H 30 min", 5400), ("1.5h", 5400), ("2d", 172_800)),
        *(("01:30:00", 5400), ("2-12:00:00", 216_000), (90, 90), (0.25, 0.25)),
    ],
)
def test_durations(value, seconds):
    assert parse_duration(value, "field") == seconds * SECOND


@pytest.mark.parametrize("value", ["90", "", "1h30", "1:30", "00:61:00", "-1h", "1y", -1, 1e30, float("nan")])
def test_a_bad_duration_is_refused(value):
    with pytest.raises(Invalid, match=r"^field: "):
        parse_duration(value, "field")


@seeded
@given(st.integers(0, 3650 * DAY))
def test_a_duration_that_is_printed_reads_back_exactly(duration):
    assert parse_duration(format_duration(duration), "field") == duration


@pytest.mark.parametrize(
    "text", ["1970-01-02T00:00:00Z", "1970-01-02t00:00:00z", "1970-01-01 19:00:00-05:00"]
)
def test_times(text):
    assert parse_instant(text, "field") == DAY


@pytest.mark.parametrize("text", ["2027-03-01", "2027-02-30T00:00:00Z", "1969-01-01T00:00:00Z", "now"])
def test_a_bad_time_is_refused(text):
    with pytest.raises(Invalid, match=r"^field: "):
        parse_instant(text, "field")
