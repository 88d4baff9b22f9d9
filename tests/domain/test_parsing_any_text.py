"""Whatever is typed, a parser gives a value in range or a refusal that names the field."""

from decimal import Decimal
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tenure.domain import limits
from tenure.domain.amounts import format_amount, parse_amount
from tenure.domain.arrays import parse_indexes
from tenure.domain.errors import Invalid
from tenure.domain.money import MILLIONTHS, format_money, parse_money, to_currency
from tenure.domain.times import DAY, format_instant, parse_duration, parse_instant

seeded = settings(derandomize=True, deadline=None, max_examples=60)

PIECES = [
    *"0179.,-+:_ eEmhdGTZ%\n\0\u0663\u00b2",
    "GiB",
    "999999",
    "9" * 5000,
    "nan",
    "inf",
    "2027-03-01T09:00:00",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(max_size=8)
PARSERS = {
    "cpu": (partial(parse_amount, "cpu"), limits.UNITS * 1000),
    "memory": (partial(parse_amount, "memory"), limits.BYTES),
    "duration": (parse_duration, limits.DURATION_DAYS * DAY),
    "money": (parse_money, 10**9 * MILLIONTHS),
}


def outcome(parse, value):
    """None for a refusal, which must be short whatever it quotes."""
    try:
        return parse(value, "field")
    except Invalid as refusal:
        detail = refusal.detail
    assert detail.startswith("field: ")
    assert len(detail) < 400
    return None


@seeded
@given(TEXTS | st.floats() | st.integers())
@example("1e999999999999")
@example("1e-999999999999")
@example("9" * 5000 + "h")
@example("9" * 5000 + ":00:00")
@example(10**400)
def test_a_number_is_whole_and_in_range_or_refused(value):
    for parse, most in PARSERS.values():
        number = outcome(parse, value)
        assert number is None or (type(number) is int and 0 <= number <= most)


@seeded
@given(TEXTS)
def test_times_and_indexes_are_read_or_refused(text):
    if (instant := outcome(parse_instant, text)) is not None:
        assert parse_instant(format_instant(instant), "field") // 10**6 == instant // 10**6
    if (indexes := outcome(parse_indexes, text)) is not None:
        assert 0 < len(indexes) == len(set(indexes)) <= limits.ARRAY_SIZE


@seeded
@given(st.integers(0, 10**15))
def test_money_that_is_shown_reads_back_exactly(millionths):
    assert parse_money(to_currency(millionths), "field") == millionths
    assert parse_money(format_money(millionths).replace(",", ""), "field") == millionths


@pytest.mark.parametrize(
    "text", ["0" * 40 + "5", "1." + "0" * 40 + "e3", "1." + "0" * 30 + "1", "1e-9999999"]
)
def test_long_money_is_never_read_as_another_amount(text):
    millionths = outcome(parse_money, text)
    assert millionths is None or Decimal(millionths).scaleb(-6) == Decimal(text)


@seeded
@given(st.integers(0, 1023), st.sampled_from(range(0, 50, 10)))
def test_a_round_size_that_is_printed_reads_back_exactly(count, shift):
    assert parse_amount("memory", format_amount("memory", count << shift), "field") == count << shift


@seeded
@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 50), st.integers(1, 9)), min_size=1, max_size=5)
)
def test_indexes_are_the_union_of_their_ranges(ranges):
    text = ", ".join(f"{first}-{first + span}:{step}" for first, span, step in ranges)
    union = {index for first, span, step in ranges for index in range(first, first + span + 1, step)}
    assert parse_indexes(text, "field") == sorted(union)
